//! `--view leaks`, `lifetimes` and `timeline`.

use serde_json::{Value, json};

use crate::html::browse;
use crate::recordings::{Recording, function};
use crate::support::{Scratch, assert_has};
use crate::traces::{MAIN, Trace, job, worker};

const VIEWS: [&str; 3] = ["leaks", "lifetimes", "timeline"];

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("worker.pbpf", worker());
    scratch
}

fn data(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("report --format json --view {arguments}"))).unwrap()
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() / expected - 1.0).abs() < 0.05, "{value} is not {expected}");
}

#[test]
fn leaks_are_told_from_churn_a_queue_and_a_cache() {
    let scratch = scratch();
    let found = data(&scratch, "leaks worker.pbpf");
    assert_eq!(column(&found["leaks"], "function"), json!(["audit<T>", "log"]));
    let leak = &found["leaks"][0];
    assert_eq!(
        (&leak["line"], &leak["blocks"], &leak["stack"][1]["function"]),
        (&json!(2), &json!(200), &json!("handle"))
    );
    assert_near(&leak["growth"]["per_allocation"], 56.0 / 53.0);
    assert_near(&leak["growth"]["per_second"], 56.0 / 530e-6);
    assert_near(&found["allocations_left"], f64::from(6 << 20) / 72.0 * 53.0);

    let text = scratch.ok("report worker.pbpf --view leaks");
    assert_has(&text, "It reaches memory_limit (8.0 MiB) in");
    assert_has(&text, "200 audit<T> (/app/lib.php:2)");
    let narrowed = data(&scratch, "leaks worker.pbpf --ignore audit --hide /lib.php");
    assert_eq!(column(&narrowed["leaks"], "file"), json!(["/app/Worker.php"]));
}

#[test]
fn a_cache_that_replaces_older_blocks_has_no_deadline() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    let mut trace = Trace::begin(&mut recording, false, [500_000, 8 << 20, 0]);
    for _ in 0..1000 {
        trace.remainder(-100);
        trace.alloc(100, &[MAIN]);
    }
    scratch.write("a.pbpf", recording.finish());
    assert_has(&scratch.ok("report a.pbpf --view leaks"), "a full cache that is turning over");
    assert_eq!(data(&scratch, "leaks a.pbpf")["allocations_left"], Value::Null);
}

/// Keeps a block of 1,000 bytes at each of `steps` steps, all from one call or else each from a new one.
fn growing(recording: &mut Recording, limit: u64, steps: u64, repeats: bool) -> Trace<'_> {
    let mut trace = Trace::begin(recording, true, [400_000, limit, 0]);
    for step in 1..=steps {
        let caller = function("boot", "/app/boot.php", if repeats { 1 } else { step });
        trace.alloc(1000, &[MAIN, caller, function("keep", "/app/lib.php", 2)]);
    }
    trace
}

fn end(mut trace: Trace<'_>) {
    trace.teardown();
    trace.end();
}

#[test]
fn only_what_is_still_running_has_a_forecast_and_a_request_s_end_frees_its_growth() {
    let scratch = Scratch::new();
    for (is_request, has_ended, limit, repeats, leaks, has_forecast) in [
        (false, false, 128 << 20, true, 1, true),
        (false, true, 128 << 20, true, 1, false),
        (false, true, 128 << 20, false, 0, false),
        (true, false, 128 << 20, true, 1, true),
        (true, false, 128 << 20, false, 0, false),
        (true, true, 128 << 20, true, 0, false),
        (true, true, 0, true, 0, false),
        (true, true, 2 << 20, true, 1, false),
    ] {
        let mut recording = Recording::new();
        if is_request {
            recording.request(7, "www", "/page");
        }
        let trace = growing(&mut recording, limit, 1000, repeats);
        if has_ended {
            end(trace);
        }
        scratch.write("a.pbpf", recording.finish());
        for flags in ["", "--to 9ms"] {
            let found = data(&scratch, &format!("leaks a.pbpf {flags}"));
            assert_eq!(found["leaks"].as_array().unwrap().len(), leaks, "{found}");
            assert_eq!(found["seconds_left"].is_number(), has_forecast, "{found}");
            assert_eq!(found["trace"]["ended"], has_ended, "{found}");
        }
        let text = scratch.ok("report a.pbpf --view leaks");
        assert_eq!(text.contains("memory_limit"), has_forecast, "{text}");
    }
}

#[test]
fn a_large_request_has_its_leak_with_no_limit_and_after_it_has_freed_all() {
    let scratch = Scratch::new();
    for (limit, frees) in [(0, false), (1 << 30, false), (128 << 20, true)] {
        let mut recording = Recording::new();
        let mut trace = Trace::begin(recording.request(7, "www", "/export"), true, [400_000, limit, 0]);
        let blocks: Vec<_> = (0..1000).map(|_| trace.alloc(120_000, &[MAIN])).collect();
        blocks.into_iter().filter(|_| frees).for_each(|block| trace.free(block));
        end(trace);
        scratch.write("a.pbpf", recording.finish());
        let text = scratch.ok("report a.pbpf --view leaks");
        assert_has(&text, "The survivors of 1 line kept growing.");
        assert_eq!(text.contains("It took 114.8 MiB at its peak"), frees, "{text}");
    }
}

