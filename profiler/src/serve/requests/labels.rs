//! Names a request's route as it ends. A report folds routes once it has seen them all; here a name, once given, has to
//! stay, so each kind of route has a fixed number of places.

use foldhash::{HashMap, HashSet};

use crate::analysis::route::{OTHER_ROUTES, RawName, RawRoute, RoutePattern};
use crate::model::words::shortened;
use crate::model::{Dictionary, Outcome, RouteNameId, Text, UrlId};

/// Of routes that are known only by their paths, and of those that have a value of `--query-key`.
const MAX_PATHS: usize = 100;
/// Such as WordPress's pages.
const MAX_OF_FAMILY: usize = 20;
/// In characters.
const MAX_LENGTH: usize = 200;
const MAX_REMEMBERED: usize = 10_000;

pub struct RouteLabels {
    patterns: Vec<RoutePattern>,
    remembered: HashMap<(UrlId, Option<RouteNameId>), RawRoute>,
    paths: HashSet<Text>,
    queries: HashSet<Text>,
    families: HashMap<Text, HashSet<Text>>,
}

impl RouteLabels {
    pub fn new(patterns: Vec<RoutePattern>) -> Self {
        Self {
            patterns,
            remembered: HashMap::default(),
            paths: HashSet::default(),
            queries: HashSet::default(),
            families: HashMap::default(),
        }
    }

    pub fn raw_route(&mut self, names: &Dictionary, url: UrlId, read: Option<RouteNameId>) -> &RawRoute {
        if self.remembered.len() == MAX_REMEMBERED {
            self.forget_urls();
        }
        self.remembered.entry((url, read)).or_insert_with(|| {
            let read = read.map(|name| names.route_names[name].clone()).unwrap_or_default();
            RawRoute::new(&names.urls[url], &read, &self.patterns, |_| None)
        })
    }

    pub fn forget_urls(&mut self) {
        self.remembered.clear();
    }

    pub fn label(&mut self, raw: &RawRoute, outcome: Outcome) -> Text {
        let name = Text::new(shortened(&raw.route().name, MAX_LENGTH));
        // A scanner's requests are refused, and take no place.
        let is_served = !matches!(outcome.status, Some(400..500));
        let has_place = |places: &mut HashSet<Text>, most: usize| {
            places.contains(&name) || is_served && places.len() < most && places.insert(name.clone())
        };
        if !raw.query.is_empty() {
            return match has_place(&mut self.queries, MAX_PATHS) {
                true => name,
                false => self.label(&RawRoute { query: String::new(), ..raw.clone() }, outcome),
            };
        }
        match &raw.name {
            RawName::Path(_) if !has_place(&mut self.paths, MAX_PATHS) => Text::new(OTHER_ROUTES),
            RawName::OfFamily(_, family)
                if !has_place(self.families.entry(family.clone()).or_default(), MAX_OF_FAMILY) =>
            {
                family.clone()
            }
            _ => name,
        }
    }
}
