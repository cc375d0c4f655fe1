//! Taking snapshots: the caps on a watch, mistakes, and what a target must come through unharmed.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::*;

pub fn hoard(php: &Php, mode: &str) -> Vec<OsString> {
    php.script_words(&format!("snapshot/hoard.php {mode}"))
}

pub fn hoarding(php: &Php, mode: &str) -> Process {
    let script = Process::spawn(&mut command(hoard(php, mode)));
    script.wait_for_output("filled");
    script
}

pub fn limited(php: &Php) -> Php {
    php.clone().set("memory_limit=16M").set("display_errors=1").set("log_errors=0").set("html_errors=0")
}

#[track_caller]
pub fn heap(files: &Scratch, flags: &str, words: impl IntoIterator<Item = OsString>) -> Finished {
    run(phpbpf(&format!("heap {flags} --")).args(words).current_dir(files.dir()))
}

pub fn watching(files: &Scratch, flags: &str) -> Process {
    let watch = Process::spawn(phpbpf(&format!("heap {flags}")).current_dir(files.dir()));
    watch.wait_for_output("Profiling");
    watch
}

pub fn titled_worker(fpm: &Fpm) -> Result<u32, String> {
    let has_title = |pid: &u32| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|t| t.contains(": pool "));
    fpm.workers().into_iter().find(has_title).ok_or_else(String::new)
}

/// Read as docs/snapshot.md describes it.
#[track_caller]
pub fn header(files: &Scratch, name: &str) -> Value {
    let file = fs::read(files.path(name)).unwrap();
    let mut content = zstd::Decoder::new(file.strip_prefix(b"PHPSNAP\0\x01\0\0\0").unwrap()).unwrap();
    let mut length = [0; 4];
    content.read_exact(&mut length).unwrap();
    serde_json::from_reader(content.take(u32::from_le_bytes(length).into())).unwrap()
}

