//! Time that is easily given to the wrong frame.

use std::collections::BTreeSet;

use super::common::{FLAGS, Mode, past_the_gate};
use super::features::{Feature, needs};

use crate::support::{Capture, Php, Profile, Scratch, command, run};

#[test]
fn two_closures_on_one_line_have_two_names() {
    for (mode, php) in Mode::interpreted(&Php::under_test()) {
        let names = ["", "reversed"].map(|order| {
            let profile = past_the_gate("", php.script_words(&format!("builds/two_closures.php {order}")));
            let callers = |function| {
                let stacks = profile.folded.with(function);
                stacks.stacks().map(|stack| stack[1].clone()).collect::<BTreeSet<_>>()
            };
            [callers("first"), callers("second")]
        });
        let [first, second] = &names[0];
        assert!(first.len() == 1 && second.len() == 1 && first != second, "{mode:?}: {names:?}");
        let own_name = format!("{{closure:{}:7}}#", php.script("builds/two_closures.php").display());
        assert!(first.union(second).all(|name| name.starts_with(&own_name)), "{names:?}");
        assert_eq!(names[0], names[1], "{mode:?}");
    }
}

#[test]
fn a_call_of_invoke_leaves_no_stack_incomplete() {
    let profile = past_the_gate("", Php::under_test().opcache(false).script_words("builds/invoke.php"));
    let cut = profile.folded.with("[incomplete]");
    assert!(profile.samples > 500 && profile.count(&cut) <= 1, "{}\n{cut}", profile.closing);
}

#[test]
fn logging_an_uncaught_exception_is_part_of_the_shutdown() {
    let php = Php::under_test().set("memory_limit=-1").set("display_errors=0").set("log_errors=1");
    let words = php.set("error_log=/dev/null").script_words("builds/uncaught.php");
    let capture = Capture::launch(FLAGS, words);
    capture.process.wait_for_output(" runs with");
    let profile = capture.wait_for_status(255);
    let startup = profile.folded.with("[startup]");
    let shutdown = profile.folded.with("[shutdown]");
    assert!(profile.count(&shutdown) > 20 && startup.total() * 4 < shutdown.total(), "{}", profile.folded);
}

/// Such a program has its own copy of each of PHP's variables that it names, which the library then uses too.
#[test]
fn a_program_that_is_linked_to_libphp_has_stacks() {
    let php = needs(&[Feature::Embed, Feature::Nts]);
    let files = Scratch::default();
    let library = php.path("libphp.so").canonicalize().unwrap();
    let program = files.path("linked");
    let mut gcc = command(["gcc", "-O1", "-Wall", "-Werror"]);
    gcc.arg(php.script("builds/linked.c"))
        .arg(&library)
        .arg(format!("-Wl,-rpath,{}", library.parent().unwrap().display()));
    run(gcc.arg("-o").arg(&program)).ok();
    let relocations = run(command(["readelf", "--relocs", "--wide"]).arg(&program)).ok();
    let is_copied = relocations.lines().any(|line| line.contains("_COPY") && line.contains("executor_globals"));
    assert!(is_copied || !cfg!(target_arch = "x86_64"), "{relocations}");

    let code = format!("require '{}'; burn(0.5);", php.script("burn.php").display());
    let profile = Profile::of("-F 999", [program.as_os_str(), code.as_ref()]);
    crate::record::assert_time(profile.folded.with("burn").total(), 0.5, 999);
}
