//! The real URL and the count of requests, whose offsets and symbols come from the build.

use std::os::unix::net::UnixStream;

use serde_json::json;

use super::common::Mode;
use super::features::{Feature, needs};
use crate::requests::{FLAGS, Visits, assert_counted_under_cgi, assert_counted_under_fpm, route, stop_after};
use crate::responses::assert_work_after_the_response_is_apart;
use crate::routes::site::tally;
use crate::support::{Capture, Fpm, Php, Process, Scratch, command, lsapi};

#[test]
fn php_fpm_has_real_urls_and_exact_counts() {
    for (_, php) in Mode::interpreted(&needs(&[Feature::Fpm])) {
        assert_counted_under_fpm(&php, "");
    }
}

#[test]
fn php_cgi_has_real_urls_and_exact_counts() {
    for (_, php) in Mode::interpreted(&needs(&[Feature::Cgi])) {
        assert_counted_under_cgi(&php);
    }
}

#[test]
fn a_request_ends_with_its_response() {
    assert_work_after_the_response_is_apart(&needs(&[Feature::Fpm]), "wall");
}

#[test]
fn litespeed_has_real_urls_and_a_request_ends_with_its_response() {
    let php = needs(&[Feature::Litespeed]);
    let files = Scratch::default();
    let socket = files.path("socket");
    let server =
        Process::spawn(command([php.path("lsphp")]).args(["-n", "-b"]).arg(&socket).env("LSAPI_CHILDREN", "4"));
    server.wait_until("lsphp to listen", || UnixStream::connect(&socket).is_ok());
    let get = |script, uri: &str| lsapi(&socket, &php.script(script), uri);
    get("front.php", "/");

    let capture = Capture::start(&format!("{FLAGS} -p {}", server.pid()));

    Visits::default().make(10, |uri| get("front.php", uri)).assert_reported(capture);

    let capture = Capture::start(&format!("{FLAGS} -p {}", server.pid()));

    get("finish_early.php", "/signup?lock=/dev/null");
    let report = stop_after(capture, 1).json("--view requests");
    assert!(route(&report, "/signup")["after_response"]["p50"].as_u64().unwrap() >= 297_000, "{report:#}");
}

#[test]
fn a_request_that_dies_says_how() {
    let php = needs(&[Feature::Fpm]).set("display_errors=0");
    let fpm = Fpm::start(&php, "pm.max_children = 1");
    let capture = Capture::start(&format!("{FLAGS} -p {}", fpm.pid()));
    let paths = ["/thrown", "/thrown", "/fine", "/memory", "/warning", "/half", "/timeout", "/exit", "/code"];
    for path in paths {
        fpm.exchange(&php.script("sites/plain/index.php"), path);
    }
    let report = stop_after(capture, paths.len()).json("--view requests");
    let expected = json!({
        "GET /thrown": {"fatal_error": 2}, "GET /memory": {"fatal_error": 1}, "GET /half": {"fatal_error": 1},
        "GET /timeout": {"timeout": 1}, "GET /fine": {}, "GET /warning": {}, "GET /exit": {}, "GET /code": {},
    });
    assert_eq!(json!(tally(&report, "failures")), expected);
    assert_eq!(route(&report, "/code")["statuses"], json!({"503": 1}));
}

#[test]
fn a_route_is_read_from_a_frameworks_objects() {
    for (_, php) in Mode::interpreted(&needs(&[Feature::Fpm])) {
        assert_route_is_read(&php);
    }
}

pub fn assert_route_is_read(php: &Php) {
    let fpm = Fpm::start(php, "");
    let capture = Capture::start(&format!("{FLAGS} -p {}", fpm.pid()));
    for path in ["/products/hat", "/products/shoe"] {
        fpm.request(0, &php.script("builds/router.php"), path);
    }
    assert_eq!(
        route(&stop_after(capture, 2).json("--view requests"), "/products/{slug}")["statuses"],
        json!({"200": 2})
    );
}
