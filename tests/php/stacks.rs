//! The sampled stack is the one that `debug_backtrace()` gives, with each caller's line.

use std::collections::BTreeSet;
use std::fs;

use super::common::{Mode, past_the_gate, shell};
use crate::support::Php;

/// Each script in `stacks/`, the first version that can run it, and how many different stacks it probes.
const CASES: &[(&str, u32, usize)] = &[
    ("anonymous_classes", 70000, 3),
    ("arrow_function", 70400, 1),
    ("autoload", 70000, 1),
    ("bytes_in_names", 70000, 3),
    ("callbacks", 70000, 3),
    ("closure_call", 70000, 2),
    ("closures", 70000, 2),
    ("deep", 70000, 1),
    ("dummy_frames", 70000, 3),
    ("enum", 80100, 1),
    ("eval", 70000, 2),
    ("fibers", 80100, 2),
    ("first_class_callable", 80100, 3),
    ("frameless", 70000, 3),
    ("from_callable", 70100, 2),
    ("generator", 70000, 3),
    ("include", 70000, 2),
    ("late_destructor", 70000, 1),
    ("long_names", 70000, 3),
    ("magic", 70000, 5),
    ("plain", 70000, 1),
    ("property_hooks", 80400, 2),
    ("same_method", 70000, 2),
    ("shutdown_function", 70000, 1),
    // Before 8.0 an alias keeps the method's own name, and only debug_backtrace() looks the alias up.
    ("trait_alias", 80000, 2),
    ("traits", 70000, 2),
    ("unwinding", 70000, 1),
    ("yield_from", 70000, 2),
    ("yield_from_nested", 70000, 1),
];

#[test]
fn every_odd_stack_equals_the_backtrace_in_every_mode() {
    let php = Php::under_test();
    let scripts = fs::read_dir(php.script("stacks")).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file());
    assert_eq!(scripts.count(), CASES.len(), "each script needs a row in CASES");

    let version = php.version();
    let cases: Vec<_> = CASES.iter().filter(|&&(_, since, _)| version >= since).map(|&(name, ..)| name).collect();
    for (mode, php) in Mode::all(&php) {
        assert_equal_backtraces(&php, &cases, 20, &format!("{mode:?}"));
    }
}

/// Each probe lasts `milliseconds` of CPU time.
pub fn assert_equal_backtraces(php: &Php, cases: &[&str], milliseconds: u32, what: &str) {
    let scripts = ["builds/gate".to_owned()].into_iter().chain(cases.iter().map(|case| format!("stacks/{case}")));
    let runs: String = scripts.map(|name| format!("\"$@\" '{}.php'\n", php.script(&name).display())).collect();
    let profile = past_the_gate("", shell(&format!("export PROBE_MS={milliseconds}\n{runs}"), php.words("php")));

    let expected: BTreeSet<_> =
        profile.run.stdout.lines().filter_map(|line| line.strip_prefix("stack ")).map(str::to_owned).collect();
    let probes: usize = CASES.iter().filter(|(name, ..)| cases.contains(name)).map(|&(.., probes)| probes).sum();
    assert_eq!(expected.len(), probes, "{what}: {}", profile.run.stdout);

    let lines = profile.report("--lines");
    let callers =
        |stack: &[String]| Some(stack[..stack.iter().position(|frame| frame.starts_with("probe ("))?].join(";"));
    // A page that the kernel is moving can't be read. Such a stack says so, and must be rare.
    let cut = lines.with("[incomplete]");
    assert!(cut.total() * 100 <= lines.total(), "{what}: {}\n{cut}", profile.closing);
    let sampled: BTreeSet<_> = lines.stacks().filter(|stack| stack[0] != "[incomplete]").filter_map(callers).collect();
    let missing: Vec<_> = expected.difference(&sampled).collect();
    let wrong: Vec<_> = sampled.difference(&expected).collect();
    assert!(missing.is_empty() && wrong.is_empty(), "{what}: never sampled: {missing:#?}\nwrong: {wrong:#?}");
}
