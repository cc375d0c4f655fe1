//! The real URL and the count of requests, whose offsets and symbols come from the build.

use super::common::Mode;
use super::features::{Feature, needs};
use crate::requests::{assert_counted_under_cgi, assert_counted_under_fpm};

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
