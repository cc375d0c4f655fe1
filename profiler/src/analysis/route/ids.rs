//! What can be folded in one path without knowing any other: its numbers, dates and secrets.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

use super::secrets::mask_secrets;
use crate::model::Text;

/// A percent escape comes first, so that its digits aren't taken for a number.
static WORDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("%[[:xdigit:]]{2}|([12][0-9]{3}-[01][0-9]-[0-3][0-9])|[[:alnum:]]+").expect("the pattern is fixed")
});

/// One character in UTF-8.
static ESCAPED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}").expect("the pattern is fixed")
});

/// What has no path in it is the name of a job, and stays as it is.
pub fn fold_ids(url: &str) -> String {
    if !url.contains(['/', '%', '@']) {
        return url.to_owned();
    }
    let fold = |found: &Captures<'_>| match &found[0] {
        _ if found.get(1).is_some() => "{date}".to_owned(),
        word if word.bytes().all(|byte| byte.is_ascii_digit()) => "{n}".to_owned(),
        word => word.to_owned(),
    };
    WORDS.replace_all(&without_secrets(url), fold).into_owned()
}

/// As a browser shows it, with placeholders for its secrets.
pub fn without_secrets(url: &str) -> String {
    decoded(&mask_secrets(url))
}

/// As a browser shows it. An escape stays if its character would change the path's meaning, or can't be printed.
pub(super) fn decoded(url: &str) -> String {
    let decode = |found: &Captures<'_>| match percent_decode_str(&found[0]).decode_utf8() {
        Ok(plain) if !plain.contains(['/', '?', '#', '%', '{', '}']) && *Text::new(&*plain) == *plain => plain.into(),
        _ => found[0].to_owned(),
    };
    ESCAPED.replace_all(url, decode).into_owned()
}
