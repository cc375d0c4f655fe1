//! Allocation tracing is exact to the byte on every build that exports its allocator.

use std::ffi::OsString;

use super::common::{Mode, at_the_gate, prefixed, with_program};
use super::features::{Feature, needs};
use super::threads::compile;
use crate::alloc::common::*;
use crate::support::{Capture, Php, Profile, Scratch, assert_has, phpbpf, run};

/// Runs exact.php, whose loops go round `rounds` times.
#[track_caller]
pub fn assert_every_path_is_exact(php: &Php, rounds: u32) -> Profile {
    let profile = Profile::of("-e alloc", php.script_words(&format!("alloc/exact.php {rounds}")));
    assert_exact(&profile, "exact.php", last_number(&profile.run.stdout));
    profile
}

#[test]
fn a_static_build_is_refused_and_runs_on() {
    let words = needs(&[Feature::Static]).script_words("alloc/exact.php");
    let refused = run(phpbpf("record -e alloc -o /dev/null --").args(words)).exited(1);
    assert_has(&refused.stderr, "use a build that is linked dynamically");
    assert!(last_number(&refused.stdout) > 0);
}

#[test]
fn live_bytes_equal_the_change_in_memory_get_usage() {
    for (mode, php) in Mode::all(&needs(&[Feature::Dynamic])) {
        let profile = assert_every_path_is_exact(&php, 200);
        let (before, after) = profile.run.stdout.split_once(' ').unwrap();
        let marks = format!("--from {} --to {}", mark("exact.php", "before"), mark("exact.php", "after"));
        let between = profile.report(&marks);
        assert_eq!(between.total(), last_number(after) - last_number(before), "{mode:?}\n{between}");
        // Three megabytes and a string's head take a page more, and an entry in the list of huge blocks.
        assert_eq!(between.ending("main;work;huge;str_repeat").total(), (3 << 20) + 4096 + 24, "{mode:?}\n{between}");
    }
}

/// Without opcache, PHP compiles each of the two files into the memory that the other has just left.
#[test]
fn code_that_takes_the_address_of_other_code_has_its_own_name() {
    let php = needs(&[Feature::Dynamic]).opcache(false);
    let files = Scratch::default();
    let code = "<?php $kept[] = (function ($size) { return str_repeat('x', $size); })($size);";
    let [first, second] = ["first.php", "other.php"].map(|name| files.write(name, code).display().to_string());
    let main =
        format!("for ($i = 0; $i < 50; $i++) {{ $size = 5000; include '{first}'; $size = 9000; include '{second}'; }}");
    let profile = Profile::of("-e alloc", php.words("php").into_iter().chain(["-r".into(), main.into()]));
    assert_whole(&profile);
    for (name, pages) in [("first.php", 2), ("other.php", 3)] {
        let is_own = |stack: &[String]| stack.iter().filter(|frame| frame.contains(name)).count() == 2;
        assert_eq!(profile.folded.ending("str_repeat").filter(is_own).total(), 50 * pages * 4096, "{}", profile.folded);
    }
}

#[test]
fn a_bailout_leaves_it_exact() {
    let php = needs(&[Feature::Dynamic]).opcache(false);
    for size in [2000, 50_000, 3 << 20] {
        let capture = Capture::launch("-e alloc", php.script_words(&format!("alloc/bailout.php {size}")));
        let profile = capture.wait_for_status(255);
        assert_whole(&profile);
        assert_eq!(profile.folded.total(), last_number(&profile.run.stdout), "{size}\n{}", profile.folded);
    }
}

/// On a busy host, the search for new processes can overtake the stop at the start of the script.
#[test]
fn a_thread_safe_command_has_its_first_stacks_on_a_busy_host() {
    let php = needs(&[Feature::Dynamic, Feature::Zts]).opcache(false);
    let trace = || {
        let profile = Capture::launch("-e alloc", php.script_words("alloc/bailout.php 50000")).wait_for_status(255);
        assert_whole(&profile);
        assert!(profile.folded.with("[unknown]").is_empty(), "{}", profile.folded);
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..12).for_each(|_| trace()));
        }
    });
}

#[test]
fn both_sides_of_a_fork_are_exact() {
    let php = needs(&[Feature::Dynamic, Feature::Pcntl]);
    let profile = Profile::of("-e alloc", php.opcache(false).script_words("alloc/fork.php"));
    assert_whole(&profile);
    let said = &profile.run.stdout;
    let live = profile.report(&format!("--group-by pid --to {}", mark("fork.php", "after")));
    // `live` is drawn from whole runs of a script, and the child's trace began in the middle of one.
    let parent = said.lines().find(|line| line.starts_with("parent")).unwrap();
    assert_eq!(live.total(), last_number(parent), "{said}{live}");
    let allocated = profile.report("--group-by pid --metric allocated");
    for (line, (function, size)) in said.lines().zip([("in_child", 200_704), ("in_parent", 102_400)]) {
        let own = allocated.with(&format!("[pid {}]", line.split(' ').nth(1).unwrap()));
        assert_eq!(own.with(function).total(), size, "{said}{allocated}");
    }
}

const EARLY: &str = "alloc/early_thread.php";

#[test]
fn threads_in_the_executable() {
    let php = needs(&[Feature::Preload]);
    let files = Scratch::default();
    let preload = format!("LD_PRELOAD={}", compile(&php, &files, &["-DPRELOAD", "-shared", "-fPIC"]));
    assert_threads(&php, with_program(&php, &["env", &preload, php.path("php").to_str().unwrap()], EARLY));
}

#[test]
fn threads_in_a_host_that_loads_libphp() {
    let php = needs(&[Feature::Embed]);
    let files = Scratch::default();
    let words = [
        format!("LIBPHP={}", php.path("libphp.so").display()),
        format!("EARLY_SCRIPT={}", php.script(EARLY).display()),
        format!("PHPRC={}", files.write("php.ini", "").display()),
        "PHP_INI_SCAN_DIR=".to_owned(),
        compile(&php, &files, &[]),
    ];
    assert_threads(&php, words.map(OsString::from).into());
}

/// Attaches while one thread is in its script; under ZTS another starts later.
fn assert_threads(php: &Php, words: Vec<OsString>) {
    let files = Scratch::default();
    let late = format!("LATE_SCRIPT={}", php.script("alloc/thread.php").display());
    let host = at_the_gate(prefixed(&["env", &late, &format!("DONE_FILE={}", files.path("done").display())], words));
    let capture = Capture::start(&format!("-e alloc -p {}", host.pid()));
    let said = host.wait().ok();
    let profile = capture.wait();
    assert_whole(&profile);

    let allocated = profile.report("--group-by thread --metric allocated");
    let threads = if Feature::Zts.is_in(php) { 2 } else { 1 };
    for role in ["early", "late"].into_iter().take(threads) {
        let id = said.lines().find_map(|line| line.strip_prefix(role)?.strip_prefix(' ')).expect(role);
        let own = allocated.with(&format!("[thread {id}]")).ending("on_thread;str_repeat");
        assert_eq!(own.total(), 303_104, "{role} in {said}{allocated}");
    }
    let live = profile.report(&format!("--to {}", mark("thread.php", "after"))).total();
    assert!(said.contains(&format!("holds {live}\n")), "{live} in {said}");
}
