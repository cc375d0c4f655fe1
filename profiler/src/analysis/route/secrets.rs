//! Finds e-mail addresses and tokens in a URL or a file's path, however they are percent-encoded.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::random::{has_both_cases, is_clear_word, is_random_base64, is_random_part};

/// Stands for an encoded `/`, which belongs to a token as the `/` between segments doesn't.
const SLASH: u8 = b'+';
/// Random text seldom has this many parts that are each a word or a code, as `Galaxy-S21-5G-128GB-SM` does.
const SLUG_PARTS: usize = 5;
const PLACEHOLDERS: [&str; 3] = ["{email}", "{jwt}", "{uuid}"];

/// What is known by its form, with a group for each of [`PLACEHOLDERS`].
static FORMS: LazyLock<Regex> = LazyLock::new(|| {
    let email = r"[\w.+'!#$%*^~\x80-\xff-]+@(?:[\w\x80-\xff-]+\.)+[a-zA-Z\x80-\xff][\w\x80-\xff-]+";
    // Its header is JSON, and `{"` is `eyJ` in base64.
    let jwt = r"eyJ[\w+-]{8,}=*(?:\.[\w+-]*=*){2,4}";
    let uuid = "[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
    Regex::new(&format!("(?-u)({email})|({jwt})|({uuid})")).expect("the pattern is fixed")
});

/// `logo@2x.png` and `vue@3.4.1.min.js` are no addresses.
static VERSIONED_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let asset = r"(?-u)@(?:[\w-]+|v?\d+\.\d[\w.-]*)\.(?:png|jpe?g|gif|svg|webp|avif|ico|m?js|css|json|map|tgz)$";
    Regex::new(asset).expect("the pattern is fixed")
});

/// Letters and digits, and the marks that base64 and signed tokens have among them.
static RUNS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)[\w.+-]+=*").expect("the pattern is fixed"));
static PARTS: LazyLock<Regex> = LazyLock::new(|| Regex::new("[[:alnum:]]+").expect("the pattern is fixed"));

/// Puts `{email}`, `{jwt}`, `{uuid}` or `{hash}` in the place of each. The rest stays as it is written.
pub fn mask_secrets(text: &str) -> String {
    let (plain, offsets) = decode(text.as_bytes());
    let mut masked = Vec::new();
    let mut copied = 0;
    for (secret, placeholder) in find(&plain) {
        masked.extend(&text.as_bytes()[copied..offsets[secret.start]]);
        masked.extend(placeholder.as_bytes());
        copied = offsets[secret.end];
    }
    masked.extend(&text.as_bytes()[copied..]);
    String::from_utf8_lossy(&masked).into_owned()
}

/// The bytes without their escapes, and where in `text` each of them starts, then where the last ends.
fn decode(text: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let mut plain = Vec::new();
    let mut offsets = Vec::new();
    for (offset, &byte) in text.iter().enumerate() {
        plain.push(byte);
        offsets.push(offset);
        // `%2540` becomes `%40`, and then `@`.
        while let Some(decoded) = final_escape(&plain) {
            plain.truncate(plain.len() - 3);
            plain.push(if decoded == b'/' { SLASH } else { decoded });
            offsets.truncate(plain.len());
        }
    }
    offsets.push(text.len());
    (plain, offsets)
}

fn final_escape(text: &[u8]) -> Option<u8> {
    let &[.., b'%', high, low] = text else { return None };
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

/// In order, and none overlaps another.
fn find(text: &[u8]) -> Vec<(Range<usize>, &'static str)> {
    let mut secrets = Vec::new();
    let mut searched = 0;
    for form in FORMS.captures_iter(text) {
        for (found, placeholder) in form.iter().skip(1).zip(PLACEHOLDERS) {
            let Some(found) = found.filter(|found| !VERSIONED_FILE.is_match(found.as_bytes())) else { continue };
            secrets.extend(tokens(text, searched..found.start()));
            secrets.push((found.range(), placeholder));
            searched = found.end();
        }
    }
    secrets.extend(tokens(text, searched..text.len()));
    secrets
}

fn tokens(text: &[u8], within: Range<usize>) -> Vec<(Range<usize>, &'static str)> {
    let mut tokens = Vec::new();
    for run in matches(&RUNS, text, within) {
        let mut parts = matches(&PARTS, text, run.clone());
        // The `=` before a value in a query is no padding.
        let has_value = text[run.end - 1] == b'=' && text.get(run.end).is_some_and(u8::is_ascii_alphanumeric);
        let mut end = run.end - usize::from(has_value);
        while let Some(extension) = parts.pop_if(|part| is_extension(text, part)) {
            end = extension.start - 1;
        }
        for group in parts.split(|part| is_clear_word(&text[part.clone()])) {
            let Some(mut span) = span_of(group) else { continue };
            // A token can start and end with a mark.
            if parts.first().is_some_and(|first| first.start == span.start) {
                span.start = run.start;
            }
            if parts.last().is_some_and(|last| last.end == span.end) {
                span.end = end;
            }
            tokens.extend(token_in(text, span, group).map(|token| (token, "{hash}")));
        }
    }
    tokens
}

fn span_of(parts: &[Range<usize>]) -> Option<Range<usize>> {
    Some(parts.first()?.start..parts.last()?.end)
}

fn matches(pattern: &Regex, text: &[u8], within: Range<usize>) -> Vec<Range<usize>> {
    let start = within.start;
    pattern.find_iter(&text[within]).map(|found| start + found.start()..start + found.end()).collect()
}

fn is_extension(text: &[u8], part: &Range<usize>) -> bool {
    part.len() <= 5 && text[..part.start].ends_with(b".") && !text[part.clone()].iter().any(u8::is_ascii_uppercase)
}

/// `parts` are all those in `whole`, and none is clearly a word.
fn token_in(text: &[u8], whole: Range<usize>, parts: &[Range<usize>]) -> Option<Range<usize>> {
    let words = || parts.iter().map(|part| &text[part.clone()]);
    let is_slug = parts.len() >= SLUG_PARTS && words().all(has_one_case_after_its_start);
    if !words().any(is_random_part) && (is_slug || !is_random_base64(&text[whole.clone()])) {
        return None;
    }
    // Any part may be a piece of base64url.
    if has_both_cases(&text[whole.clone()]) {
        return Some(whole);
    }
    let is_label = |part: &[u8]| part.iter().all(u8::is_ascii_digit) || part.len() <= 4;
    let mut pieces = parts.iter().filter(|&part| !is_label(&text[part.clone()]));
    let first = pieces.next()?;
    Some(first.start..pieces.next_back().unwrap_or(first).end)
}

fn has_one_case_after_its_start(part: &[u8]) -> bool {
    !has_both_cases(part.get(1..).unwrap_or_default())
}
