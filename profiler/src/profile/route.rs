//! Routes: request paths with their ids folded, so that `/user/7` and `/user/8` count as one.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::{Captures, Regex};

use super::{Dictionary, TableOf, Text, UrlId};

/// Slugs and scanners make routes without end, so those after this many share one.
pub const MAX_ROUTES: usize = 2000;
pub const OTHER_ROUTES: &str = "[other routes]";

/// A run of hexadecimal digits is a hash from this length on, and any other run of letters and digits from the next.
const SHORTEST_HEX: usize = 12;
const SHORTEST_TOKEN: usize = 20;

/// A percent escape comes first, so that its digits aren't taken for a number.
static WORDS: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
    let pattern = format!("%[[:xdigit:]]{{2}}|({uuid})|([12][0-9]{{3}}-[01][0-9]-[0-3][0-9])|([[:alnum:]]+)");
    Regex::new(&pattern).expect("the pattern is fixed")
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

/// What isn't a path is the name of a request function, and stays as it is.
pub fn route_of(url: &Text) -> Text {
    if !url.starts_with('/') {
        return url.clone();
    }
    let fold = |found: &Captures<'_>| match (found.get(1), found.get(2), found.get(3)) {
        (Some(_), ..) => "{uuid}".to_owned(),
        (_, Some(_), _) => "{date}".to_owned(),
        (.., Some(word)) => placeholder(word.as_str().as_bytes()).unwrap_or(word.as_str()).to_owned(),
        _ => found[0].to_owned(),
    };
    Text::new(&*WORDS.replace_all(url, fold))
}

fn placeholder(word: &[u8]) -> Option<&'static str> {
    let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_hex = word.len() >= SHORTEST_HEX && word.iter().all(u8::is_ascii_hexdigit);
    match digits {
        _ if digits == word.len() => Some("{n}"),
        _ if is_hex => Some("{hash}"),
        2.. if word.len() >= SHORTEST_TOKEN => Some("{hash}"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{Dictionary, MAX_ROUTES, OTHER_ROUTES, Routes, Text, route_of};

    #[test]
    fn ids_are_folded_and_words_are_kept() {
        for (path, route) in [
            ("/user/7/orders/1234", "/user/{n}/orders/{n}"),
            ("/post-7/img_12.png", "/post-{n}/img_{n}.png"),
            ("/f/123e4567-e89b-12d3-a456-426614174000.pdf", "/f/{uuid}.pdf"),
            ("/blob/9e107d9d372bb6826bd81d3542a419d6", "/blob/{hash}"),
            ("/job/01ARZ3NDEKTSV4RRFFQ69G5FAV", "/job/{hash}"),
            ("/report/2026-03-01", "/report/{date}"),
        ] {
            assert_eq!(&*route_of(&Text::new(path)), route);
        }
        for kept in ["/wp-json/wp/v2/feed", "/oauth2/decade", "/a%20/caf%C3%A9", "/internationalisations", "job_2"] {
            assert_eq!(&*route_of(&Text::new(kept)), kept);
        }
    }

    #[test]
    fn late_routes_share_a_name_and_early_ones_keep_theirs() {
        let (mut names, mut routes) = (Dictionary::default(), Routes::default());
        let mut name = |path: String| {
            let url = names.urls.intern(Text::new(path));
            let route = routes.of(&names, url);
            routes.name(route).to_owned()
        };
        (0..MAX_ROUTES).for_each(|n| assert_eq!(name(format!("/p{n}/1")), format!("/p{n}/{{n}}")));
        assert_eq!([name("/late".to_owned()), name("/p0/2".to_owned())], [OTHER_ROUTES, "/p0/{n}"]);
    }
}
