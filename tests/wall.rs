//! `-e wall`: time off the CPU, beside the time on it.

use std::fs;

use crate::record::{assert_time, numbers};
use crate::support::{Capture, Folded, Fpm, Php, Process, Profile, assert_has, phpbpf, run, wait_until};

const RUN_QUEUE: &str = "[wait: run queue]";

/// On a busy machine, any wait is followed by one for a CPU.
#[track_caller]
fn assert_only_waits_on(profile: &Profile, function: &str, kind: &str) {
    let waits = profile.report("--metric wait").with(function).filter(|stack| stack.last().unwrap() != RUN_QUEUE);
    let right = waits.ending(&format!("[wait: {kind}]"));
    assert!(!right.is_empty() && right.total() * 10 >= waits.total() * 9, "{function}, {kind}:\n{}", profile.folded);
}

#[track_caller]
pub fn assert_mixed_is_reported(php: &Php, seconds: f64, rate: u32) {
    let profile = Profile::of(&format!("-e wall -F {rate}"), php.script_words(&format!("waits/mixed.php {seconds}")));
    let printed = numbers(&profile.run.stdout);
    for (part, &took) in ["asleep", "working", "listening"].into_iter().zip(&printed) {
        assert_time(profile.folded.with(part).total(), took, rate);
    }
    assert_time(profile.folded.with("asleep").ending("usleep;[wait: sleep]").total(), 0.5 * seconds, rate);
    assert_time(profile.folded.with("listening").ending("fread;[wait: network]").total(), 0.2 * seconds, rate);
    let cpu = profile.report("--metric cpu");
    let wait = profile.report("--metric wait");
    assert_time(cpu.with("working").total(), printed[3], rate);
    let in_parts =
        |stack: &[String]| stack.get(1).is_some_and(|name| ["asleep", "working", "listening"].contains(&&**name));
    assert_time(profile.folded.filter(in_parts).total(), printed[..3].iter().sum(), rate);
    // Each stack's value is rounded to a microsecond.
    assert!((cpu.total() + wait.total()).abs_diff(profile.folded.total()) <= profile.folded.0.len() as u64);
}

#[test]
fn sleep_cpu_and_a_socket_add_up_to_the_elapsed_time() {
    assert_mixed_is_reported(&Php::under_test(), 1.0, 1999);
}

#[test]
fn each_kind_of_wait_is_named() {
    // The usual temporary directory may be in memory.
    let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let words = Php::under_test().script_words("waits/kinds.php").into_iter().chain([disk.path().into()]);
    let profile = Profile::of("-e wall -F 1999", words);
    for (function, kind) in [
        ("on_sleep", "sleep"),
        ("on_socket", "network"),
        ("on_child", "child"),
        ("on_pipe", "child"),
        ("on_lock", "lock"),
        ("on_disk", "disk"),
    ] {
        assert_only_waits_on(&profile, function, kind);
    }
    let text = run(phpbpf("report out.pbpf").current_dir(profile.files.dir())).ok();
    assert_has(&text, "% flock [wait: lock]");
}

#[test]
fn two_scripts_on_one_cpu_wait_in_the_run_queue() {
    let cpu = rustix::thread::sched_getcpu().to_string();
    let both = ["taskset", "-c", &cpu, "sh", "-c", "\"$@\" & \"$@\"; wait", "sh"].map(Into::into);
    let profile = Profile::of("-e wall -F 999", both.into_iter().chain(Php::under_test().script_words("work.php 0.3")));
    let work = profile.folded.with("work");
    assert!(work.ending(RUN_QUEUE).total() > 200_000, "{work}");
}

fn wait_until_asleep(pid: u32) {
    wait_until("PHP to sleep", || fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") S "));
}

/// Waits until the recording so far holds `micros` in `function`.
fn wait_for_time_in(capture: &Capture, function: &str, micros: u64) {
    capture.process.wait_until(&format!("time in {function}"), || {
        let so_far = run(phpbpf("report --format folded").arg(capture.recording())).stdout;
        Folded::parse(&so_far).with(function).total() >= micros
    });
}

