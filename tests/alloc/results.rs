//! What a trace says, against what PHP says.

use super::common::*;
use crate::support::{Capture, Php, Process, Profile, Scratch, Signal, Terminal, assert_has, binary, phpbpf};

/// What PHP charges for worker.php's `str_repeat('l', 100)`.
const LEAKED: u64 = 160;

#[test]
fn a_file_is_charged_to_its_reader_only_if_it_is_kept() {
    const SIZE: u64 = 10 << 20;
    let php = Php::under_test();
    let files = Scratch::default();
    let file = files.write("huge-file", vec![b'x'; SIZE as usize]);
    let marks = format!("--from {} --to {}", mark("memprof.php", "before"), mark("memprof.php", "after"));
    let read = |what: &str| {
        let profile =
            Profile::of("-e alloc", php.script_words(&format!("alloc/memprof.php {} {what}", file.display())));
        assert_whole(&profile);
        ["live", "peak"]
            .map(|metric| profile.report(&format!("{marks} --metric {metric}")).ending("a;file_get_contents").total())
    };
    let [dropped, at_peak] = read("drop");
    let [kept, _] = read("keep");
    assert!(dropped < 4096 && at_peak >= SIZE, "{dropped} {at_peak}");
    assert!((SIZE..SIZE + 32768).contains(&kept), "{kept}");
}

#[test]
fn attached_mid_run_it_finds_a_leak_among_churn_of_its_size() {
    let measure = "$n = 100; $a = memory_get_usage(); $s = str_repeat('l', $n); echo memory_get_usage() - $a;";
    assert_eq!(last_number(&Php::under_test().eval(&format!("function f() {{ {measure} }} f();"))), LEAKED);
    let mut php = worker(&Php::under_test());
    let capture = Capture::start(&format!("-e alloc -p {}", php.pid()));
    let usage = work(&mut php, 1500);
    let profile = capture.stop();
    assert_exact(&profile, "worker.php", usage);

    // Of the two old strings, the one of a megabyte has been freed.
    let remainder = profile.folded.filter(|stack| stack[0].starts_with("[before")).total();
    assert!(remainder > 1 << 19 && remainder < usage - 1500 * LEAKED, "{}", profile.folded);
    assert_eq!(profile.folded.ending("remember;str_repeat").total(), 1500 * LEAKED);
    let allocated = profile.report("--metric allocated");
    assert!(allocated.with("churn").total() > 20 * allocated.with("remember").total());

    let leaks = json(&profile, "--view leaks");
    let first = &leaks["leaks"][0];
    assert_eq!(format!("worker.php:{}", first["line"]), mark("worker.php", "leak"), "{leaks:#}");
    assert!(leaks.to_string().contains(&format!("\"memory_limit\":{}", 77 << 20)), "{leaks:#}");
}

#[test]
fn sampled_totals_are_within_their_stated_error() {
    let trace = |flags: &str| {
        let mut php = worker(&Php::under_test());
        let capture = Capture::start(&format!("-e alloc {flags} -p {}", php.pid()));
        work(&mut php, 1500);
        capture.stop()
    };
    let exact = trace("");
    let sampled = trace("--sample-bytes 4KiB");
    assert_whole(&sampled);
    assert!(sampled.samples * 5 < exact.samples, "{}\n{}", sampled.closing, exact.closing);
    let [kept, all] = [&sampled, &exact].map(|profile| profile.report("--metric allocated"));
    assert!(
        kept.stacks().all(|stack| all.stacks().any(|known| known == stack) || stack[0] == "[before attach]"),
        "{kept}"
    );
    for metric in ["live", "allocated", "allocations"] {
        let flags = format!("--metric {metric}");
        let truth = exact.report(&flags).total() as f64;
        let estimate = sampled.report(&flags).total() as f64;
        let report = json(&sampled, &flags);
        let error = report["standard_error"].as_f64().unwrap_or_else(|| panic!("{report:#}"));
        assert!(
            (estimate - truth).abs() <= 5.0 * error && error < truth / 10.0,
            "{metric}: {estimate} {truth} {error}"
        );
    }
}

#[test]
fn malloc_sees_persistent_allocations() {
    let php = Php::under_test().extension("ffi");
    let code = "function keep() { return FFI::cdef()->new('char[123456]', false, true); }
        function drop() { FFI::free(FFI::cdef()->new('char[654321]', false, true)); }
        keep(); drop();";
    let profile = Profile::of("-e malloc", php.words("php").into_iter().chain(["-r".into(), code.into()]));
    assert_whole(&profile);
    assert_eq!(profile.folded.ending("keep;FFI::new").total(), 123_456, "{}", profile.folded);
    assert_eq!(profile.folded.with("drop").total(), 0, "{}", profile.folded);
    assert_eq!(profile.report("--metric allocated").ending("drop;FFI::new").total(), 654_321);
}

pub fn without_phps_allocator(php: &Php) -> Process {
    let worker = Process::spawn(php.command("alloc/worker.php").env("USE_ZEND_ALLOC", "0"));
    worker.wait_for_output("ready");
    worker
}

#[test]
fn without_phps_allocator_alloc_points_to_malloc_which_sees_all() {
    let mut php = without_phps_allocator(&Php::under_test());
    let capture = Capture::start(&format!("-e alloc -p {}", php.pid()));
    work(&mut php, 1);
    assert_has(&capture.process.wait().exited(1).stderr, "(USE_ZEND_ALLOC=0); use -e malloc");
    assert_malloc_sees_all(&mut php);
}

#[track_caller]
pub fn assert_malloc_sees_all(php: &mut Process) {
    let capture = Capture::start(&format!("-e malloc -p {}", php.pid()));
    work(php, 100);
    let profile = capture.stop();
    assert_whole(&profile);
    // A string of 100 bytes has a head of 24, and an end of 1 that is rounded up.
    let leaked = profile.folded.ending("remember;str_repeat").total();
    assert!(leaked.is_multiple_of(100) && (125..=136).contains(&(leaked / 100)), "{}", profile.folded);
    assert!(!has_probes(php.pid()));
}

#[test]
fn calls_that_a_stopped_phpbpf_misses_mark_the_result_inexact() {
    let mut php = worker(&Php::under_test());
    let capture = Capture::start(&format!("-e alloc -p {}", php.pid()));
    capture.process.signal(Signal::STOP);
    work(&mut php, 9000);
    capture.process.signal(Signal::CONT);
    // The ring fills, unless PHP is let go first.
    let closing = capture.stop().closing;
    assert!(
        closing.contains("lost, so the result is inexact") || closing.contains("1 gap while phpbpf was stopped"),
        "{closing}"
    );
}

#[test]
fn top_shows_live_memory() {
    let mut php = worker(&Php::under_test());
    let top = Process::spawn(&mut phpbpf(&format!("top -e alloc --interval 500ms -p {}", php.pid())));
    top.wait_for_output("Profiling");
    work(&mut php, 800);
    top.wait_for_output("125.0 KiB  remember");
    let last = top.stop(Signal::INT).exited(0);
    assert!(!last.stderr.contains("warning"), "{}", last.stderr);
    assert_has(last.stdout.rsplit(" live\n").next().unwrap(), "0 B 125.0 KiB remember");

    let terminal = Terminal::open([binary().to_str().unwrap(), "top", "-e", "alloc", "-p", &php.pid().to_string()]);
    terminal.wait_for("Waiting for PHP to allocate");
    work(&mut php, 400);
    terminal.wait_for("62.5 KiB remember");
    terminal.press("q");
    terminal.assert_restored(0);
    assert!(!has_probes(php.pid()));
}
