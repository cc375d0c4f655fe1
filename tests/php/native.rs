//! `--native`: C frames among the PHP ones.

use super::common::Mode;
use super::features::{Feature, needs};
use crate::support::{Folded, Php, Profile};

pub const CALL: &str = "zend_call_function";
const VM: &str = "execute_ex";
const GAP: &str = "[C frames missing]";

pub fn callbacks(php: &Php, flags: &str, arguments: &str) -> Profile {
    Profile::of(&format!("--native {flags}"), php.script_words(&format!("callbacks.php {arguments}")))
}

/// Without `execute_ex`, as in a static build, only the innermost C frames are shown.
fn exports(php: &Php, name: &str) -> bool {
    let binary = std::fs::read(php.path("php")).unwrap();
    memchr::memmem::find(&binary, format!("{name}\0").as_bytes()).is_some()
}

/// Asserts that nine in ten of the stacks with `frame` hold `order`, with anything between its frames.
#[track_caller]
pub fn assert_mostly(profile: &Profile, frame: &str, order: &[&str], php: &Php) {
    let has_c_names = exports(php, VM);
    let order = order.iter().filter(|name| has_c_names || !(name.starts_with("zend_") || **name == VM));
    let whole = profile.folded.with(frame);
    let right = whole.filter(|stack| {
        let mut rest = stack.iter();
        order.clone().all(|wanted| rest.any(|name| name == wanted))
    });
    assert!(profile.count(&whole) >= 10, "too few samples in {frame}:\n{}", profile.folded);
    let first = whole.filter(|stack| !right.stacks().any(|other| other == stack)).0.pop();
    assert!(right.total() * 10 >= whole.total() * 9, "{}\nnot {order:?}: {first:?}", profile.closing);
}

/// What is left without C frames, for stacks inside `function`.
fn php_frames(profile: &Profile, function: &str) -> Folded {
    profile.report(r"--hide ^(php|extension|library):/|^\[(C|JIT|gen|kernel)|_\[k\]$").with(function)
}

#[test]
fn a_callback_has_its_c_frames_in_order() {
    for (_, php) in Mode::interpreted(&Php::under_test()) {
        let profile = callbacks(&php, "-F 499", "0.3 replacing generating");
        let outer = [VM, "replacing", "preg_replace_callback", CALL, VM, "replace"];
        let inner = ["sorting", "usort", "zend_insert_sort", CALL, VM, "compare"];
        assert_mostly(&profile, "compare", &[&outer[..], &inner].concat(), &php);
        assert_mostly(&profile, "inner", &[VM, "generating", "zend_generator_resume", VM, "outer", "inner"], &php);
    }
}

/// Here the two stacks are often out of step, as the VM is entered and left.
#[test]
fn a_brief_callback_never_moves_its_callers() {
    let php = Php::under_test().opcache(false);
    let profile = callbacks(&php, "-F 999", "0.5 briefly");
    assert_mostly(&profile, "usort", &["zend_execute", VM, "briefly", "usort", "zend_sort"], &php);
    assert_mostly(&profile, "brief", &["usort", "zend_sort", CALL, "brief"], &php);
}

#[test]
fn a_stack_deeper_than_the_copy_keeps_every_php_frame() {
    let php = Php::under_test().opcache(false);
    let profile = callbacks(&php, "-F 499", "0.3 deeply");
    let deepest = profile.folded.with("md5");
    assert_mostly(&profile, "md5", &["deeply", "descend", GAP], &php);
    assert_mostly(&profile, "md5", &["array_map", CALL, VM, "descend", "generating", VM, "outer", "inner"], &php);
    assert!(deepest.stacks().all(|stack| stack.iter().filter(|name| *name == "descend").count() == 401));
    assert!(profile.closing.contains("C stacks unwound only in part"), "{}", profile.closing);
}

#[test]
fn a_fiber_continues_under_the_call_that_started_it() {
    let php = needs(&[Feature::Fibers]).opcache(false);
    let profile = callbacks(&php, "-F 499", "0.3 in_fiber");
    let order = ["in_fiber", "Fiber::start", CALL, VM, "sorting", "usort", CALL, VM, "compare"];
    assert_mostly(&profile, "compare", &order, &php);
}

#[test]
fn php_frames_are_the_same_in_every_mode() {
    for (mode, php) in Mode::all(&Php::under_test()) {
        let profile = callbacks(&php, "-F 499", "0.3 sorting");
        let script = php.script("callbacks.php").display().to_string();
        let expected = [&*script, "sorting", "usort", "compare", "digest", "md5"].map(String::from);
        assert_eq!(php_frames(&profile, "md5").stacks().collect::<Vec<_>>(), [expected], "{mode:?}");
        // Before PHP 8.4 the JIT's code has the frame of `execute_ex`; later it may have its own.
        if php.version() < 80400 {
            assert_mostly(&profile, "md5", &["sorting", "usort", CALL, "compare", "md5"], &php);
        }
    }
}
