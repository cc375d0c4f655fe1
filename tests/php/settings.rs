//! The settings that findings and `ps` read from a process, against PHP's own word.

use serde_json::{Value, json};

use super::features::{Feature, needs};
use crate::findings::{finding, ids};
use crate::requests::stop_after;
use crate::support::{BuiltIn, Capture, Php, Profile, Scratch, phpbpf, run};

fn notes(server: &BuiltIn) -> Value {
    let listing = run(&mut phpbpf(&format!("ps --format json -p {}", server.process.pid()))).ok();
    serde_json::from_str::<Value>(&listing).unwrap()[0]["notes"].take()
}

/// Gives the last answer too.
fn visit(server: &BuiltIn, uri: &str) -> (Profile, String) {
    let capture = Capture::start(&format!("-e wall -p {}", server.process.pid()));
    let answers: Vec<_> = (0..3).map(|_| server.request("GET", uri)).collect();
    (stop_after(capture, 3), answers[2].clone())
}

fn start(php: &Php) -> BuiltIn {
    let server = BuiltIn::start(php, "findings/settings.php");
    server.request("GET", "/");
    server
}

#[test]
fn opcache_is_found_off_or_full_and_is_left_alone_when_it_is_fine() {
    let php = needs(&[Feature::Opcache, Feature::Dynamic]).on_loopback();
    let files = Scratch::default();
    for (php, count, place, note) in [
        (php.clone().opcache(true), 300, None, None),
        (php.clone().opcache(true).set("opcache.enable=Off"), 300, Some("opcache.enable"), Some("opcache is off")),
        (
            php.clone().opcache(true).set("opcache.max_accelerated_files=200"),
            300,
            Some("opcache.max_accelerated_files"),
            Some("opcache is full"),
        ),
        (
            php.clone().opcache(true).set("opcache.memory_consumption=8").set("opcache.interned_strings_buffer=1"),
            600,
            Some("opcache.memory_consumption"),
            Some("opcache is full"),
        ),
    ] {
        let server = start(&php);
        let (profile, is_full) = visit(&server, &format!("/files?count={count}&in={}", files.dir().display()));
        assert_eq!(is_full == "full", note == Some("opcache is full"), "{place:?}");
        assert_eq!(notes(&server), json!(Vec::from_iter(note)));
        let report = profile.json("--view findings");
        let id = ids(&report).into_iter().find(|id| id.starts_with("opcache"));
        assert_eq!(id.map(|id| finding(&report, id)["place"].as_str().unwrap()), place, "{report:#}");
    }
}

#[test]
fn opcache_is_full_too_if_only_a_large_file_does_not_fit() {
    let php = needs(&[Feature::Opcache, Feature::Dynamic]).on_loopback().opcache(true);
    let server = start(&php.set("opcache.memory_consumption=8").set("opcache.interned_strings_buffer=1"));
    let files = Scratch::default();
    let uri = format!("/files?count=3&size=2600&in={}", files.dir().display());
    assert_eq!(server.request("GET", &uri), "not full");
    let capture = Capture::start(&format!("-e wall -p {}", server.process.pid()));
    capture.process.wait_until("opcache to be found full", || {
        assert_eq!(server.request("GET", &uri), "not full");
        run(phpbpf("report --view findings").arg(capture.recording())).stdout.contains("opcache")
    });
    let profile = capture.stop();
    assert_eq!(finding(&profile.json("--view findings"), "opcache-full")["place"], "opcache.memory_consumption");
}

#[test]
fn a_request_is_held_against_the_memory_limit_that_it_has_set_itself() {
    let server = start(&needs(&[Feature::Dynamic]).on_loopback().set("memory_limit=16M"));
    let report = visit(&server, "/report?hold=13").0.json("--view findings");
    let near = finding(&report, "near-memory-limit");
    assert_eq!(near["routes"], json!(["GET /report"]));
    assert!(near["evidence"].as_str().unwrap().ends_with("of 16.0 MiB."), "{near:#}");
    let report = visit(&server, "/report?hold=13&limit=64M").0.json("--view findings");
    assert!(!ids(&report).contains(&"near-memory-limit"), "{report:#}");
}
