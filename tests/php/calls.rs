//! `-e calls`, against the script's own counts.

use std::collections::BTreeMap;

use super::common::Mode;
use super::features::{Feature, needs};
use crate::calls::counts;
use crate::support::{Capture, Folded, Fpm, Php, Profile, assert_has};

#[track_caller]
fn assert_own_counts(profile: &Profile, printed: &str, runs: u64) {
    let own = Folded::parse(printed);
    let own: BTreeMap<_, _> = own.0.iter().map(|(stack, count)| (stack[0].clone(), runs * count)).collect();
    let mut counted = counts(&profile.json(""));
    assert!(own.len() >= 15 && !counted.contains_key("Magic::missing"), "{printed}{counted:#?}");
    counted.retain(|name, _| own.contains_key(name));
    assert_eq!(counted, own, "{}", profile.closing);
}

pub fn assert_calls_are_counted(php: &Php) {
    let profile = Profile::of("-e calls", php.script_words("calls/kinds.php"));
    assert_own_counts(&profile, &profile.run.stdout, 1);

    let script = php.script("calls/kinds.php").display().to_string();
    let count = |frames: &str| profile.folded.filter(|stack| stack.join(";") == frames).total();
    assert_eq!(count(&script), 1);
    assert_eq!(count("[shutdown];last"), 1);
    assert_eq!(count(&format!("{script};round_of_calls;fib;fib")), 400);
    assert_eq!(count(&format!("{script};round_of_calls;array_map;step")), 800);
    assert_eq!(count(&format!("{script};round_of_calls;chained;numbers")), 800);
    assert_eq!(count(&format!("{script};round_of_calls;chained;numbers;step")), 200 * 13);
    assert_eq!(count(&format!("{script};round_of_calls;fail;fail;fail;fail")), 200);
    if profile.run.stdout.contains("in_fiber") {
        assert_eq!(count(&format!("{script};round_of_calls;Fiber::start;in_fiber;step")), 200);
        assert_eq!(count(&format!("{script};round_of_calls;Fiber::resume;in_fiber;step")), 400);
    }
    assert!(profile.folded.stacks().all(|stack| stack.len() <= 1024));
}

#[test]
fn every_kind_of_call_is_counted_once_with_and_without_the_jit() {
    for (mode, php) in Mode::all(&needs(&[Feature::Dynamic])) {
        println!("{mode:?}");
        assert_calls_are_counted(&php);
    }
}

#[test]
fn picked_requests_are_counted_whole_and_no_others() {
    let fpm = Fpm::start(&needs(&[Feature::Fpm, Feature::Dynamic, Feature::Nts]).opcache(true), "pm.max_requests = 3");
    let capture = Capture::start(&format!("-e calls --url kinds --requests 3 -p {}", fpm.pid()));
    let mut printed = String::new();
    capture.process.wait_until("three requests to be picked", || {
        fpm.get("calls/items.php?n=1");
        printed = fpm.get("calls/kinds.php");
        capture.process.status().is_some()
    });
    let profile = capture.wait();
    assert_own_counts(&profile, &printed, 3);
    assert_has(&profile.closing, "in 3 whole requests");
    assert!(profile.folded.with("item").is_empty());
}
