//! Routes: request paths with their ids and secrets folded, so that `/user/7` and `/user/8` count as one.

mod random;
mod secrets;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::{Captures, Regex};

pub use self::random::{is_random_base64, is_word};
pub use self::secrets::mask_secrets;
use crate::model::{Dictionary, TableOf, Text, UrlId};

/// Slugs and scanners make routes without end, so those after this many share one.
pub const MAX_ROUTES: usize = 2000;
pub const OTHER_ROUTES: &str = "[other routes]";

/// A percent escape comes first, so that its digits aren't taken for a number.
static WORDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("%[[:xdigit:]]{2}|([12][0-9]{3}-[01][0-9]-[0-3][0-9])|[[:alnum:]]+").expect("the pattern is fixed")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RouteId(Option<UrlId>);

impl RouteId {
    pub const OTHER: Self = Self(None);
}

/// The routes of one dictionary's URLs, up to [`MAX_ROUTES`] of them.
#[derive(Debug, Default)]
pub struct Routes {
    names: TableOf<Text>,
    by_url: HashMap<UrlId, RouteId>,
}

impl Routes {
    pub fn of(&mut self, names: &Dictionary, url: UrlId) -> RouteId {
        *self.by_url.entry(url).or_insert_with(|| {
            let route = route_of(&names.urls[url]);
            RouteId(if self.names.len() < MAX_ROUTES {
                Some(self.names.intern(route))
            } else {
                self.names.find(&route)
            })
        })
    }

    pub fn name(&self, route: RouteId) -> &str {
        route.0.map_or(OTHER_ROUTES, |id| &self.names[id])
    }
}

/// What has no path in it is the name of a request function, and stays as it is.
pub fn route_of(url: &Text) -> Text {
    if !url.contains(['/', '%', '@']) {
        return url.clone();
    }
    let fold = |found: &Captures<'_>| match &found[0] {
        _ if found.get(1).is_some() => "{date}".to_owned(),
        word if word.bytes().all(|byte| byte.is_ascii_digit()) => "{n}".to_owned(),
        word => word.to_owned(),
    };
    Text::new(&*WORDS.replace_all(&mask_secrets(url), fold))
}
