//! What one request is called, before its route is folded with those of others.

use super::ids::{decoded, fold_ids};
use super::pattern::RoutePattern;
use crate::model::{Route, RouteName, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RawRoute {
    pub host: Text,
    pub name: RawName,
    /// The keys of the query that were kept, with their `?`.
    pub query: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RawName {
    Fixed(Text),
    /// A route, and what to call it if it is one of many.
    OfFamily(Text, Text),
    Path(String),
}

impl RawRoute {
    /// `taught` gives the route that other requests have shown a path to be on.
    pub fn new(url: &str, read: &RouteName, given: &[RoutePattern], taught: impl Fn(&str) -> Option<Text>) -> Self {
        // What is no path is a job's name.
        let is_path = url.starts_with('/');
        let (path, query) = url.split_at(url.find('?').filter(|_| is_path).unwrap_or(url.len()));
        let plain_path = decoded(path);
        let name = match given.iter().find(|pattern| pattern.matches(&plain_path)) {
            Some(pattern) => RawName::Fixed(pattern.text.clone()),
            None if !read.family.is_empty() => RawName::OfFamily(read.route.clone(), read.family.clone()),
            None if !read.route.is_empty() => RawName::Fixed(read.route.clone()),
            None => match taught(&plain_path) {
                Some(route) => RawName::Fixed(route),
                None if is_path => RawName::Path(fold_ids(path)),
                None => RawName::Fixed(Text::new(fold_ids(path))),
            },
        };
        Self { host: read.host.clone(), name, query: fold_ids(&format!("/{query}")).split_off(1) }
    }

    /// With its host, and with nothing more folded.
    pub fn route(&self) -> Route {
        let name: &str = match &self.name {
            RawName::Fixed(route) | RawName::OfFamily(route, _) => route,
            RawName::Path(path) => path,
        };
        // An ajax action's route has its query already.
        let query = if name.ends_with(&self.query) { "" } else { &self.query };
        Route { host: self.host.clone(), name: Text::new(format!("{name}{query}")) }
    }
}
