//! With `opcache.huge_code_pages`, a PHP that starts with a probe in it copies the breakpoint, and dies of it.

use super::common::*;
use super::requests::{get, pool};
use crate::support::{Capture, Php, Scratch, Signal, assert_has, command, phpbpf, run, wait_until};
use crate::targets::{idle, obey};

const REFUSAL: &str = "set opcache.huge_code_pages=0";

fn huge() -> Php {
    Php::under_test().opcache(true).set("opcache.huge_code_pages=1")
}

/// The words of a short script that allocates.
fn script() -> Vec<String> {
    huge().script_words("alloc/exact.php 20").iter().map(|word| word.to_str().unwrap().to_owned()).collect()
}

/// Only an aligned 2 MiB is moved, and whether the code holds one depends on where it happens to be loaded.
fn shows_moved_code(maps: &str) -> bool {
    maps.lines().any(|line| line.contains(" r-xp ") && !line.contains('[') && !line.contains("/usr/"))
}

fn has_moved_its_code(pid: u32) -> bool {
    shows_moved_code(&std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap())
}

#[test]
fn a_process_that_has_moved_its_code_is_refused() {
    let mut starts = (0..100).map(|_| idle(&huge(), ""));
    let mut php = starts.find(|php| has_moved_its_code(php.pid())).expect("a PHP that moves its code");
    assert_has(&run(&mut phpbpf(&format!("record -e alloc -o - -p {}", php.pid()))).exited(1).stderr, REFUSAL);
    obey(&mut php, "range(1, 100);");

    let mut launch = phpbpf("record -e alloc -o /dev/null --");
    launch.args(huge().words("php")).args(["-r", "readfile('/proc/self/maps');"]);
    let launched = (0..100).map(|_| run(&mut launch)).find(|launched| shows_moved_code(&launched.stdout));
    assert_has(&launched.expect("a PHP that moves its code").exited(1).stderr, REFUSAL);
}

#[test]
fn none_of_100_starts_dies() {
    let mut traced = idle(&Php::under_test(), "");
    let capture = Capture::start(&format!("-e alloc --duration 10m --max-processes 2 -p {}", traced.pid()));
    let line = script().join(" ");
    // Half are the traced process's descendants, and half are strangers.
    let starts = format!("for n in $(seq 50); do {line} >/dev/null; echo status $?; done");
    obey(&mut traced, &format!("passthru('{starts}');"));
    let statuses = traced.stdout() + &run(&mut command(["sh", "-c", &starts])).ok();
    assert_eq!(statuses.matches("status 0\n").count(), 100, "{statuses}");
    assert!(has_probes(traced.pid()));
    assert_whole(&capture.stop());
}

#[test]
fn a_traced_process_can_exec_such_a_php() {
    let words = script();
    let expected = run(&mut command(script())).ok();
    let exec = format!("pcntl_exec('{}', ['{}'], getenv());", words[0], words[1..].join("', '"));
    let mut php = idle(&Php::under_test(), "");
    let capture = Capture::start(&format!("-e alloc -p {}", php.pid()));
    obey(&mut php, &format!("for ($i = 0; $i < 5; $i++) {{ if (!pcntl_fork()) {exec} pcntl_wait($status); }}"));
    php.send(&format!("{exec}\n"));
    let said = php.wait().ok();
    assert_eq!(said.matches('\n').count(), 2 + 6 * expected.matches('\n').count(), "{said}");
    assert!(capture.wait().closing.ends_with("; 5 processes not traced, beyond --max-processes"));
}

/// Whether its code is moved depends on where it is loaded, so it takes several tries.
#[test]
fn a_process_can_exec_such_a_php_just_as_phpbpf_is_killed() {
    let words = script();
    for _ in 0..10 {
        let mut php = idle(&Php::under_test(), "");
        let capture = Capture::start(&format!("-e alloc -p {}", php.pid()));
        capture.process.signal(Signal::KILL);
        wait_until("PHP to be let go", || !is_ptraced(php.pid()));
        php.send(&format!("pcntl_exec('{}', ['{}'], getenv());\n", words[0], words[1..].join("', '")));
        assert!(!php.wait().ok().contains("done"), "the exec failed");
    }
}

#[test]
fn fpm_can_reload_into_such_a_php() {
    let files = Scratch::default();
    let fpm = pool(&Php::under_test().opcache(true).ini_file(files.write("php.ini", "")), 1);
    let capture = Capture::start(&format!("-e alloc -p {}", fpm.pid()));
    let reload = || {
        let before = fpm.workers();
        fpm.master.signal(Signal::USR2);
        wait_until("a new worker", || fpm.workers().iter().any(|worker| !before.contains(worker)));
    };
    let first = get(&fpm, "/");
    reload();
    let second = get(&fpm, "/");
    assert!(first.probed && second.probed && first.pid != second.pid, "{first:?} {second:?}");

    files.write("php.ini", "opcache.huge_code_pages=1");
    let page = files.write("page.php", "<?php echo count(range(1, 9));");
    wait_until("a reload that moves the code", || {
        reload();
        assert_eq!(fpm.request(0, &page, "/"), "9");
        has_moved_its_code(fpm.pid())
    });
    capture.process.wait_for_output(REFUSAL);
    assert_whole(&capture.stop());
}
