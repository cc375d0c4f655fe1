//! Which requests of a pool are traced, and that the others have no probes.

use super::common::*;
use crate::support::{Capture, Database, Fpm, Php, Scratch, Signal, assert_has, run, wait_until};

pub fn pool(php: &Php, workers: u32) -> Fpm {
    let fpm = Fpm::start(php, &format!("pm.max_children = {workers}"));
    wait_until("the workers", || fpm.workers().len() == workers as usize);
    fpm
}

#[derive(Debug)]
pub struct Reply {
    pub pid: u32,
    pub probed: bool,
    pub usage: u64,
}

#[track_caller]
pub fn get(fpm: &Fpm, uri: &str) -> Reply {
    get_from(fpm, 0, uri)
}

#[track_caller]
fn get_from(fpm: &Fpm, pool: usize, uri: &str) -> Reply {
    let body = fpm.request(pool, &Php::under_test().script("alloc/front.php"), uri);
    let pid = body.split(' ').next().unwrap().parse().unwrap_or_else(|_| panic!("{body}"));
    Reply { pid, probed: body.contains("probed"), usage: last_number(&body) }
}

#[test]
fn live_bytes_are_exact_across_requests() {
    let fpm = pool(&Php::under_test().opcache(true), 1);
    // The first request compiles the script, so it holds more.
    get(&fpm, "/cart");
    let capture = Capture::start(&format!("-e alloc -p {}", fpm.pid()));
    let replies = [(); 4].map(|()| get(&fpm, "/cart"));
    assert!(!has_probes(fpm.pid()), "the master");
    let profile = capture.stop();
    assert_has(&profile.closing, "in 4 requests from 1 process");
    assert!(replies.iter().all(|reply| reply.probed && reply.usage == replies[0].usage), "{replies:?}");
    assert_exact(&profile, "front.php", replies[0].usage);
}

#[test]
fn the_next_request_for_a_url_is_traced_from_its_first_allocation() {
    let fpm = pool(&Php::under_test(), 2);
    let capture = Capture::start(&format!("-e alloc --url ^/cart --requests 1 --pool {}", fpm.pool(0)));
    for uri in ["/", "/home?next=/cart", "/my/cart", "/"] {
        assert!(!get(&fpm, uri).probed, "{uri}");
    }
    let traced = get(&fpm, "/cart/7?secret=1");
    assert!(traced.probed && !get(&fpm, "/").probed);
    let profile = capture.wait();
    assert_has(&profile.closing, "in 1 request from 1 process");
    assert_exact(&profile, "front.php", traced.usage);

    let by_url = profile.report("--metric allocated --group-by url");
    assert!(by_url.stacks().all(|stack| stack[0].contains("/cart/") && !stack[0].contains("secret")), "{by_url}");
    assert!(!by_url.with("[startup]").is_empty() && !by_url.with("cart").is_empty(), "{by_url}");
    assert!(fpm.workers().into_iter().chain([fpm.pid()]).all(|pid| !has_probes(pid) && !is_ptraced(pid)));
}

#[track_caller]
fn assert_one_in_four(probed: &[u32], count: u32) {
    let gaps: Vec<_> = probed.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(probed[0] == 0 && probed[probed.len() - 1] + 6 >= count, "{probed:?}");
    assert!(gaps.iter().all(|gap| (2..=6).contains(gap)), "{probed:?}");
    assert!((count as usize / 5..=count as usize / 3).contains(&probed.len()), "{probed:?}");
    assert!(probed.iter().any(|number| number % 2 == 1), "of two URLs in turn, one would be missed: {probed:?}");
}

#[test]
fn one_request_in_n_has_probes_and_not_at_a_fixed_step() {
    let fpm = pool(&Php::under_test(), 1);
    let capture = Capture::start(&format!("-e alloc --one-in 4 -p {}", fpm.pid()));
    let is_probed = |_: &u32| {
        let reply = get(&fpm, "/");
        wait_until("the probes to go", || !has_probes(reply.pid));
        reply.probed
    };
    let probed: Vec<_> = (0..120).filter(is_probed).collect();
    assert_one_in_four(&probed, 120);
    let profile = capture.stop();
    assert_whole(&profile);
    assert_has(&profile.closing, &format!("in {} requests", probed.len()));
    assert!(!profile.run.stderr.contains("fewer than"), "{}", profile.run.stderr);
}

#[test]
fn a_pools_new_workers_are_counted_from_their_first_request_and_another_pools_are_let_go() {
    let fpm = Fpm::with_pools(&Php::under_test(), &["pm.max_children = 1\npm.max_requests = 2"; 2]);
    wait_until("the workers", || fpm.workers().len() == 2);
    let capture = Capture::start(&format!("-e alloc --one-in 4 --pool {}", fpm.pool(0)));
    let is_probed = |number: &u32| {
        let other = get_from(&fpm, 1, "/");
        let reply = get(&fpm, "/");
        if number.is_multiple_of(2) {
            assert!(!other.probed && !is_ptraced(other.pid), "{other:?}");
            wait_until("the probes to go", || !has_probes(reply.pid));
        } else {
            wait_until("the worker to end", || !std::fs::exists(format!("/proc/{}", reply.pid)).unwrap());
        }
        reply.probed
    };
    assert_one_in_four(&Vec::from_iter((0..120).filter(is_probed)), 120);
    assert_whole(&capture.stop());
}

