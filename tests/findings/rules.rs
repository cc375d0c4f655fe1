//! The rules about what code does.

use serde_json::{Value, json};

use super::site::{FaultySite, marked, php};
use super::{finding, ids};
use crate::io::expected::{assert_private, number};
use crate::support::{Service, assert_has, command, phpbpf, run};

/// Gives the finding. `uri` has a `?`.
#[track_caller]
fn assert_found(site: &FaultySite, flags: &str, uri: &str, id: &str, marker: &str) -> Value {
    let clients = if id == "session-lock" { 2 } else { 1 };
    let mended = site.profile(flags, &format!("{uri}&mended"), clients).json("--view findings");
    assert!(!ids(&mended).contains(&id), "{mended:#}");

    let profile = site.profile(flags, uri, clients);
    assert_private(&profile);
    let report = profile.json("--view findings");
    let found = finding(&report, id);
    assert_eq!(found["place"], marked(marker), "{found:#}");
    assert_eq!(found["routes"], json!([format!("GET {}", uri.split('?').next().unwrap())]));
    assert_has(&profile.run.stderr, found["title"].as_str().unwrap());
    found.clone()
}

#[test]
fn an_n_plus_one_has_the_line_that_loops_and_not_the_one_that_asks() {
    let database = Service::mariadb();
    let site = FaultySite::on(&database, "db");
    let found = assert_found(&site, "-e wall", "/n-plus-one?", "n-plus-one", "loops");
    assert_has(found["title"].as_str().unwrap(), "60 times a request");
    assert_has(found["evidence"].as_str().unwrap(), &format!("from ask ({})", marked("asks")));
    assert_found(&site, "-e io", "/mapped?native", "n-plus-one", "maps");

    let report = site.profile("-e io", "/commits?", 1).json("--view findings");
    let about = |verb| {
        let mut found = report["findings"].as_array().unwrap().iter();
        found.find(|found| found["evidence"].as_str().unwrap().starts_with(verb))
    };
    assert_eq!(about("START"), None);
    assert_has(about("COMMIT").unwrap()["fix"].as_str().unwrap(), "one transaction");
    let select = about("SELECT").unwrap();
    assert_eq!(select["place"], marked("retries"));
    assert_has(
        select["evidence"].as_str().unwrap(),
        &format!("next loop out is at commits ({})", marked("takes turns")),
    );
}

#[test]
fn cache_calls_in_a_loop_are_an_n_plus_one_too_or_with_one_key_a_repeat() {
    let redis = Service::redis();
    let site = FaultySite::start(&php(), &format!("redis={}", redis.port), "");
    assert_found(&site, "-e wall", "/cache?", "n-plus-one", "gets");
    let found = assert_found(&site, "-e wall", "/cache?same", "repeated-query", "gets");
    assert_has(found["title"].as_str().unwrap(), "A cache call is made again with the same values, 59 times");
}

#[test]
fn a_query_is_repeated_only_if_its_values_are_the_same_and_nothing_was_written() {
    for (database, key, uris) in [
        (Service::mariadb(), "db", &["/repeated?", "/repeated?native"][..]),
        (Service::postgresql(), "pg", &["/repeated?native"]),
    ] {
        let site = FaultySite::on(&database, key);
        for uri in uris {
            let found = assert_found(&site, "-e io", uri, "repeated-query", "repeats");
            assert_has(found["title"].as_str().unwrap(), "7 times a request");
        }
    }
}

#[test]
fn a_slow_statement_and_connecting_anew_are_found() {
    let database = Service::mariadb();
    let site = FaultySite::on_distant(&database);
    let slow = assert_found(&site, "-e wall", "/slow?", "slow-statement", "asks");
    assert!(number(&slow["cost"]) >= 30_000.0, "{slow:#}");
    let connecting = assert_found(&site, "-e wall", "/connect?", "reconnecting", "connects");
    assert_has(connecting["fix"].as_str().unwrap(), "PDO::ATTR_PERSISTENT");
    assert_found(&site, "-e wall", "/mysqli?", "reconnecting", "logs in");
    // Here the helper is seen to send other statements too.
    assert_found(&site, "-e wall", "/report?", "slow-statement", "is slow");
}

#[test]
fn http_calls_in_series_cost_all_but_the_longest() {
    let web = Service::web();
    let site = FaultySite::start(&php(), &format!("api={}", web.port), "");
    let found = assert_found(&site, "-e wall", "/series?", "http-in-series", "fetches");
    assert!(number(&found["cost"]) >= 60_000.0 && number(&found["percent"]) <= 67.0, "{found:#}");

    let at_once = site.profile("-e wall", "/series?mended", 1);
    let report = at_once.json("--view findings");
    let slow = finding(&report, "slow-statement");
    let waited = number(&at_once.json("--view requests")["routes"][0]["http"]["time"]);
    assert!((number(&slow["total"]) / waited - 1.0).abs() < 0.001, "not {waited}: {slow:#}");
}

#[test]
fn an_autoloader_that_searches_and_a_session_lock_are_found() {
    let site = FaultySite::start(&php(), "", "");
    assert_found(&site, "--count-requests", "/autoload?", "autoloader", "searches");
    assert_found(&site, "-e wall", "/session?", "session-lock", "locks");
}

#[test]
fn the_collector_and_exceptions_are_found_where_they_were_recorded() {
    let site = FaultySite::start(&php(), "", "");
    assert_found(&site, "-e cpu,gc", "/collector?", "cycle-collector", "collects");
    let found = assert_found(&site, "-e cpu,exception", "/exceptions?", "exceptions", "throws");
    assert_has(found["title"].as_str().unwrap(), "2000 times a request");
}

#[test]
fn a_function_or_a_package_with_a_large_share_is_found() {
    let site = FaultySite::start(&php(), "", "");
    assert_found(&site, "-e wall", "/function?", "costly-function", "spins");
    let found = assert_found(&site, "-e wall", "/package?", "costly-package", "draws");
    assert_has(found["title"].as_str().unwrap(), "acme/charts");
}

#[test]
fn xdebug_is_found_unless_its_mode_is_off_and_ps_and_doctor_mention_it() {
    for mode in ["develop", "off"] {
        let site = FaultySite::start(&php().xdebug(mode), "", "");
        let report = site.profile("--count-requests", "/function?", 1).json("--view findings");
        assert_eq!(ids(&report).contains(&"xdebug"), mode != "off", "{report:#}");
        let listing = run(&mut phpbpf(&format!("ps -p {}", site.fpm.pid()))).ok();
        assert_eq!(listing.contains("[Xdebug is on]"), mode != "off", "{listing}");
        if mode != "off" {
            assert_has(&run(&mut phpbpf("doctor")).ok(), "Xdebug is on in");
        }
    }
    let mut overridden = command(php().xdebug("develop").words("php"));
    let waiting =
        crate::support::Process::spawn(overridden.env("XDEBUG_MODE", "off").args(["-r", "echo 'up'; fgets(STDIN);"]));
    waiting.wait_for_output("up");
    assert!(!run(&mut phpbpf(&format!("ps -p {}", waiting.pid()))).ok().contains("Xdebug"));
}
