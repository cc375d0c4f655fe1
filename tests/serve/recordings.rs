//! `--dir`, and what survives the end of phpbpf or of PHP.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::{SAMPLES, assert_near, report, work};
use crate::support::{
    AS_NOBODY, Fpm, Php, Process, Scratch, Serve, Signal, assert_has, binary, command, phpbpf, run, scripts, wait_until,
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
    let fpm = Fpm::start(&Php::under_test(), "");
    let files = Scratch::default();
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
    let recording = include_bytes!("../fixtures/v1.pbpf");
    let [stale, foreign] = ["serve-20200101T000000.000Z.pbpf", "mine.pbpf"].map(|name| files.write(name, recording));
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
    let growing = run(phpbpf("report --metric cpu").arg(files.dir())).exited(0);
    // The one warning is of a loss in the foreign file.
    assert!(
        growing.stdout.contains("burn") && growing.stderr.lines().all(|line| line.contains("C stack")),
        "{growing:?}"
    );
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
fn a_full_disk_costs_only_the_time_that_it_was_full_and_reports_say_so() {
    let php = Process::spawn(&mut Php::under_test().command("split.php 600"));
    // The disk is a small tmpfs that only phpbpf has mounted.
    let script = r#"mkdir disk && mount -t tmpfs -o size=1m tmpfs disk && exec "$@""#;
    let mut shell = command(["unshare", "--mount", "sh", "-c", script, "sh"]);
    shell.arg(binary()).args(["serve", "--listen", "127.0.0.1:0", "-F", "999", "--dir", "disk/rec"]);
    let serve = Serve::spawn(shell.args(["--pid", &php.pid().to_string()]));
    // It stays mounted for as long as this is open.
    let disk = fs::File::open(format!("/proc/{}/cwd/disk", serve.process.pid())).unwrap();
    let on_disk = |name: &str| format!("/proc/{}/fd/{}/{name}", std::process::id(), disk.as_raw_fd());
    let data = || -> Value {
        serde_json::from_str(&run(&mut phpbpf(&format!("report --format json {}", on_disk("rec")))).ok()).unwrap()
    };
    // The gap can't start before this, since later samples are written.
    let working = Instant::now();
    serve.wait_for_metric(SAMPLES, serve.metric(SAMPLES) + 100.0);

    fs::write(on_disk("filler"), vec![0; 2 << 20]).unwrap_err();
    serve.wait_for_metric("phpbpf_recording_failures_total", 4.0);
    let before = data()["samples"].as_u64().unwrap();
    fs::remove_file(on_disk("filler")).unwrap();
    wait_until("recording to resume", || data()["samples"].as_u64().unwrap() > before);
    let longest = working.elapsed().as_secs_f64();

    let stderr = serve.process.stop(Signal::TERM).exited(0).stderr;
    assert_eq!(stderr.matches("cannot record").count(), 1, "{stderr}");
    let report = data();
    let gap = report["losses"]["unwritten_time"].as_f64().unwrap() / 1e6;
    assert!(gap > 0.0 && gap < longest, "a gap of {gap} s within {longest} s");
    let lost = report["losses"]["unwritten"].as_u64().unwrap();
    assert_has(&stderr, &format!("Stopped after {} samples", report["samples"].as_u64().unwrap() + lost));
    for format in ["text", "flamegraph", "html"] {
        let shown = run(&mut phpbpf(&format!("report --format {format} {}", on_disk("rec")))).ok();
        let shown = if format == "html" { crate::html_data::unpack(&shown) } else { shown };
        assert_has(&shown, &format!("a gap of {gap:.1}s while the disk"));
    }
}

#[test]
fn a_file_that_cannot_be_opened_is_left_out_of_a_report_and_counted() {
    let files = Scratch::default();
    let [_, closed] = ["a.pbpf", "b.pbpf"].map(|name| files.write(name, include_bytes!("../fixtures/v1.pbpf")));
    fs::set_permissions(closed, fs::Permissions::from_mode(0o600)).unwrap();
    let mut report = command(AS_NOBODY);
    let report = run(report.arg(files.copy(&binary(), "phpbpf")).arg("report").arg(files.dir())).exited(0);
    assert_has(&report.stderr, "b.pbpf is left out: Permission denied");
    assert_has(&report.stdout, "1 damaged file left out");
}

#[test]
fn a_reload_and_an_upgrade_of_php_fpm_are_followed() {
    let system = Php::named("system");
    let build = Scratch::default();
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
    let fpm = Fpm::start(&Php::under_test(), "");
    let build = Scratch::default();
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

#[test]
fn recording_goes_on_in_a_new_file_when_its_own_is_deleted() {
    let files = Scratch::default();
    let php = Process::spawn(&mut Php::under_test().command("split.php 600"));
    let serve = Serve::start(&format!("--dir {} --pid {}", files.dir().display(), php.pid()));
    wait_until("a file", || listing(files.dir()).1 > 0);
    fs::remove_file(files.path(&listing(files.dir()).0[0])).unwrap();
    serve.process.wait_for_output("has been deleted");
    wait_until("new samples", || run(phpbpf("report").arg(files.dir())).stdout.contains("burn"));
}
