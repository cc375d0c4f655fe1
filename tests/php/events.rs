//! `-e exception` and `-e gc`, against the script's own counts.

use std::collections::BTreeMap;

use super::common::Mode;
use super::features::{Feature, needs};
use crate::support::{Capture, Folded, Fpm, Php, Profile, assert_has, phpbpf, run};

/// Breakpoints are placed by symbol. Under ZTS the collector can't be watched, and a script's first exceptions come
/// before its globals are found.
pub const ALL_EVENTS: [Feature; 2] = [Feature::Dynamic, Feature::Nts];

fn counts(folded: &Folded) -> BTreeMap<String, u64> {
    folded.0.iter().map(|(stack, count)| (stack.join(";"), *count)).collect()
}

pub fn assert_exceptions_are_counted(php: &Php) {
    // Through a shell, since a wrapper's PHP must be caught from its start too.
    let wrapper = ["sh", "-c", "\"$@\"; true", "sh"].map(Into::into);
    let profile = Profile::of("-e exception", wrapper.into_iter().chain(php.script_words("throws.php")));
    assert_eq!(counts(&profile.folded), counts(&Folded::parse(&profile.run.stdout)));
    assert_has(&profile.closing, "65 exceptions");
    assert_eq!(
        profile.report("--lines").filter(|stack| stack.iter().any(|at| at.ends_with("throws.php:6)"))).total(),
        35
    );
}

pub fn assert_collections_are_counted(php: &Php) {
    let profile = Profile::of("-e gc", php.script_words("cycles.php"));
    let report = run(phpbpf("report out.pbpf --format json").current_dir(profile.files.dir())).ok();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let own = Folded::parse(&profile.run.stdout);
    assert_eq!(own.0.len(), 2);
    for (function, runs) in counts(&own) {
        let row = report["functions"].as_array().unwrap().iter().find(|row| row["name"] == *function);
        assert_eq!(row.unwrap_or_else(|| panic!("no {function} in {report}"))["total_runs"], runs, "{function}");
        assert!(runs > 0 && profile.folded.with(&function).total() > 0);
    }
}

#[test]
fn exceptions_are_counted_by_class_and_site() {
    for (_, php) in Mode::interpreted(&needs(&ALL_EVENTS)) {
        assert_exceptions_are_counted(&php);
    }
}

#[test]
fn collector_runs_are_counted_by_stack() {
    assert_collections_are_counted(&needs(&ALL_EVENTS));
}

#[test]
fn a_pool_s_events_are_counted_in_every_request() {
    let fpm = Fpm::start(&needs(&[Feature::Fpm, Feature::Dynamic, Feature::Nts]), "pm.max_requests = 2");
    let capture = Capture::start(&format!("-e cpu,exception,gc --pid {}", fpm.pid()));
    let mut runs = 0;
    for _ in 0..5 {
        fpm.get("throws.php");
        runs += Folded::parse(&fpm.get("cycles.php")).total();
    }
    let profile = capture.stop();
    assert_eq!(profile.report("--metric exceptions").total(), 5 * 65);
    assert_has(&profile.closing, &format!("{runs} collector runs"));
}
