//! A route that is written as a pattern: `/shop/{item}` or `/docs/*`.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::ids::decoded;
use crate::model::Text;

const MAX_LENGTH: usize = 1024;

/// A placeholder, which may have a router's own rule after its name; a star; or plain text.
static PARTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\w+(?::[^{}]*)?\}|\*|[^{}*]+|.").expect("the pattern is fixed"));

#[derive(Clone, Debug)]
pub struct RoutePattern {
    pub text: Text,
    regex: Regex,
}

impl FromStr for RoutePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !text.starts_with('/') {
            return Err("give a path that starts with /, such as '/shop/{item}', with no method or host before it");
        }
        if text.contains('?') {
            return Err("a route has no query; to tell requests apart by a key of theirs, record with --query-key");
        }
        let mut regex = String::new();
        for part in PARTS.find_iter(&decoded(text.trim_end_matches('/'))) {
            match part.as_str() {
                "{" | "}" => {
                    return Err("a placeholder is a name in braces, such as {item}; * stands for several segments");
                }
                "*" => regex.push_str(".*"),
                placeholder if placeholder.starts_with('{') => regex.push_str("[^/]+"),
                plain => regex.push_str(&regex::escape(plain)),
            }
        }
        let regex = Regex::new(&format!("^{regex}/?$")).ok().filter(|_| text.len() <= MAX_LENGTH);
        Ok(Self { text: Text::new(text), regex: regex.ok_or("give a pattern of at most 1,024 bytes")? })
    }
}

impl RoutePattern {
    /// `path` has been [decoded].
    pub(super) fn matches(&self, path: &str) -> bool {
        self.regex.is_match(path)
    }
}
