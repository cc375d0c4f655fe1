//! `phpbpf diff` on live recordings.

use serde_json::Value;

use crate::support::{Capture, Php, Process, Profile, phpbpf, run};

/// The script measures its work in CPU time, so that the machine's speed is no part of the comparison.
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
    let mut diff = phpbpf("diff --per run --fail-above 10% --format json");
    let diff = run(diff.args([before, after].map(|profile| profile.files.path("out.pbpf")))).exited(status);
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
