//! A request's length is what its client waited for, and is checked against a clock outside phpbpf.

use std::collections::HashSet;
use std::fs::File;
use std::time::Instant;

use crate::record::assert_time;
use crate::requests::{route, stop_after};
use crate::support::*;

/// Each request's work after the response lasts until the test lets go of a lock.
#[track_caller]
pub fn assert_work_after_the_response_is_apart(php: &Php, events: &str) {
    const REQUESTS: usize = 3;
    let fpm = Fpm::start(php, "pm.max_children = 1");
    let files = Scratch::default();
    let capture = Capture::start(&format!("-e {events} -F 999 -p {}", fpm.pid()));
    let mut waited = Vec::new();
    for _ in 0..REQUESTS {
        let lock = File::open(files.write("lock", "")).unwrap();
        lock.lock().unwrap();
        let start = Instant::now();
        fpm.request(0, &php.script("finish_early.php"), &format!("/signup?lock={}", files.path("lock").display()));
        waited.push(start.elapsed().as_micros() as u64);
        drop(lock);
        // The one worker takes this only once it has finished.
        fpm.request(0, &php.script("front.php"), "/other");
    }
    let profile = stop_after(capture, 2 * REQUESTS);

    let report = profile.json("--view requests");
    let row = route(&report, "/signup");
    let longest = waited.into_iter().max().unwrap();
    let after = &row["after_response"];
    assert_eq!((&row["count"], &after["count"]), (&REQUESTS.into(), &REQUESTS.into()), "{report:#}");
    assert!((20_000..=longest * 102 / 100).contains(&row["p50"].as_u64().unwrap()), "{longest}: {row:#}");
    assert!(after["p50"].as_u64().unwrap() >= 297_000, "{row:#}");
    assert_has(&after["hottest_path"].to_string(), "send_mail");
    assert_has(&row["hottest_path"].to_string(), "render");
    assert_time(profile.folded.with("send_mail").ending("[wait: sleep]").total(), 0.3 * REQUESTS as f64, 999);
    assert!(route(&report, "/other")["after_response"].is_null(), "{report:#}");
    assert!(profile.report(&format!("--slower-than {}us --url signup", longest + 1000)).is_empty());
}

/// The two events take half of the debug registers.
#[test]
fn a_request_ends_with_its_response_beside_other_events() {
    assert_work_after_the_response_is_apart(&Php::under_test(), "wall,exception,gc");
}

#[test]
fn the_text_report_has_a_table_for_work_after_the_response() {
    let php = Php::under_test();
    let fpm = Fpm::start(&php, "");
    let capture = Capture::start(&format!("-e wall -p {}", fpm.pid()));
    fpm.request(0, &php.script("finish_early.php"), "/signup?lock=/dev/null");
    let profile = stop_after(capture, 1);
    let text = run(phpbpf("report out.pbpf --view requests").current_dir(profile.files.dir())).ok();
    assert_has(&text, "After the response, with costs a request");
    assert_has(&text, "GET /signup (after the response): ");
}

#[track_caller]
fn start_without_counting(php: &Php, fpm: &Fpm, flags: &str) -> Capture {
    let capture = Capture::start(&format!("-p {} {flags}", fpm.pid()));
    capture.process.wait_until("counting to stop", || {
        for _ in 0..100 {
            fpm.request(0, &php.script("front.php"), "/health");
        }
        capture.process.stderr().contains("--count-requests")
    });
    capture
}

/// Several fit between two of the kernel's ticks, and without opcache PHP notes the time of none.
#[test]
fn uncounted_requests_are_told_apart_in_a_worker_that_never_sleeps() {
    let php = Php::under_test().opcache(false);
    let fpm = Fpm::start(&php, "pm.max_children = 1");
    let capture = start_without_counting(&php, &fpm, "-F 1999");
    back_to_back(&fpm.socket(), &php.script("front.php"), "/search?profile=0.0015", 200);

    let profile = capture.stop();
    let text = run(phpbpf("report out.pbpf --url ^/search --format phpspy").current_dir(profile.files.dir())).ok();
    let samples = text.split("\n\n").filter(|sample| sample.contains(" profile "));
    let starts: HashSet<_> = samples.flat_map(str::lines).filter(|line| line.starts_with("# ts = ")).collect();
    assert!((170..=200).contains(&starts.len()), "{} starts", starts.len());
}

#[test]
fn slow_requests_and_no_others_are_found_where_none_is_counted() {
    for opcache in [false, true] {
        let php = Php::under_test().opcache(opcache);
        let fpm = Fpm::start(&php, "pm.max_children = 1");
        let timed = |script, uri: &str| {
            let start = Instant::now();
            fpm.request(0, &php.script(script), uri);
            start.elapsed().as_micros() as u64
        };
        let capture = start_without_counting(&php, &fpm, "");
        let quick = (0..30).map(|_| timed("front.php", "/search?profile=0.02")).max().unwrap();
        let responded = timed("finish_early.php", "/signup?lock=/dev/null&cpu=0.3");
        let limit = quick.max(responded) + 2000;
        for _ in 0..5 {
            timed("front.php", &format!("/checkout?checkout={}", (limit + 50_000) as f64 / 1e6));
        }
        let profile = capture.stop();

        let slow = profile.report(&format!("--slower-than {limit}us "));
        assert!(slow.with("profile").is_empty() && slow.with("send_mail").is_empty(), "opcache {opcache}:\n{slow}");
        let all = profile.folded.with("checkout").total();
        assert!(all > 0 && slow.with("checkout").total() * 10 >= all * 9, "opcache {opcache}: {all}\n{slow}");
        assert!(profile.folded.with("send_mail").total() > 200_000, "{}", profile.folded);
    }
}

/// Workers that share a CPU are often preempted just as a request ends, and are then idle for a long time.
#[test]
fn no_request_is_listed_that_no_client_made() {
    const CLIENTS: usize = 4;
    const EACH: usize = 150;
    let php = Php::under_test().opcache(true);
    let fpm = Fpm::start(&php, "pm.max_children = 8");
    let capture = Capture::start(&format!("-e wall -F 999 -p {}", fpm.pid()));
    let timed = |_| {
        let start = Instant::now();
        fpm.request(0, &php.script("front.php"), "/page?profile=0.001&stall=200");
        start.elapsed().as_micros() as u64
    };
    let waited: Vec<u64> = std::thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(|| (0..EACH).map(timed).collect::<Vec<_>>()));
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    let profile = stop_after(capture, CLIENTS * EACH);

    let report = profile.json("--view requests");
    assert_eq!(report["not_seen_whole"].as_array().unwrap().len(), 0, "{report:#}");
    assert_eq!(route(&report, "/page")["count"], CLIENTS * EACH);
    let sampled = profile.report("--url ^/page").total();
    let in_all = waited.iter().sum::<u64>();
    assert!(sampled <= in_all + in_all / 10, "{sampled} µs were sampled, and the clients waited for {in_all}");
}