#[test]
fn requests_that_begin_during_a_trace_are_not_passed_over_in_silence() {
    let fpm = pool(&Php::under_test(), 2);
    let files = Scratch::default();
    let waits = files.write("waits.php", "<?php while (!file_exists(__DIR__ . '/go')) usleep(10000);");
    let capture = Capture::start(&format!("-e alloc --one-in 2 -p {}", fpm.pid()));
    std::thread::scope(|scope| {
        scope.spawn(|| fpm.request(0, &waits, "/"));
        wait_until("the first request to be traced", || fpm.workers().into_iter().any(has_probes));
        let probed = (0..20).filter(|_| get(&fpm, "/").probed).count();
        files.write("go", "");
        assert_eq!(probed, 0);
    });
    assert_has(&capture.stop().run.stderr, "1 of 21 requests were traced, which is fewer than one in 2");
}

#[test]
fn a_request_that_is_not_picked_is_never_stopped() {
    let fpm = pool(&Php::under_test(), 1);
    let worker = fpm.workers()[0];
    let capture = Capture::start(&format!("-e alloc --one-in 1000 -p {}", fpm.pid()));
    assert!(get(&fpm, "/").probed);
    wait_until("the probes to go", || !has_probes(worker));
    // A request that stopped now would wait until the tracer gave up on phpbpf, and let the worker go.
    capture.process.signal(Signal::STOP);
    wait_until("phpbpf to stop", || state(capture.process.pid()) == 'T');
    assert!((0..20).all(|_| !get(&fpm, "/").probed));
    assert!(is_ptraced(worker));
    capture.process.signal(Signal::CONT);
    let profile = capture.stop();
    assert_whole(&profile);
    assert_has(&profile.closing, "in 1 request");
}

#[test]
fn requests_in_a_row_are_traced_on_workers_that_are_replaced() {
    let fpm = Fpm::start(&Php::under_test(), "pm.max_children = 1\npm.max_requests = 2");
    let capture = Capture::start(&format!("-e alloc --requests 5 -p {}", fpm.pid()));
    let replies = [(); 7].map(|()| get(&fpm, "/"));
    assert_eq!(replies.each_ref().map(|reply| reply.probed), [true, true, true, true, true, false, false]);
    let profile = capture.wait();
    assert_whole(&profile);
    assert_has(&profile.closing, "in 5 requests from 3 processes");
}

#[test]
fn no_more_workers_are_traced_than_max_processes() {
    for (flags, expected) in [("", 1), ("--max-processes 2", 2)] {
        let fpm = pool(&Php::under_test(), 3);
        let capture = Capture::start(&format!("-e alloc {flags} -p {}", fpm.pid()));
        let mut probed = std::collections::BTreeMap::new();
        wait_until("each worker to serve", || {
            let reply = get(&fpm, "/");
            probed.insert(reply.pid, reply.probed);
            probed.len() == 3
        });
        assert_eq!(probed.values().filter(|&&probed| probed).count(), expected, "{probed:?}");
        let profile = capture.stop();
        assert_whole(&profile);
        assert_has(&profile.closing, &format!("from {expected} process"));
        assert_has(&profile.run.stderr, "see --max-processes");
    }
}

#[test]
fn a_healthy_wordpress_page_has_no_leak_and_no_forecast() {
    let database = Database::start();
    let socket = database.socket();
    let php = Database::php().extension("ctype").set("include_path=/usr/share/php").opcache(true);
    run(&mut php.command(&format!("heap/wordpress.php {} install", socket.display()))).ok();
    let fpm = pool(&php, 1);
    let page = format!("/?socket={}", socket.display());
    let show = || assert_has(&fpm.request(0, &php.script("heap/wordpress.php"), &page), "Hello world!");
    // The first request fills opcache and the site's own caches.
    show();
    let capture = Capture::start(&format!("-e alloc --requests 1 -p {}", fpm.pid()));
    show();
    let found = json(&capture.wait(), "--view leaks");
    assert!(found["judged"] == true && found["trace"]["ended"] == true, "{found:#}");
    assert!(found["leaks"] == serde_json::json!([]) && found["allocations_left"].is_null(), "{found:#}");
}

#[test]
fn a_request_that_grew_to_its_limit_names_the_line_and_has_no_forecast() {
    let fpm = pool(&Php::under_test().set("memory_limit=8M"), 1);
    let capture = Capture::start(&format!("-e alloc --requests 1 -p {}", fpm.pid()));
    fpm.get_failure("alloc/export.php");
    let found = json(&capture.wait(), "--view leaks");
    assert_eq!(format!("export.php:{}", found["leaks"][0]["line"]), mark("export.php", "leak"), "{found:#}");
    assert!(found["trace"]["ended"] == true && found["allocations_left"].is_null(), "{found:#}");
}