#[test]
fn waits_that_began_before_the_attach_or_outlast_the_recording_are_counted() {
    let mut php = Process::spawn(&mut Php::under_test().command("waits/stuck.php"));
    php.wait_for_output("in first");
    wait_until_asleep(php.pid());
    let capture = Capture::start(&format!("-e wall -F 999 -p {}", php.pid()));
    wait_for_time_in(&capture, "first", 200_000);
    php.send("\n");
    wait_for_time_in(&capture, "second", 200_000);
    let profile = capture.stop();

    for function in ["first", "second"] {
        assert!(
            profile.folded.ending(&format!("{function};fgets;[wait: other]")).total() >= 200_000,
            "{}",
            profile.folded
        );
    }
    assert_time(profile.folded.total(), profile.json("")["seconds"].as_f64().unwrap(), 999);
    assert_eq!(php.wait().ok(), "in first\nin second\n");
}

#[test]
fn a_request_that_is_stuck_at_the_attach_has_its_url_and_idle_workers_are_not_waiting() {
    let php = Php::under_test();
    let fpm = Fpm::start(&php, "pm.max_children = 4");
    let files = crate::support::Scratch::default();
    let code =
        "<?php function stuck() { touch(__DIR__ . '/in'); flock(fopen(__DIR__ . '/lock', 'r'), LOCK_EX); } stuck();";
    let script = files.write("index.php", code);
    let lock = fs::File::open(files.write("lock", "")).unwrap();
    lock.lock().unwrap();
    let profile = std::thread::scope(|scope| {
        // Dropped on a failure too, or the request would never end.
        let _lock = lock;
        scope.spawn(|| fpm.request(0, &script, "/export/7?key=hunter2"));
        wait_until("the request", || files.path("in").exists());
        fpm.workers().into_iter().for_each(wait_until_asleep);
        let capture = Capture::start(&format!("-e wall -F 999 -p {}", fpm.pid()));
        wait_for_time_in(&capture, "stuck", 200_000);
        capture.stop()
    });

    let by_url = profile.report("--group-by url");
    let stuck = by_url.with("[url /export/{n}]").ending("stuck;flock;[wait: lock]");
    let requests = profile.json("--view requests");
    assert_time(stuck.total(), requests["seconds"].as_f64().unwrap(), 999);
    // The master wakes once a second.
    let others = by_url.filter(|stack| stack[0] == "[no url]" && stack.last().unwrap().starts_with("[wait"));
    assert_eq!(others.total(), others.ending(RUN_QUEUE).total(), "{others}");
    assert_eq!(requests["not_seen_whole"][0]["route"], "/export/{n}", "{requests}");
    assert_eq!(requests["routes"].as_array().unwrap().len(), 0);
}

#[test]
fn one_long_sleep_among_thousands_of_short_ones_keeps_its_own_stack() {
    let profile = Profile::of("-e wall -F 1999", Php::under_test().script_words("waits/chatter.php"));
    let took = numbers(&profile.run.stdout);
    assert_time(profile.folded.with("nap").total(), took[1], 1999);
    let script = profile.folded.filter(|stack| stack[0].ends_with("chatter.php"));
    assert_time(script.total(), took[0] + took[1], 1999);
    assert!(!profile.closing.contains("lost"), "{}", profile.closing);
}

#[test]
fn a_wait_goes_to_its_own_caller_behind_any_number_of_shared_calls() {
    let profile = Profile::of("-e wall -F 1999", Php::under_test().script_words("waits/wrapped.php"));
    for (caller, took) in ["quick", "slow"].into_iter().zip(numbers(&profile.run.stdout)) {
        assert_time(profile.folded.with(caller).total(), took, 1999);
    }
}

#[test]
fn a_worker_in_step_with_the_clock_has_its_true_cpu_time_and_waits() {
    let profile = Profile::of("-e wall -F 500", Php::under_test().script_words("paced.php 2000 sleep"));
    let took = numbers(&profile.run.stdout);
    for (part, &took) in ["first", "rest"].into_iter().zip(&took) {
        assert_time(profile.folded.with(part).total(), took, 500);
    }
}
