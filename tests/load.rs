//! More than usual of names and of output. The benchmark's `scale` has the full sizes, and the memory.

use std::fs::File;
use std::io::Read;

use crate::alloc::common::has_probes;
use crate::faults::Busy;
use crate::record::assert_time;
use crate::support::{Php, Process, Profile, Scratch, Signal, command, phpbpf, run, wait_until};

#[test]
fn names_stay_right_when_there_are_too_many_to_keep() {
    let profile = Profile::of("-v -F 4999", Php::under_test().script_words("faults/names.php 200000 700"));
    assert!(profile.run.stderr.matches("the dictionary is started afresh").count() >= 2, "{}", profile.closing);
    assert!(!profile.closing.contains("without a name"), "{}", profile.closing);
    assert_time(profile.folded.with("rare").total(), 0.1, 4999);
    // A name that finds the ring full cuts its stack short, which is marked.
    let whole = profile.folded.with("spin").filter(|stack| stack[0] != "[incomplete]");
    assert!(whole.stacks().count() >= 1000, "{}", profile.closing);
    for stack in whole.stacks() {
        let numbers: Vec<u32> = stack.iter().filter_map(|name| name.strip_prefix('f')?.parse().ok()).collect();
        assert!(numbers.len() == 50 && numbers.windows(2).all(|pair| pair[0] == pair[1] + 1), "{stack:?}");
    }
}

/// Starts `line` with its output in a pipe that isn't read.
fn stalled(line: &str, files: &Scratch) -> (Process, File) {
    run(command(["mkfifo", "pipe"]).current_dir(files.dir())).ok();
    let process = Process::spawn(phpbpf(line).current_dir(files.dir()));
    (process, File::open(files.path("pipe")).unwrap())
}

#[test]
fn a_stalled_reader_costs_samples_which_are_counted() {
    let files = Scratch::default();
    let php = Php::under_test();
    let deep = "function deep($n) { $n ? deep($n - 1) : burn(2.5); } deep(200);";
    let mut target = crate::targets::idle(&php, "");
    let (trace, mut pipe) = stalled(&format!("trace -e cpu -F 999 -o pipe -p {}", target.pid()), &files);
    trace.wait_for_output("Profiling");
    crate::targets::obey(&mut target, deep);
    trace.signal(Signal::TERM);
    trace.wait_for_output("waits for its output to be read");

    let mut text = String::new();
    pipe.read_to_string(&mut text).unwrap();
    let stderr = trace.wait().exited(0).stderr;
    let before = |words: &str| -> u64 {
        let (start, _) = stderr.split_once(words).unwrap_or_else(|| panic!("no {words:?} in {stderr}"));
        start.rsplit(' ').next().unwrap().parse().unwrap()
    };
    let kept = before(" samples from");
    let dropped = before(" samples dropped while the output");
    let overflowed = if stderr.contains("full ring") { before(" samples lost to a full ring") } else { 0 };
    assert_eq!(text.split_terminator("\n\n").count() as u64, kept);
    assert_time((kept + dropped + overflowed) * 1_000_000 / 999, 2.5, 999);
}

#[test]
fn a_stalled_reader_keeps_no_probe_in_php_and_can_be_given_up_on() {
    let files = Scratch::default();
    let busy = Busy::start(&files);
    let line = format!("record -e alloc --duration 3s --format recording -o pipe -p {}", busy.0.pid());
    let (record, _pipe) = stalled(&line, &files);
    wait_until("the probes", || has_probes(busy.0.pid()));
    record.wait_for_output("waits for its output to be read");
    busy.assert_unharmed("a stalled reader");
    record.stop(Signal::TERM).exited(128 + 15);
}
