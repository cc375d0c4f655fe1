//! The real URL and the count of requests, whose offsets and symbols come from the build.

use super::common::Mode;
use super::features::{Feature, needs};
use crate::requests::{assert_counted_under_cgi, assert_counted_under_fpm};
use crate::responses::assert_work_after_the_response_is_apart;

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
    assert_work_after_the_response_is_apart(&needs(&[Feature::Fpm]));
}
