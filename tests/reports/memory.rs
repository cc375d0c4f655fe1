//! The memory metrics, marks, and the formats that carry blocks.

use std::process::Command;

use serde_json::{Value, json};

use crate::readers::{callgrind_annotate, pprof, stdout};
use crate::recordings::{Recording, function};
use crate::support::{Scratch, assert_has, total};
use crate::traces::{MAIN, Trace, job};

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("job.pbpf", job(30));
    scratch
}

fn data(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("report --format json {arguments}"))).unwrap()
}

#[test]
fn live_is_what_is_held_before_teardown_and_peak_what_was_held_at_the_top() {
    let scratch = scratch();
    let sorted = |arguments| {
        let mut lines: Vec<_> = scratch.folded(arguments).lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    assert_eq!(sorted("job.pbpf"), ["/app/job.php 24", "/app/job.php;App\\Cache::put 3000", "[before attach] 1000"]);
    assert_eq!(
        sorted("job.pbpf --metric peak"),
        ["/app/job.php 24", "/app/job.php;read;file_get_contents 50000", "[before attach] 1000"]
    );
    for (metric, sum) in [("allocated", 53_032), ("allocations", 33), ("temporary", 50_000)] {
        assert_eq!(total(&scratch.folded(&format!("job.pbpf --metric {metric}"))), sum, "{metric}");
    }
    let text = scratch.ok("report job.pbpf");
    assert_has(&text, "Live memory of the shop");
    assert_has(&text, "3.9 KiB in 31 blocks: 33 allocations from 1 process");
    assert_has(&text, "24 B 0.6% 1 3.0 KiB 75.1% 31 /app/job.php");
    assert_has(&text, "1000 B 24.9% - 1000 B 24.9% - [before attach]");
}

#[test]
fn marks_and_offsets_cut_a_trace() {
    let scratch = scratch();
    for (flags, sum) in [
        ("--to job.php:10", 1024),
        ("--from job.php:10", 3000),
        ("--from /app/job.php:20#2 --to ./job.php:20#5", 300),
        ("--from job.php:10 --to job.php:20 --metric allocated", 3000),
        ("--to 55us", 1324),
        ("--from 55us --metric peak", 2700),
    ] {
        assert_eq!(total(&scratch.folded(&format!("job.pbpf {flags}"))), sum, "{flags}");
    }
    scratch.refuses("report job.pbpf --to ob.php:10", 1, "/app/job.php:10 (1 call) /app/job.php:20 (30 calls)");
    scratch.refuses("report job.pbpf --to job.php:20#31", 1, "there is no mark job.php:20#31");
    scratch.refuses("report job.pbpf --from job.php:20 --to job.php:10", 1, "check their order");
    scratch.refuses("report job.pbpf --to job.php:20#0", 2, "job.php:12#3");
    scratch.refuses("report shop.pbpf --to job.php:10", 1, "record -e alloc");
}

#[test]
fn several_requests_give_the_mean_of_the_whole_ones_that_are_kept() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    let requests = [(1, "/a", 9000, false), (1, "/a", 100, true), (2, "/a", 300, true), (2, "/b", 800, true)];
    for (pid, url, size, from_start) in requests {
        let mut trace = Trace::begin(recording.request(pid, "www", url), from_start, [0; 3]);
        trace.alloc(size, &[MAIN]);
        trace.teardown();
        trace.end();
    }
    scratch.write("pool.pbpf", recording.finish());
    assert_has(
        &scratch.ok("report pool.pbpf"),
        "400 B in 1 block, the mean of 3 whole requests: 4 allocations in 4 requests",
    );
    let kept = data(&scratch, "pool.pbpf --url ^/a --metric peak");
    assert_eq!((&kept["total"], &kept["mean_of"]), (&json!(200), &json!(2)));
    assert_eq!(total(&scratch.folded("pool.pbpf --metric allocated")), 10_200);
    assert_has(&scratch.ok("diff pool.pbpf pool.pbpf"), "Live memory per request");
    assert_has(&scratch.ok("diff pool.pbpf pool.pbpf"), "400 B to 400 B");
    assert_has(&scratch.ok("diff pool.pbpf pool.pbpf --metric allocated"), "2.5 KiB to 2.5 KiB");

    scratch.ok("report pool.pbpf --url ^/b -o b.pbpf");
    assert_eq!(total(&scratch.folded("b.pbpf")), 800);
}

#[test]
fn drift_and_sampling_are_stated_in_the_heading() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    let mut trace = Trace::begin(&mut recording, false, [0, 0, 4096]);
    trace.alloc(4096, &[MAIN]);
    trace.drift(64);
    scratch.write("a.pbpf", recording.finish());
    let text = scratch.ok("report a.pbpf");
    assert_has(&text, "sampled every 4.0 KiB with a standard error of 3.8 KiB");
    assert_has(&text, "64 bytes of drift from the heap's counter, so the result is inexact");
    assert_has(&scratch.folded("a.pbpf"), "/app/job.php 6480");
    assert_has(&scratch.folded("a.pbpf"), "[untraced] 64");
    assert_eq!(data(&scratch, "a.pbpf")["inexact"], true);
}

