//! Which processes a capture follows, and which it leaves alone.

use std::collections::BTreeSet;

use crate::record::{assert_time, numbers};
use crate::support::{Capture, Folded, Fpm, Php, Process, Profile, Scratch, assert_has, binary, command, run};

/// A running obey.php. `tag` goes on its command line.
pub fn idle(php: &Php, tag: &str) -> Process {
    let process = Process::spawn(&mut php.command(&format!("obey.php {tag}")));
    process.wait_for_output("ready");
    process
}

/// Has an [`idle`] process run a line of PHP, and waits for it.
pub fn obey(process: &mut Process, code: &str) {
    let n = process.stdout().matches("done ").count() + 1;
    process.send(&format!("{code}\n"));
    process.wait_for_output(&format!("done {n}\n"));
}

/// A word that is on no other command line on the host.
fn tag(scratch: &Scratch) -> String {
    scratch.dir().file_name().unwrap().to_str().unwrap().to_owned()
}

/// The pids at the roots of stacks that are grouped by pid.
fn pids(grouped: &Folded) -> BTreeSet<u32> {
    let pid = |root: &str| root.split(|c: char| !c.is_ascii_digit()).find_map(|word| word.parse().ok());
    grouped.stacks().map(|stack| pid(&stack[0]).unwrap_or_else(|| panic!("no pid in {stack:?}"))).collect()
}

fn sampled(profile: &Profile) -> BTreeSet<u32> {
    pids(&profile.report("--group-by pid"))
}

/// The pids, and the sum of the times, in the output of runs of work.php.
fn workers(printed: &str) -> (BTreeSet<u32>, f64) {
    let runs: Vec<_> = printed.lines().map(numbers).collect();
    (runs.iter().map(|run| run[0] as u32).collect(), runs.iter().map(|run| run[1]).sum())
}

#[test]
fn with_no_target_every_run_of_a_short_script_is_covered() {
    let files = Scratch::default();
    // In a pid namespace of its own, "every PHP process" is only those of this test.
    let script = r#"
        "$0" record -F 999 --group-by pid -o out.folded 2>messages &
        until grep -q ^Profiling messages; do kill -0 $! || exit 1; sleep 0.02; done
        for run in $(seq 100); do "$@"; done
        kill $! && wait $!"#;
    let mut shell = command(["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script]);
    shell.arg(binary()).args(Php::under_test().script_words("work.php 0.03")).current_dir(files.dir());
    let (started, seconds) = workers(&run(&mut shell).ok());
    assert_eq!(started.len(), 100);

    let folded = Folded::parse(&files.read("out.folded"));
    let messages = files.read("messages");
    assert_has(&messages, "Profiling every PHP process (none is running yet)");
    assert_has(&messages, "phpbpf is in a pid namespace");
    assert_eq!(pids(&folded), started);
    assert_eq!(pids(&folded.with("work")), started);
    assert_time(folded.with("work").total(), seconds, 999);
}

#[test]
fn a_pid_takes_in_descendants_present_and_future_and_no_others() {
    let php = Php::under_test();
    let mut stranger = idle(&php, "");
    let script = r#"exec 3<&0; "$@" <&3; sh -c '"$@" <&3; true' sh "$@"; true"#;
    let mut shell = Process::spawn(command(["sh", "-c", script, "sh"]).args(php.script_words("obey.php")));
    shell.wait_for_output("ready");
    let capture = Capture::start(&format!("-F 999 --pid {}", shell.pid()));
    assert_has(&capture.process.stderr(), &format!("Profiling process {} (1 PHP process now)", shell.pid()));

    obey(&mut stranger, "work(0.1);");
    shell.send("work(0.1); fwrite(STDERR, getmypid() . ' '); exit;\n");
    shell.wait_until("a grandchild", || shell.stdout().matches("ready").count() == 2);
    shell.send("rest(0.1); fwrite(STDERR, getmypid()); exit;\n");
    let family = numbers(&shell.wait().exited(0).stderr);

    // It ends with the process.
    let grouped = capture.wait().report("--group-by pid");
    assert_eq!(pids(&grouped.with("work")), [family[0] as u32].into());
    assert_eq!(pids(&grouped.with("rest")), [family[1] as u32].into());
    assert_eq!(pids(&grouped).len(), 2);
}

#[test]
fn a_repeated_flag_widens_the_target_and_different_flags_narrow_it() {
    let php = Php::under_test();
    let scratch = Scratch::default();
    let tag = tag(&scratch);
    let mut processes = ["a", "b", "c"].map(|letter| idle(&php, &format!("{tag}-{letter}")));
    let [a, b, c] = processes.each_ref().map(Process::pid);
    let cases = [
        (format!("-p {a} -p {b}"), vec![a, b]),
        (format!("-P {tag}-b -P {tag}-c"), vec![b, c]),
        (format!("-p {a},{b} -P {tag}-[bc]"), vec![b]),
    ];
    let captures = cases.map(|(flags, expected)| (Capture::start(&format!("-F 999 {flags}")), expected));
    processes.iter_mut().for_each(|process| obey(process, "work(0.1);"));
    for (capture, expected) in captures {
        assert_eq!(sampled(&capture.stop()), expected.into_iter().collect());
    }
}

#[test]
fn a_regex_follows_workers_that_are_respawned() {
    let fpm = Fpm::with_pools(&Php::under_test(), &["pm.max_requests = 1", ""]);
    let capture = Capture::start(&format!("-F 999 --target-regex {}", fpm.pool(0)));
    let printed: String = (0..20).map(|_| fpm.get("work.php?seconds=0.03")).collect();
    fpm.get_from(1, "work.php?seconds=0.1");

    let (started, seconds) = workers(&printed);
    let work = capture.stop().report("--group-by pid").with("work");
    assert_eq!(started.len(), 20);
    assert_eq!(pids(&work), started);
    assert_time(work.total(), seconds, 999);
}

#[test]
fn a_pool_is_told_from_its_neighbour() {
    let fpm = Fpm::with_pools(&Php::under_test(), &["", "pm.max_requests = 2"]);
    let capture = Capture::start(&format!("-F 999 --pool {}", fpm.pool(1)));
    let mut printed = String::new();
    for _ in 0..6 {
        fpm.get_from(0, "work.php?seconds=0.03");
        printed += &fpm.get_from(1, "work.php?seconds=0.03");
    }
    let profile = capture.stop();
    assert_eq!(pids(&profile.report("--group-by pid").with("work")), workers(&printed).0);
    let grouped = profile.report("--group-by pool");
    assert!(grouped.stacks().all(|stack| stack[0].contains(&fpm.pool(1))), "{grouped}");
}

#[test]
fn a_regex_follows_a_process_that_changes_its_title() {
    let php = Php::under_test();
    let scratch = Scratch::default();
    let mut process = idle(&php, "");
    let capture = Capture::start(&format!("-F 999 -P {}", tag(&scratch)));
    obey(&mut process, "rest(0.1);");
    obey(&mut process, &format!("cli_set_process_title('queue {}'); work(1.5);", tag(&scratch)));
    let profile = capture.stop();
    assert!(profile.folded.with("rest").is_empty() && !profile.folded.with("work").is_empty(), "{}", profile.folded);
}

#[test]
fn a_capture_that_saw_nothing_says_why() {
    let process = idle(&Php::under_test(), "");
    let profile = Capture::start(&format!("--duration 200ms -p {}", process.pid())).wait();
    assert_eq!(profile.samples, 0);
    assert_has(&profile.run.stderr, "warning: no samples: PHP was idle");
}
