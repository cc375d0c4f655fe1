//! Text as people really have it: any line ending, a byte order mark, and other programs' messages.

use std::io::{BufRead, Read};
use std::str::FromStr;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::builder::ImportError;
use crate::model::Text;

pub const BOM: &[u8] = b"\xef\xbb\xbf";
const MAX_LINE: u64 = 4 << 20;

pub struct Line<'a> {
    pub number: u64,
    /// Without white space at either end.
    pub text: &'a [u8],
    /// Only the last line can lack its ending, and then it may have been cut.
    pub is_whole: bool,
}

impl Line<'_> {
    pub fn refuse(&self, cause: impl AsRef<str>) -> ImportError {
        ImportError::Line(self.number, format!("{}: {}; fix or delete it", cause.as_ref(), quote(self.text)))
    }
}

pub fn for_each(
    mut input: impl BufRead,
    mut visit: impl FnMut(Line<'_>) -> Result<(), ImportError>,
) -> Result<(), ImportError> {
    let mut buffer = Vec::new();
    let mut number = 0;
    loop {
        buffer.clear();
        match input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut buffer)? as u64 {
            0 => return Ok(()),
            length if length > MAX_LINE => {
                return Err(ImportError::Line(number + 1, "it is over 4 MiB long".to_owned()));
            }
            _ => {}
        }
        let ended = buffer.strip_suffix(b"\n");
        let mut rest = ended.unwrap_or(&buffer);
        while let (Some(shorter), true) = (rest.strip_suffix(b"\r"), ended.is_some()) {
            rest = shorter;
        }
        // What is left of `\r` ends lines by itself.
        while let Some(at) = memchr::memchr(b'\r', rest) {
            number += 1;
            visit(Line { number, text: trim(&rest[..at]), is_whole: true })?;
            rest = &rest[at + 1..];
        }
        if ended.is_some() || !rest.is_empty() {
            number += 1;
            visit(Line { number, text: trim(rest), is_whole: ended.is_some() })?;
        }
    }
}

/// The lines of a file's head, for recognising its format.
pub fn of(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ending = if head.contains(&b'\n') { b'\n' } else { b'\r' };
    head.split(move |&byte| byte == ending).map(trim)
}

/// Files that were joined have byte order marks in the middle.
fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}

/// Whether PHP or a profiler wrote the line to stderr. PHP's own end in a number, as folded stacks do.
pub fn is_message(line: &[u8]) -> bool {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(\[[^\];]*\d\d:\d\d[^\];]*\] |PHP (\s|[A-Z])|[A-Za-z][\w -]*:( |$)|#\d+ |thrown in )")
            .expect("the pattern is constant")
    });
    MESSAGE.is_match(line)
}

pub fn number<T: FromStr>(digits: &[u8]) -> Option<T> {
    digits.iter().all(u8::is_ascii_digit).then(|| str::from_utf8(digits).ok()?.parse().ok())?
}

pub fn split_first(text: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(at, text).map(|index| (&text[..index], &text[index + 1..]))
}

pub fn split_last(text: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    memchr::memrchr(at, text).map(|index| (&text[..index], &text[index + 1..]))
}

/// The start of a line, safe to print.
pub fn quote(line: &[u8]) -> String {
    let text = Text::new(&line[..line.len().min(100)]);
    let shown = &text[..text.floor_char_boundary(60)];
    format!("\"{shown}{}\"", if shown.len() < text.len() { "…" } else { "" })
}
