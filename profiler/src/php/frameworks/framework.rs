//! What describes a framework, and the kinds of route that one can give.

use percent_encoding::percent_decode_str;

use crate::analysis::route::mask_secrets;
use crate::model::{RouteName, Text};
use crate::php::lookups::Facts;

pub const NOT_FOUND: &str = "[not found]";
const MAX_WORD: usize = 80;

pub struct Framework {
    /// A global or a class that shows it to be loaded. Nothing else is read without it.
    pub gate: &'static str,
    /// As `lookups::path` describes them. They are read as the response's headers are sent.
    pub paths: &'static [&'static str],
    /// From what was found, and the request's path. With `None`, the request goes by that path.
    pub route: fn(&Facts, &str) -> Option<RouteName>,
}

pub fn named(route: &str) -> RouteName {
    RouteName { route: Text::new(route), ..RouteName::default() }
}

/// A route that ends in a word that a client can choose. `None` unless that looks like a name.
pub fn one_of_many(start: &str, word: &str, family: &str) -> Option<RouteName> {
    let word = percent_decode_str(word).decode_utf8().ok()?;
    let is_name = word.len() <= MAX_WORD && word.chars().all(|c| c.is_alphanumeric() || "_-./:".contains(c));
    is_name.then(|| RouteName { family: Text::new(family), ..named(&format!("{start}{}", mask_secrets(&word))) })
}

/// A router's pattern, such as `products/{slug}`. In a worker it can be left over from an earlier request, so its
/// plain segments must be in the path.
pub fn pattern(pattern: &str, path: &str) -> Option<RouteName> {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let mut segments = path.split('/');
    // What follows a placeholder may be inside its regular expression, or optional.
    let start = pattern.split(['{', '[']).next().unwrap_or_default();
    let whole = if start.len() == pattern.len() { start } else { start.rsplit_once('/').unwrap_or_default().0 };
    let fits = whole.split('/').filter(|plain| !plain.is_empty()).all(|plain| segments.any(|segment| segment == plain));
    fits.then(|| RouteName { follows_path: true, ..named(&format!("/{}", pattern.trim_start_matches('/'))) })
}
