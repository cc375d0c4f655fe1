//! `--dir`, and what survives the end of phpbpf or of PHP.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{SAMPLES, assert_near, report, work};
use crate::support::{
    Fpm, Php, Process, Scratch, Serve, Signal, assert_has, command, phpbpf, run, scripts, wait_until,
};

/// The names of the agent's files, the oldest first, and their size.
fn listing(directory: &Path) -> (Vec<String>, u64) {
    let entries = fs::read_dir(directory).unwrap().flatten();
    let files = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.len())));
    let (mut names, sizes): (Vec<_>, Vec<_>) = files.filter(|(name, _)| name.starts_with("serve-")).unzip();
    names.sort();
    (names, sizes.iter().sum())
}

#[test]
fn sigterm_loses_nothing_and_sigkill_under_a_second() {
    let (fpm, files) = (Fpm::start(&Php::under_test(), ""), Scratch::default());
    let directory = files.path("new/rec").display().to_string();
    let flags = format!("-F 499 --dir {directory} --pool {}", fpm.pool(0));
    let serve = Serve::start(&flags);
    let second = run(&mut phpbpf(&format!("serve --listen 127.0.0.1:0 {flags}"))).exited(1);
    assert_has(&second.stderr, "another phpbpf keeps its recordings");
    // The promise is about time, so this waits for time to pass.
    let before_kill = work(&fpm, "checkout", 0.4);
    std::thread::sleep(Duration::from_secs(1));
    serve.process.stop(Signal::KILL);

    let restart = jiff::Timestamp::now();
    let serve = Serve::start(&flags);
    let before_term = work(&fpm, "profile", 0.3);
    serve.process.stop(Signal::TERM).exited(0);
    let all = report(&directory);
    assert_near("before SIGKILL", all.with("checkout").total() as f64, before_kill * 1e6);
    assert_near("before SIGTERM", all.with("profile").total() as f64, before_term * 1e6);
    assert_eq!(report(&format!("{directory} --since 1h")).total(), all.total());
    let (earlier, later) = ["until", "since"].map(|flag| report(&format!("{directory} --{flag} {restart}"))).into();
    assert!(earlier.with("profile").is_empty() && later.with("checkout").is_empty(), "{earlier}{later}");
    assert_eq!(earlier.total() + later.total(), all.total());

    assert_has(&run(&mut phpbpf(&format!("report {directory} --until 1d"))).exited(1).stderr, "is of that time");
    assert_has(&run(phpbpf("report").arg(files.dir())).exited(1).stderr, "has no recordings");
}

#[test]
fn the_directory_stays_within_its_size_and_age_and_keeps_what_is_not_its_own() {
    let files = Scratch::default();
    let long_ago = SystemTime::now() - Duration::from_secs(7200);
    let [stale, foreign] = ["serve-20200101T000000.000Z.pbpf", "mine.pbpf"].map(|name| files.write(name, ""));
    for path in [&stale, &foreign] {
        fs::File::open(path).unwrap().set_modified(long_ago).unwrap();
    }
    let php = Process::spawn(&mut Php::under_test().command("split.php 600"));
    let flags = format!("--dir {} --pid {}", files.dir().display(), php.pid());
    let serve = Serve::start(&format!("-F 2999 --keep 1h --max-disk 16KiB {flags}"));
    assert!(!stale.exists());
    let first = listing(files.dir()).0.remove(0);
    wait_until("the first file to be deleted", || {
        let (names, size) = listing(files.dir());
        assert!(size <= 16 << 10, "{size}");
        !names.contains(&first)
    });
    let growing = run(phpbpf("report").arg(files.dir())).exited(0);
    assert!(growing.stdout.contains("burn") && growing.stderr.is_empty(), "{growing:?}");
    assert_eq!(serve.metric("phpbpf_recording_failures_total"), 0.0);
    drop(serve);

    let serve = Serve::start(&format!("--keep 1s {flags}"));
    let newest = listing(files.dir()).0.pop().unwrap();
    wait_until("the files to age", || listing(files.dir()).0.first() > Some(&newest));
    assert!(foreign.exists());

    // Without its directory it goes on, and records again once that is back.
    let away = Scratch::default();
    fs::rename(files.dir(), away.path("moved")).unwrap();
    serve.wait_for_metric("phpbpf_recording_failures_total", 2.0);
    assert_eq!(serve.process.stderr().matches("cannot record").count(), 1);
    fs::create_dir(files.dir()).unwrap();
    wait_until("a new file", || listing(files.dir()).1 > 0);
}

#[test]
fn a_reload_and_an_upgrade_of_php_fpm_are_followed() {
    let (system, build) = (Php::named("system"), Scratch::default());
    build.write("php", "");
    build.copy(&system.path("php-fpm"), "php-fpm");
    let fpm = Fpm::start(&Php::at(build.dir()), "");
    let serve = Serve::start(&format!("-F 499 --dir rec --pool {}", fpm.pool(0)));
    let mut spent = work(&fpm, "checkout", 0.2);
    fpm.reload();
    spent += work(&fpm, "checkout", 0.2);

    // As a package manager does: a file that phpbpf has never seen takes the old one's name.
    fs::rename(build.copy(&system.path("php-fpm"), "new"), build.path("php-fpm")).unwrap();
    fpm.reload();
    assert_eq!(fs::read_link(format!("/proc/{}/exe", fpm.workers()[0])).unwrap(), build.path("php-fpm"));
    let upgraded = work(&fpm, "profile", 0.5);
    serve.wait_for_metric(SAMPLES, 0.8 * 499.0 * (spent + upgraded));
    let Serve { process, files, .. } = serve;
    process.stop(Signal::TERM).exited(0);
    let all = report(files.path("rec").to_str().unwrap());
    assert_near("around the reload", all.with("checkout").total() as f64, spent * 1e6);
    assert_near("after the upgrade", all.with("profile").total() as f64, upgraded * 1e6);
}

#[test]
fn samples_follow_a_clock_that_is_set() {
    let (fpm, build) = (Fpm::start(&Php::under_test(), ""), Scratch::default());
    run(command(["gcc", "-shared", "-fPIC", "-o"]).arg(build.path("clock.so")).arg(scripts().join("serve/clock.c")))
        .ok();
    let mut serve = phpbpf(&format!("serve --listen 127.0.0.1:0 -F 499 --dir rec --pool {}", fpm.pool(0)));
    let Serve { process, files, .. } = Serve::spawn(serve.env("LD_PRELOAD", build.path("clock.so")));
    work(&fpm, "checkout", 0.1);
    files.write("set", "");
    wait_until("a recording of the new time", || listing(&files.path("rec")).0.len() == 2);
    let spent = work(&fpm, "profile", 0.2);
    process.stop(Signal::TERM).exited(0);
    let ahead = jiff::Timestamp::now() + Duration::from_secs(1800);
    let later = report(&format!("{} --since {ahead}", files.path("rec").display()));
    assert!(later.with("checkout").is_empty(), "{later}");
    assert_near("an hour ahead", later.with("profile").total() as f64, spent * 1e6);
}
