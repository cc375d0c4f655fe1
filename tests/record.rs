//! What `record` measures.

use crate::support::{Php, Profile, assert_has};

#[track_caller]
pub fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|word| word.parse().unwrap_or_else(|_| panic!("not numbers: {text}"))).collect()
}

/// Each of `parts` has the share of their sum that PHP measured for it.
#[track_caller]
pub fn assert_shares(profile: &Profile, parts: &[&str], seconds: &[f64]) {
    let whole = profile.folded.filter(|stack| stack.iter().any(|name| parts.contains(&name.as_str())));
    for (index, part) in parts.iter().enumerate() {
        profile.assert_share(&whole.with(part), &whole, seconds[index] / seconds[..parts.len()].iter().sum::<f64>());
    }
}

/// `printed` is the output of split.php.
#[track_caller]
pub fn assert_split(profile: &Profile, printed: &str) {
    assert_shares(profile, &["half", "third", "fifth"], &numbers(printed));
}

/// `micros`, sampled at `rate`, is `seconds` within five standard deviations of a count of random arrivals.
#[track_caller]
pub fn assert_time(micros: u64, seconds: f64, rate: u32) {
    let sampled = micros as f64 / 1e6;
    let error = 5.0 * (seconds / f64::from(rate)).sqrt();
    assert!((sampled - seconds).abs() <= error, "sampled {sampled:.3}s, and PHP measured {seconds:.3}s ± {error:.3}");
}

#[test]
fn a_split_of_cpu_is_reported_within_sampling_error() {
    let profile = Profile::of("-F 1999", Php::under_test().script_words("split.php 1"));
    assert_split(&profile, &profile.run.stdout);
}

#[test]
fn internal_functions_are_leaves() {
    let php = Php::under_test();
    let profile = Profile::of("-F 1999", php.script_words("split.php 0.5"));
    let fifth = profile.folded.with("fifth");
    let md5 = profile.folded.with("md5");
    let expected = [php.script("split.php").to_str().unwrap(), "fifth", "md5"].map(str::to_owned);
    assert_eq!(md5.stacks().collect::<Vec<_>>(), [expected]);
    assert!(md5.total() * 10 >= fifth.total() * 8, "{fifth}");
}

#[test]
fn time_adds_up_to_the_cpu_time_of_the_process() {
    for (flags, rate) in [("", 99), ("--rate 1999", 1999)] {
        let profile = Profile::of(flags, Php::under_test().script_words("split.php 1"));
        assert_has(&profile.run.stderr, &format!("at {rate} Hz"));
        assert_time(profile.folded.total(), numbers(&profile.run.stdout)[3], rate);
    }
}

#[test]
fn no_pair_of_caller_and_callee_is_impossible() {
    let php = Php::under_test();
    let script = php.script("tiny_calls.php").display().to_string();
    let chains = ["calls a a1 a2 abs", "calls b b1 b2 intdiv", "calls c array_map c1", "cpu_seconds getrusage"];
    let chains = chains.map(|chain| [&*script].into_iter().chain(chain.split(' ')).collect::<Vec<_>>());
    for opcache in [false, true] {
        // The optimizer would inline some of the calls.
        let php = php.clone().opcache(opcache).set("opcache.optimization_level=0");
        let profile = Profile::of("-F 4999", php.script_words("tiny_calls.php 1.5"));
        assert!(numbers(&profile.run.stdout)[0] > 2e6, "{}", profile.run.stdout);

        let running = profile.folded.filter(|stack| stack.iter().any(|name| chains.concat()[1..].contains(&&**name)));
        let running = running.filter(|stack| !stack.last().unwrap().ends_with("burn.php"));
        let impossible = running.filter(|stack| !chains.iter().any(|chain| chain.iter().take(stack.len()).eq(stack)));
        assert!(impossible.is_empty(), "{}\n{impossible}", profile.closing);
        assert!(profile.count(&running) > 5000, "{}", profile.closing);
        for leaf in ["a2", "abs", "b2", "intdiv", "c1"] {
            assert!(!running.ending(leaf).is_empty(), "no {leaf} in\n{running}");
        }
        assert!(profile.folded.with("[incomplete]").is_empty(), "{}", profile.closing);
    }
}

#[test]
fn equal_work_gets_equal_shares_at_any_depth() {
    let profile = Profile::of("-F 999", Php::under_test().script_words("depths.php 0.5"));
    assert_shares(&profile, &["shallow", "middle", "deep"], &numbers(&profile.run.stdout));
    for (leaf, depth) in [("shallow", 5), ("middle", 200)] {
        for stack in profile.folded.with(leaf).stacks() {
            assert!(stack[0].ends_with("depths.php"), "{stack:?}");
            assert_eq!(stack.iter().filter(|name| *name == "descend").count(), depth);
        }
    }
    for stack in profile.folded.with("deep").stacks() {
        assert!(stack[0].ends_with("depths.php"), "{stack:?}");
        assert_eq!(stack.iter().position(|name| name == "[truncated]"), Some(1024 / 16 - 1));
        assert_eq!(stack.len(), 1024);
    }
    assert_has(&profile.closing, "stacks truncated");
}

#[test]
fn depth_keeps_the_innermost_frames() {
    let profile = Profile::of("-F 999 --depth 3", Php::under_test().script_words("depths.php 0.05"));
    let leaves = profile.folded.ending("middle;burn");
    assert_eq!(leaves.stacks().collect::<Vec<_>>(), [["[truncated]", "descend", "middle", "burn"]]);
}

#[test]
fn a_loop_in_step_with_the_clock_gets_its_true_shares() {
    // Waits for a CPU are in PHP's measure too.
    let profile = Profile::of("-e wall -F 500", Php::under_test().script_words("paced.php 2000"));
    assert_shares(&profile, &["first", "rest"], &numbers(&profile.run.stdout));
}
