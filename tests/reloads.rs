//! php-fpm's master execs at each reload, and the debug registers that phpbpf took in it must come back.

use crate::requests::{route, stop_after, wait_for_hooks_after};
use crate::snapshot::{limited, watching};
use crate::support::*;

/// More than a thread has debug registers.
const RELOADS: u64 = 5;

#[track_caller]
pub fn assert_events_outlast_reloads(php: &Php) {
    let fpm = Fpm::start(php, "");
    // A master that has just been reloaded is in no pool.
    let capture = Capture::start(&format!("-v -e cpu,exception,gc --count-requests --pool {}", fpm.pool(0)));
    let mut exceptions = 0;
    let mut runs = 0;
    for _ in 0..RELOADS {
        wait_for_hooks_after(&capture, || fpm.reload());
        exceptions += Folded::parse(&fpm.get("throws.php")).total();
        runs += Folded::parse(&fpm.get("cycles.php")).total();
    }
    let profile = stop_after(capture, 2 * RELOADS as usize);
    assert_eq!(profile.report("--metric exceptions").total(), exceptions, "{}", profile.run.stderr);
    assert_has(&profile.closing, &format!("{runs} collector runs"));
    assert_eq!(route(&profile.json("--view requests"), "/throws.php")["count"], RELOADS);
}

#[test]
fn every_event_is_counted_through_reloads() {
    assert_events_outlast_reloads(&Php::under_test());
}

#[test]
fn a_watch_can_start_on_a_pool_that_was_reloaded_under_a_capture() {
    let fpm = Fpm::start(&limited(&Php::under_test()), "");
    let files = Scratch::default();
    let capture = Capture::start(&format!("-v --count-requests -p {}", fpm.pid()));
    for _ in 0..RELOADS {
        wait_for_hooks_after(&capture, || fpm.reload());
    }
    let watch = watching(&files, &format!("--on-limit --no-snapshot -p {}", fpm.pid()));
    assert_has(&fpm.get_failure("snapshot/hoard.php?limit"), "exhausted");
    assert_has(&watch.wait().ok(), "last_straw");

    let watch = watching(&files, &format!("--above 8M --no-snapshot -p {}", fpm.pid()));
    wait_until("a catch", || {
        fpm.get("snapshot/hoard.php?fill");
        watch.status().is_some()
    });
    assert_has(&watch.wait().ok(), "passed 8.0 MiB");
}

#[test]
fn a_watch_outlasts_reloads() {
    let fpm = Fpm::start(&limited(&Php::under_test()), "");
    let files = Scratch::default();
    let watch = watching(&files, &format!("--on-limit --no-snapshot -p {}", fpm.pid()));
    (0..RELOADS).for_each(|_| fpm.reload());
    assert_has(&fpm.get_failure("snapshot/hoard.php?limit"), "exhausted");
    assert_has(&watch.wait().ok(), "last_straw");
}

#[test]
fn a_pool_that_starts_during_the_capture_is_hooked_before_it_is_sampled() {
    let name = format!("late-{}", std::process::id());
    let capture = Capture::start(&format!("-v -e exception --pool {name}"));
    let files = Scratch::default();
    let pool = format!("[{name}]\nlisten = {}\npm = static\npm.max_children = 2", files.path("socket").display());
    let php = Php::under_test();
    let fpm = Fpm::start(&php, &pool);
    capture.process.wait_for_output(&format!("process {} and its workers have hooks", fpm.pid()));
    let thrown = Folded::parse(&fastcgi(&files.path("socket"), &php.script("throws.php"), "/")).total();
    assert_eq!(stop_after(capture, 1).folded.total(), thrown);
}

#[test]
fn events_that_are_missed_while_phpbpf_is_stopped_through_a_reload_are_a_loss() {
    let fpm = Fpm::start(&Php::under_test(), "pm.max_children = 1");
    let capture = Capture::start(&format!("-v -e exception --pool {}", fpm.pool(0)));
    let thrown = Folded::parse(&fpm.get("throws.php")).total();
    wait_for_hooks_after(&capture, || {
        capture.process.signal(Signal::STOP);
        fpm.reload();
        fpm.get("throws.php");
        capture.process.signal(Signal::CONT);
    });
    let profile = capture.stop();
    assert_eq!(profile.folded.total(), thrown);
    assert_has(&profile.closing, "1 process not always watched for the events that were asked for");
}
