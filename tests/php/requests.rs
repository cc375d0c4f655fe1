//! The real URL and the count of requests, whose offsets and symbols come from the build.

use std::os::unix::net::UnixStream;

use super::common::Mode;
use super::features::{Feature, needs};
use crate::requests::{FLAGS, Visits, assert_counted_under_cgi, assert_counted_under_fpm, route, stop_after};
use crate::responses::assert_work_after_the_response_is_apart;
use crate::support::{Capture, Process, Scratch, command, lsapi};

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