#[test]
fn a_loop_that_is_written_as_recursion_has_its_leak() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    let mut trace = Trace::begin(&mut recording, false, [400_000, 128 << 20, 0]);
    let mut stack = vec![MAIN];
    for _ in 0..500 {
        stack.push(function("next", "/app/loop.php", 3));
        trace.alloc(1000, &stack);
    }
    scratch.write("a.pbpf", recording.finish());
    assert_eq!(column(&data(&scratch, "leaks a.pbpf")["leaks"], "function"), json!(["next"]));
}

#[test]
fn a_longer_request_does_not_hide_a_worker_s_leak() {
    let mut recording = Recording::new();
    growing(recording.outside_requests(5, ""), 128 << 20, 500, true).end();
    end(growing(recording.request(7, "www", "/page"), 128 << 20, 1000, true));
    let scratch = Scratch::new();
    scratch.write("a.pbpf", recording.finish());
    assert_has(&scratch.ok("report a.pbpf --view leaks"), "this is the longest that leaks: pid 5");
}

#[test]
fn lifetimes_are_counted_in_allocations() {
    let found = data(&scratch(), "lifetimes worker.pbpf --ignore log");
    assert_eq!(column(&found["classes"], "max_size"), json!([64, 4096, 524_288]));
    assert_eq!(column(&found["classes"], "survivors"), json!([200, 10, 1]));
    // Churn outlives 3 to 52 allocations, and a queued block ten jobs.
    assert_eq!(found["classes"][0]["lifetime"]["p25"], 15);
    assert_near(&found["classes"][1]["lifetime"]["p5"], 530.0);
    assert_eq!(found["classes"][2]["lifetime"], Value::Null);
    assert_eq!(column(&found["entry_points"], "name"), json!(["_emalloc_N", "_efree", "_emalloc", "_emalloc_large"]));
    assert_eq!(column(&found["entry_points"], "calls"), json!([10_200, 10_190, 200, 1]));
}

#[test]
fn the_timeline_is_bounded_adds_up_and_keeps_the_peak() {
    let scratch = scratch();
    let found = data(&scratch, "timeline worker.pbpf");
    assert_eq!(found["functions"], json!(["warm", "enqueue", "audit<T>", "log", "render"]));
    let points = found["points"].as_array().unwrap();
    let number = |value: &Value| value.as_u64().unwrap();
    assert!((128..=256).contains(&points.len()));
    for point in points {
        let slices: u64 = point["slices"].as_array().unwrap().iter().map(number).sum();
        assert_eq!(slices + number(&point["others"]) + number(&point["rest"]), number(&point["in_use"]));
        assert_eq!(point["reserved"], 2 << 20);
    }
    let total = |metric| number(&data(&scratch, &format!("functions worker.pbpf --metric {metric}"))["total"]);
    assert_eq!(number(&points.last().unwrap()["in_use"]), total("live"));
    assert_eq!(points.iter().map(|point| number(&point["highest"])).max(), Some(total("peak")));
}

#[test]
fn empty_short_and_absurd_traces_have_every_view() {
    let scratch = Scratch::new();
    let mut empty = Recording::new();
    let mut absurd = Recording::new();
    Trace::begin(&mut empty, false, [0; 3]);
    for sample_bytes in [0, u64::MAX] {
        let mut trace = Trace::begin(&mut absurd, true, [u64::MAX, u64::MAX, sample_bytes]);
        for size in [0, 1, u64::MAX].repeat(100) {
            let block = [trace.alloc(size, &[MAIN]), trace.alloc(size, &[])][0];
            trace.free(block);
            trace.drift(i64::MIN);
            trace.reserved(size);
        }
        trace.end();
    }
    for file in [empty.finish(), job(3), absurd.finish()] {
        scratch.write("a.pbpf", file);
        for view in VIEWS {
            scratch.ok(&format!("report a.pbpf --view {view} -o a.txt -o a.svg -o a.html -o a.jeprof -o a.callgrind"));
            assert_eq!(data(&scratch, &format!("{view} a.pbpf"))["view"], view);
            assert!(!scratch.read("a.svg").contains("NaN") && !scratch.read("a.txt").contains("NaN"));
        }
    }
}

#[test]
fn browsers_show_the_charts_and_the_memory_tab() {
    let scratch = scratch();
    scratch.ok("report worker.pbpf -o worker.html");
    scratch.ok("report shop.pbpf -o shop.html");
    for view in VIEWS {
        scratch.ok(&format!("report worker.pbpf --view {view} -o {view}.svg"));
    }
    assert_has(&scratch.read("leaks.svg"), "audit&lt;T&gt; (/app/lib.php:2)");
    browse("memory.mjs", &scratch);
}