#[test]
fn a_rewritten_recording_keeps_its_trace_and_pprof_reads_back() {
    let scratch = scratch();
    scratch.ok("report job.pbpf -o copy.pbpf -o a.pb.gz");
    for flags in ["", "--metric peak --lines", "--from job.php:10"] {
        assert_eq!(scratch.folded(&format!("copy.pbpf {flags}")), scratch.folded(&format!("job.pbpf {flags}")));
    }
    let read_back = data(&scratch, "a.pb.gz");
    assert_eq!((&read_back["total"], &read_back["blocks"]), (&json!(4024), &json!(31)));
}

#[test]
fn the_tree_has_php_memprofs_keys_beside_its_own() {
    let scratch = scratch();
    let mut recording = Recording::new();
    let tree = data(&scratch, "job.pbpf --view tree");
    assert_eq!((&tree["memory_size_inclusive"], &tree["tree"][0]["total_blocks"]), (&json!(4024), &json!(31)));
    let put = json!({
        "memory_size": 3000, "blocks_count": 30, "memory_size_inclusive": 3000, "blocks_count_inclusive": 30,
        "calls": null, "called_functions": {},
    });
    assert_eq!(tree["called_functions"]["/app/job.php"]["called_functions"], json!({ "App\\Cache::put": put }));

    Trace::begin(&mut recording, true, [0; 3]).alloc(8, &[function("f", "/a.php", 1); 500]);
    scratch.write("deep.pbpf", recording.finish());
    let deep = data(&scratch, "deep.pbpf --view tree");
    assert_eq!(deep.pointer(&"/called_functions/f".repeat(60)).unwrap()["memory_size"], 8);
}

#[test]
fn diff_sees_no_noise_in_exact_figures() {
    let scratch = scratch();
    scratch.write("more.pbpf", job(31));
    let text = scratch.ok("diff job.pbpf more.pbpf");
    assert_has(&text, "Live memory per run");
    assert_has(&text, "+100 B +3.3% App\\Cache::put");
    assert!(!text.contains("noise"), "{text}");
    assert_has(&scratch.ok("diff job.pbpf job.pbpf"), "No change.");
    scratch.refuses("diff job.pbpf more.pbpf --fail-above 2%", 3, "regression");
}

#[test]
fn a_format_or_view_that_does_not_suit_is_refused_and_leaves_no_file() {
    let scratch = scratch();
    for (arguments, message) in [
        ("job.pbpf -o a.trace.json", "--view timeline"),
        ("job.pbpf -o a.phpspy", "time order"),
        ("job.pbpf -o a.jeprof --metric allocations", "bytes and blocks"),
        ("shop.pbpf -o a.jeprof", "bytes and blocks"),
        ("shop.pbpf -o a.html --view leaks", "-e alloc"),
        ("job.pbpf -o a.folded --view leaks", "text, JSON, SVG or HTML"),
        ("job.pbpf -o a.svg --view timeline --reverse", "--reverse needs"),
    ] {
        scratch.refuses(&format!("report {arguments}"), 2, message);
        assert!(!scratch.path(arguments.split(' ').nth(2).unwrap()).exists());
    }
}

#[test]
fn four_readers_show_our_names_bytes_and_blocks() {
    let scratch = scratch();
    scratch.ok("report job.pbpf -o a.jeprof -o a.pb.gz -o a.callgrind");
    for (program, package) in [("jeprof", "libjemalloc-dev"), ("google-pprof", "google-perftools")] {
        let read = |flag| stdout(Command::new(program).args(["--text", flag]).arg(scratch.path("a.jeprof")), package);
        let bytes = read("--show_bytes");
        assert_has(&bytes, "Total: 4024 B 3000 74.6% 74.6% 3000 74.6% App\\Cache::put");
        assert_has(&bytes, "1000 24.9% [before attach]");
        assert_has(&bytes, "24 0.6% 100.0% 3024 75.1% /app/job.php");
        assert_has(&read("--inuse_objects"), "Total: 31 objects");
    }
    let top = pprof(&scratch.path("a.pb.gz"), "-top -unit=B");
    assert_has(&top, "of 4024B total");
    assert_has(&top, "3000B 74.55% App\\Cache::put");
    assert_has(&pprof(&scratch.path("a.pb.gz"), "-top -sample_index=blocks"), "of 31 total");
    let annotated = callgrind_annotate(&scratch.path("a.callgrind"), "--auto=no --inclusive=yes");
    assert_has(&annotated, "4,024 (100.0%) 31 (100.0%) PROGRAM TOTALS");
    assert_has(&annotated, "3,024 (75.15%) 31 (100.0%) /app/job.php:/app/job.php");
}
