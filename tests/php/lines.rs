//! Time inside a function goes to the line, opcode and frameless call that took it.

use std::collections::BTreeSet;

use super::common::{Mode, at_marker, inside, past_the_gate};
use super::features::{Feature, needs};
use crate::support::{Php, Profile, assert_has};

const LINES: &str = "builds/lines.php";

#[test]
fn lines_that_cost_10_60_and_30_percent_are_reported_so_with_their_opcodes() {
    for (mode, php) in Mode::interpreted(&Php::under_test()) {
        println!("{mode:?}");
        let profile = assert_line_shares(&php, 1.0);

        let heavy = at_marker(&php, "work", LINES, "heavy");
        let heavy = profile.report("--lines --opcodes").with(&heavy);
        let seen: BTreeSet<_> = heavy.stacks().map(|stack| stack.last().unwrap().replace("<VM>::ZEND_", "")).collect();
        let arithmetic = ["MUL", "ADD", "MOD"];
        let rest = ["ASSIGN", "QM_ASSIGN", "PRE_DEC", "IS_SMALLER", "JMP", "JMPNZ"];
        assert!(arithmetic.iter().all(|&opcode| seen.contains(opcode)), "{heavy}");
        assert!(seen.iter().all(|opcode| arithmetic.contains(&&**opcode) || rest.contains(&&**opcode)), "{heavy}");
    }
}

pub fn assert_line_shares(php: &Php, seconds: f64) -> Profile {
    let profile = past_the_gate("", php.script_words(&format!("{LINES} {seconds}")));
    let work = inside(&profile.report("--lines"), "work");
    let caller = at_marker(php, &php.script(LINES).display().to_string(), LINES, "rounds");
    for (marker, share) in [("light", 0.1), ("heavy", 0.6), ("medium", 0.3)] {
        let line = work.ending(&format!("{caller};{}", at_marker(php, "work", LINES, marker)));
        profile.assert_share(&line, &work, share);
    }
    profile
}

/// Debian turns the JIT off, and since 8.4 its buffer is there by default. Older PHP reads `off` as `disable`.
#[test]
fn a_jit_that_has_a_buffer_but_is_off_costs_no_lines() {
    let php = needs(&[Feature::Jit]).opcache(true);
    let profile = assert_line_shares(&php.set("opcache.jit=0").set("opcache.jit_buffer_size=16M"), 0.5);
    assert_has(&profile.run.stderr, "runs with opcache and a JIT buffer");
}

#[test]
fn calls_without_a_frame_are_still_leaves() {
    const SCRIPT: &str = "builds/frameless.php";
    for (mode, php) in Mode::interpreted(&Php::under_test()) {
        let search = inside(&past_the_gate("", php.script_words(SCRIPT)).report("--lines"), "search");
        let [replace, find] = ["str_replace", "in_array"]
            .map(|name| search.ending(&format!("{};{name}", at_marker(&php, "search", SCRIPT, name))).total());
        assert!(replace > 0 && find > 0 && (replace + find) * 10 >= search.total() * 9, "{mode:?}:\n{search}");
    }
}

#[test]
fn under_the_jit_functions_and_callers_lines_are_right_and_the_top_line_is_unknown() {
    const SCRIPT: &str = "builds/jit.php";
    for (mode, php) in Mode::jits(&needs(&[Feature::Jit])) {
        println!("{mode:?}");
        let profile = past_the_gate("", php.script_words(SCRIPT));
        assert_has(&profile.run.stderr, "runs with opcache and a JIT buffer");
        let rounds = inside(&profile.report("--lines"), "rounds");
        for (function, share) in [("first", 0.5), ("second", 0.3), ("third", 0.2)] {
            let caller = at_marker(&php, "rounds", SCRIPT, function);
            let unknown = rounds.ending(&format!("{caller};{function} ({}:?)", php.script(SCRIPT).display()));
            profile.assert_share(&unknown, &rounds, share);
        }
    }
}
