//! `phpbpf diff` on live recordings.

use std::process::Command;

use serde_json::Value;

use crate::requests::stop_after;
use crate::support::{Capture, Fpm, Php, Process, Profile, assert_has, phpbpf, run};

/// The scripts measure their work in CPU time, so that the machine's speed is no part of the comparison. Reading that
/// clock is the one cost that they can't fix: it can double from one run to the next, so it is left out.
fn diff(before: &Profile, after: &Profile) -> Command {
    let mut diff = phpbpf("diff --fail-above 10% --ignore ^cpu_seconds$");
    diff.args([before, after].map(|profile| profile.files.path("out.pbpf")));
    diff
}

fn record(percent: u32) -> Profile {
    let mut process = Process::spawn(&mut Php::under_test().command(&format!("checkout.php {percent}")));
    process.wait_for_output("ready");
    let capture = Capture::start(&format!("-F 1999 --pid {}", process.pid()));
    process.send("go\n");
    capture.wait()
}

/// The names of the functions whose total changed significantly, and by how many percent.
#[track_caller]
fn changes(before: &Profile, after: &Profile, status: i32) -> Vec<(String, f64)> {
    let diff = run(diff(before, after).args(["--per", "run", "--format", "json"])).exited(status);
    let diff: Value = serde_json::from_str(&diff.stdout).unwrap();
    let changed = diff["functions"].as_array().unwrap().iter().filter(|row| row["total"]["significant"] == true);
    changed.map(|row| (row["name"].as_str().unwrap().to_owned(), row["total"]["percent"].as_f64().unwrap())).collect()
}

#[test]
fn a_planted_regression_is_found_and_unchanged_code_passes() {
    let [before, same, slower] = [100, 100, 120].map(record);
    assert_eq!(changes(&before, &same, 0), []);

    let found = changes(&before, &slower, 3);
    let rise = |function| found.iter().find(|(name, _)| name == function).map(|&(_, percent)| percent);
    assert!(rise("price").is_some_and(|percent| (10.0..35.0).contains(&percent)), "{found:?}");
    assert_eq!(rise("render"), None);
}

/// Each route is a path, a number of requests, and the CPU time of one in seconds.
fn record_pool(fpm: &Fpm, routes: [(&str, usize, f64); 3]) -> Profile {
    let script = Php::under_test().script("front.php");
    let capture = Capture::start(&format!("-F 999 --count-requests --pid {}", fpm.pid()));
    for (path, requests, seconds) in routes {
        for _ in 0..requests {
            fpm.request(0, &script, &format!("{path}?profile={seconds}"));
        }
    }
    stop_after(capture, routes.iter().map(|&(_, requests, _)| requests).sum())
}

#[test]
fn a_pool_fails_for_one_slower_route_and_not_for_another_mix() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let before = record_pool(&fpm, [("/light", 60, 0.01), ("/heavy", 20, 0.08), ("/login", 20, 0.008)]);
    let remixed = record_pool(&fpm, [("/light", 15, 0.01), ("/heavy", 40, 0.08), ("/login", 20, 0.008)]);
    assert_has(&run(&mut diff(&before, &remixed)).ok(), "Costs are at one mix of routes");

    // The whole rises by 7%, and so does every function.
    let slower = record_pool(&fpm, [("/light", 60, 0.01), ("/heavy", 20, 0.08), ("/login", 20, 0.016)]);
    assert_has(&run(&mut diff(&before, &slower)).exited(3).stderr, "A regression of over 10% in GET /login");
}
