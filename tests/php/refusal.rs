//! A PHP that would be misread is refused by name, and gives no samples.

use std::ffi::OsString;
use std::fs;

use super::common::{FLAGS, assert_named, at_the_gate, library_path, past_the_gate, with_program};
use crate::support::{Capture, Php, Scratch, assert_has, phpbpf, run};

const SCRIPT: &str = "builds/named.php work 0.1";

#[track_caller]
fn assert_refused(php: &Php, flags: &str, words: Vec<OsString>, why: &str) {
    let capture = Capture::launch(&format!("{FLAGS} {flags}"), words);
    let said = || capture.process.stderr();
    capture.process.wait_until("a verdict", || said().contains("can't profile") || said().contains(" runs with"));
    let said = capture.process.wait().exited(1).stderr;
    assert_has(&said, &format!("nothing was captured: can't profile PHP {} (/", php.eval("echo PHP_VERSION;")));
    assert_has(&said, why);
}

#[test]
fn an_unknown_version_is_refused_until_php_version_names_it() {
    let php = Php::under_test();
    let files = Scratch::default();
    let copy = files.copy(&php.path("php"), "future");
    let mut bytes = fs::read(&copy).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, b"API20").collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at + 5..at + 7].copy_from_slice(b"99"));
    fs::write(&copy, bytes).unwrap();
    let words = with_program(&php, &["env", &library_path(&php), copy.to_str().unwrap()], SCRIPT);

    assert_refused(&php, "", words.clone(), "this phpbpf supports PHP 7.0 to");
    let running = at_the_gate(&words);
    let attached = run(phpbpf(&format!("record -p {}", running.pid())).current_dir(files.dir())).exited(1);
    assert_has(&attached.stderr, &format!("({}): this phpbpf supports", copy.display()));

    let version = php.eval("echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;");
    assert_named(&php, &past_the_gate(&format!("--php-version {version}"), words), "work");
}

#[test]
fn a_wrong_layout_is_refused() {
    let php = Php::under_test();
    // From 7.3 to 8.3 the globals lie alike, and only functions differ.
    let wrong = match php.version() / 100 {
        ..=704 => ["8.2", "8.5"],
        800..=803 => ["7.4", "8.4"],
        _ => ["7.1", "8.2"],
    };
    for version in wrong {
        let why = format!("aren't laid out as PHP {version}'s are");
        assert_refused(&php, &format!("--php-version {version}"), php.script_words(SCRIPT), &why);
    }
}