/// The innermost first.
pub fn functions(header: &Value) -> Vec<String> {
    header["stack"].as_array().unwrap().iter().map(|call| call[0][1].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn report(files: &Scratch, flags: &str) -> String {
    run(phpbpf(&format!("report {flags}")).current_dir(files.dir())).ok()
}

/// The path that the summary names first, which must hold most of the heap.
#[track_caller]
pub fn most_held_by(files: &Scratch, name: &str) -> String {
    let summary: Value = serde_json::from_str(&report(files, &format!("{name} --format json"))).unwrap();
    let holder = &summary["holders"][0];
    let used = summary["summary"]["memory_get_usage"].as_u64().unwrap();
    assert!(holder["total"].as_u64().is_some_and(|total| total > used / 2), "{summary:#}");
    let path = holder["path"].as_str().unwrap();
    assert_has(&summary["findings"].to_string(), path);
    path.to_owned()
}

/// That is the array that hoard.php fills.
#[track_caller]
pub fn assert_names_the_holder(files: &Scratch, name: &str) {
    assert_eq!(most_held_by(files, name), "Audit::$seen");
}

#[track_caller]
pub fn assert_names_the_line(files: &Scratch, php: &Php) {
    let source = fs::read_to_string(php.script("snapshot/hoard.php")).unwrap();
    let line = 1 + source.lines().position(|line| line.ends_with("// hoard")).unwrap();
    assert_has(&report(files, "x.phpsnap --view retainers"), &format!("hoard.php:{line}"));
}

/// The sizes must be those in PHP's own message.
#[track_caller]
pub fn assert_same_failure(watched: &Finished, header: &Value, php: &Php, mode: &str) {
    let alone = run(&mut command(hoard(php, mode)));
    assert_eq!((watched.status, &watched.stdout), (alone.status, &alone.stdout), "{}", watched.stderr);
    assert_has(&watched.stderr, &alone.stderr.split_whitespace().collect::<Vec<_>>().join(" "));
    assert_eq!(header["cause"]["limit"], 16 << 20);
    assert_has(&(alone.stdout + &alone.stderr), &format!("(tried to allocate {} bytes)", header["cause"]["asked"]));
}

#[track_caller]
pub fn assert_caught_at_the_limit(php: &Php) {
    let files = Scratch::default();
    let php = limited(php);
    let watched = heap(&files, "--on-limit -o x.phpsnap -o x.txt", hoard(&php, "limit"));
    assert_has(&watched.stderr, "Wrote x.phpsnap");
    let header = header(&files, "x.phpsnap");
    assert_same_failure(&watched, &header, &php, "limit");
    assert_eq!(functions(&header)[..2], ["str_repeat", "last_straw"]);
    assert_has(&files.read("x.txt"), "Audit::$seen");
    assert_names_the_holder(&files, "x.phpsnap");
}

fn names_in(files: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(files.dir()).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_runs_on(script: &Process) {
    let before = script.stdout().len();
    script.wait_until("the script to go on", || script.stdout().len() > before);
}

#[test]
fn by_default_it_writes_a_private_file_and_prints_the_summary() {
    let files = Scratch::default();
    let script = hoarding(&Php::under_test(), "wait");
    crate::dump::blocked_in(script.pid(), "fgets");
    let taken = heap(&files, &format!("-p {}", script.pid()), []).exited(0);
    assert_has(&taken.stdout, "Audit::$seen");
    assert_has(&taken.stderr, "with no pause");
    let [name] = &names_in(&files)[..] else { panic!("{:?}", names_in(&files)) };
    assert!(name.starts_with("phpbpf-") && name.ends_with(".phpsnap"));
    assert_eq!(fs::metadata(files.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    script.wait().ok();
}

#[test]
fn a_watch_numbers_its_snapshots_and_keeps_to_its_caps() {
    let fpm = Fpm::start(&limited(&Php::under_test()), "pm.max_children = 1");
    let fail = || assert_has(&fpm.get_failure("snapshot/hoard.php?limit"), "exhausted");
    let watch = |files: &Scratch, flags: &str| watching(files, &format!("{flags} -p {}", fpm.pid()));

    let files = Scratch::default();
    let two = watch(&files, "--above 8M -o x.phpsnap --max-snapshots 2 --cooldown 0");
    for target in ["small", "end", "small", "end"] {
        assert_eq!(fpm.get(&format!("snapshot/hoard.php?{target}")), "filled\n");
    }
    two.wait().ok();
    assert_eq!(names_in(&files), ["x-2.phpsnap", "x.phpsnap"]);

    let files = Scratch::default();
    let cooling = watch(&files, "--on-limit --no-snapshot --format json --max-snapshots 2 --cooldown 1h");
    (0..2).for_each(|_| fail());
    cooling.wait_for_output("passed over for --cooldown");
    let incident: Value = serde_json::from_str(&cooling.stop(Signal::INT).ok()).unwrap();
    assert_eq!([&incident["url"], &incident["stack"][1]["function"]], ["/snapshot/hoard.php", "last_straw"]);

    let cramped = watch(&files, "--on-limit -o x.phpsnap --max-snapshots 2 --max-disk 10K");
    fail();
    assert_has(&cramped.wait().exited(1).stderr, "more than --max-disk");
    assert_eq!(names_in(&files), [""; 0]);
}

#[test]
fn a_sleeping_script_that_is_above_the_threshold_is_caught_once() {
    let files = Scratch::default();
    let script = hoarding(&Php::under_test(), "wait");
    crate::dump::blocked_in(script.pid(), "fgets");
    let flags = format!("--above 8M --cooldown 0 --max-snapshots 2 --duration 1s -p {}", script.pid());
    assert_eq!(heap(&files, &format!("{flags} --no-snapshot"), []).ok().matches("passed 8.0 MiB").count(), 1);
    heap(&files, &format!("{flags} -o x.phpsnap"), []).ok();
    assert_eq!(names_in(&files), ["x.phpsnap"]);
    assert_eq!(functions(&header(&files, "x.phpsnap"))[0], "fgets");
    script.wait().ok();
}

/// The cgroups are made up, in a mount namespace: each process is under their root.
#[test]
fn a_cgroup_s_limit_sets_the_threshold_and_bounds_the_copy() {
    let files = Scratch::default();
    let php = Php::under_test().set("memory_limit=-1");
    let under = |cgroup: &str, flags: &str| {
        let shell = format!("mount -t tmpfs tmpfs /sys/fs/cgroup && (cd /sys/fs/cgroup; {cgroup}) && exec \"$@\"");
        let mut shell = command(["unshare", "--mount", "sh", "-c", &shell, "sh"]);
        shell.arg(binary()).arg("heap").args(flags.split(' ')).arg("--").args(hoard(&php, "end"));
        run(shell.current_dir(files.dir()))
    };
    assert_has(&under("true", "--above 50%").exited(0).stderr, "no limit to take a share of");

    let version_1 =
        "mkdir memory; cd memory; echo 83886080 >memory.limit_in_bytes; echo 75497472 >memory.usage_in_bytes";
    let version_2 = "echo 83886080 >memory.max; echo 75497472 >memory.current";
    for (cgroup, cache) in [(version_1, "total_inactive_file"), (version_2, "inactive_file")] {
        let refused = under(cgroup, "--above 10% -o y.phpsnap").exited(1);
        assert_has(&refused.stderr, "only 8.0 MiB is left under the limit of phpbpf's cgroup");
        assert_eq!(refused.stdout, "filled\n");

        under(&format!("{cgroup}; echo {cache} 67108864 >memory.stat"), "--above 10% -o x.phpsnap").ok();
        assert_eq!(header(&files, "x.phpsnap")["cause"]["threshold"], 8 << 20);
        assert_eq!(names_in(&files), ["x.phpsnap"]);
    }
}

#[test]
fn a_trace_that_is_stopped_ends_with_a_snapshot() {
    let files = Scratch::default();
    let php = Php::under_test();
    for rest in ["", "while (true) $junk = str_repeat('z', mt_rand(1, 9));"] {
        let mut script = Process::spawn(&mut php.command("obey.php"));
        script.wait_for_output("ready");
        let flags = format!("record -e alloc -o x.phpsnap -p {}", script.pid());
        let record = Process::spawn(phpbpf(&flags).current_dir(files.dir()));
        record.wait_for_output("Profiling");
        script.send(&format!("$argv[1] = 'end'; require {:?}; {rest}\n", php.script("snapshot/hoard.php")));
        script.wait_for_output("filled");
        record.stop(Signal::INT).ok();
        assert_names_the_line(&files, &php);
        fs::remove_file(files.path("x.phpsnap")).unwrap();
    }
}

#[test]
fn killing_phpbpf_at_any_moment_leaves_nothing_stopped() {
    let files = Scratch::default();
    let script = hoarding(&Php::under_test(), "churn");
    let status = || procfs::process::Process::new(script.pid() as i32).unwrap().status().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for flags in ["", "--above 1M", "--on-limit"].into_iter().cycle().take(12) {
        let taker = Process::spawn(phpbpf(&format!("heap {flags} -p {}", script.pid())).current_dir(files.dir()));
        // The moments that matter are those in which it has hold of the script.
        while status().tracerpid == 0 && taker.status().is_none() && !taker.stderr().contains("Wrote") {}
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        taker.stop(Signal::KILL);
        let killed = Instant::now();
        wait_until("the tracer to go", || status().tracerpid == 0 && !status().state.starts_with(['t', 'T']));
        assert!(killed.elapsed() < Duration::from_secs(1));
        assert_runs_on(&script);
    }
}

#[test]
fn killing_phpbpf_as_it_writes_leaves_no_part_of_the_snapshot() {
    let files = Scratch::default();
    let script = hoarding(&Php::under_test(), "wait");
    let taker = Process::spawn(phpbpf(&format!("heap -o x.phpsnap -p {}", script.pid())).current_dir(files.dir()));
    let is_writing = || {
        let mut open = fs::read_dir(format!("/proc/{}/fd", taker.pid())).unwrap().flatten().map(|entry| entry.path());
        open.any(|link| {
            fs::read_link(&link).is_ok_and(|file| file.starts_with(files.dir()))
                && fs::metadata(&link).is_ok_and(|file| file.len() > 0)
        })
    };
    while !is_writing() && taker.status().is_none() {}
    taker.stop(Signal::KILL);
    // It may have finished first.
    for name in names_in(&files) {
        assert_eq!(name, "x.phpsnap");
        assert_names_the_holder(&files, &name);
    }
    script.wait().ok();
}

#[test]
fn a_target_that_ends_or_is_resumed_gives_an_error_or_a_sound_snapshot() {
    let php = Php::under_test();
    let files = Scratch::default();
    let script = hoarding(&php, "churn");
    let start = |script: &Process, name| {
        Process::spawn(phpbpf(&format!("heap -o {name} -p {}", script.pid())).current_dir(files.dir()))
    };
    let taker = start(&script, "resumed.phpsnap");
    for signal in [Signal::STOP, Signal::CONT].into_iter().cycle().take_while(|_| taker.status().is_none()) {
        script.signal(signal);
        std::thread::sleep(Duration::from_millis(2));
    }
    script.signal(Signal::CONT);
    taker.wait().ok();
    assert_names_the_holder(&files, "resumed.phpsnap");
    assert_runs_on(&script);

    let taker = start(&script, "ended.phpsnap");
    let status = || procfs::process::Process::new(script.pid() as i32).unwrap().status().unwrap();
    while !status().state.starts_with('t') && taker.status().is_none() {}
    script.signal(Signal::KILL);
    match taker.wait() {
        taken if taken.status == 0 => assert_names_the_holder(&files, "ended.phpsnap"),
        failed => {
            assert_has(&failed.exited(1).stderr, "it ended during the copy");
            assert_eq!(names_in(&files), ["resumed.phpsnap"]);
        }
    }
}

#[test]
fn a_full_disk_loses_only_the_snapshot() {
    let files = Scratch::default();
    let script = hoarding(&Php::under_test(), "churn");
    let shell = r#"
        mkdir disk && mount -t tmpfs -o size=64k tmpfs disk || exit 9
        echo earlier >disk/x.phpsnap
        "$0" heap -o disk/x.phpsnap -o summary.txt -p "$1"; status=$?
        ls -A disk; cat disk/x.phpsnap; exit $status"#;
    let mut shell = command(["unshare", "--mount", "sh", "-c", shell]);
    let failed = run(shell.arg(binary()).arg(script.pid().to_string()).current_dir(files.dir())).exited(1);
    assert_has(&failed.stderr, "cannot write disk/x.phpsnap: it would fill the disk");
    assert_eq!(failed.stdout, "x.phpsnap\nearlier\n");
    assert_has(&files.read("summary.txt"), "Audit::$seen");
    assert_runs_on(&script);
}

#[test]
fn mistakes_are_explained() {
    let files = Scratch::default();
    let php = Php::under_test();
    let fpm = Fpm::start(&php, "");
    let without_allocator = Process::spawn(command(hoard(&php, "wait")).env("USE_ZEND_ALLOC", "0"));
    without_allocator.wait_for_output("filled");
    files.write("notes", "not a core");
    // The header of a core file with one segment, and no more.
    let cores = Scratch::default();
    let mut header = [0; 64];
    header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    for (offset, value) in [(16, 4), (32, 64), (54, 56), (56, 1)] {
        header[offset] = value;
    }
    let cut = cores.write("cut", header);
    for (flags, status, said) in [
        (String::new(), 2, "needs a target"),
        ("--cooldown 5s -p 1".into(), 2, "--on-limit"),
        ("--above 150% -p 1".into(), 2, "between 0% and 100%"),
        ("--on-limit --no-snapshot -o x.svg -p 1".into(), 2, "text or JSON"),
        ("--core notes".into(), 1, "not a core file"),
        (format!("--core {}", cut.display()), 1, "cut short"),
        (format!("-p {}", fpm.pid()), 1, "between requests"),
        (format!("-p {}", without_allocator.pid()), 1, "USE_ZEND_ALLOC"),
        ("-- true".into(), 1, "no script of true came to its end"),
        ("--on-limit -- true".into(), 1, "true ran no PHP"),
        ("--on-limit --pool no-such-pool --duration 100ms".into(), 1, "no process matched"),
    ] {
        assert_has(&run(phpbpf(&format!("heap {flags}")).current_dir(files.dir())).exited(status).stderr, said);
    }
    assert_eq!(names_in(&files), ["notes"]);
}
