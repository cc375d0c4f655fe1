//! What is folded because it takes many values: segments of paths, the routes of one family, and hosts.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::raw::{RawName, RawRoute};
use super::segments::{self, outlier_limit};
use crate::model::{Route, Text};

/// With more than this many, a family's rarer routes go by its name, and a domain's rarer subdomains by `*`.
const MANY_ROUTES: usize = 50;
const MANY_SUBDOMAINS: usize = 20;

pub struct Folding {
    paths: HashMap<String, String>,
    routes: HashSet<Text>,
    hosts: HashSet<Text>,
    shows_hosts: bool,
}

impl Folding {
    /// Takes the routes of each stream, with their numbers of requests. Streams that are to be compared must be folded
    /// alike.
    pub fn learn<'a>(streams: impl IntoIterator<Item: IntoIterator<Item = (&'a RawRoute, u64)>>) -> Self {
        let mut paths = BTreeMap::<&str, u64>::new();
        let mut families = Families::default();
        let mut domains = Families::default();
        let mut shows_hosts = false;
        for stream in streams {
            let mut first_host = None;
            for (RawRoute { host, name, .. }, requests) in stream {
                match name {
                    RawName::Path(path) => *paths.entry(path).or_default() += requests,
                    RawName::OfFamily(route, family) => families.add(family, route, requests),
                    RawName::Fixed(_) => {}
                }
                if let Some(domain) = domain_of(host) {
                    domains.add(domain, host, requests);
                }
                shows_hosts |= !host.is_empty() && *first_host.get_or_insert(host) != host;
            }
        }
        Self {
            paths: segments::fold(&paths),
            routes: families.rare(MANY_ROUTES),
            hosts: domains.rare(MANY_SUBDOMAINS),
            shows_hosts,
        }
    }

    /// The result can be folded again, among the routes of a longer stream.
    pub fn fold(&self, raw: &RawRoute) -> RawRoute {
        let name = match &raw.name {
            RawName::OfFamily(route, family) if self.routes.contains(route) => RawName::Fixed(family.clone()),
            RawName::Path(path) => RawName::Path(self.paths.get(path).unwrap_or(path).clone()),
            name => name.clone(),
        };
        let host = match domain_of(&raw.host) {
            Some(domain) if self.hosts.contains(&raw.host) => Text::new(format!("*.{domain}")),
            _ => raw.host.clone(),
        };
        RawRoute { host, name, query: raw.query.clone() }
    }

    pub fn route(&self, raw: &RawRoute) -> Route {
        let route = self.fold(raw).route();
        if self.shows_hosts { route } else { Route { host: Text::default(), ..route } }
    }
}

/// What a name is a subdomain of. An address has none, and neither `com` nor `co.uk` is a site's domain.
fn domain_of(host: &str) -> Option<&str> {
    let (_, domain) = host.split_once('.')?;
    let (name, suffix) = domain.split_once('.')?;
    let is_sites = name.len() > 3 || suffix.contains('.');
    (is_sites && domain.contains(|c: char| c.is_ascii_alphabetic())).then_some(domain)
}

/// The requests of each member of each family.
#[derive(Default)]
struct Families<'a>(HashMap<&'a str, HashMap<&'a Text, u64>>);

impl<'a> Families<'a> {
    fn add(&mut self, family: &'a str, member: &'a Text, requests: u64) {
        *self.0.entry(family).or_default().entry(member).or_default() += requests;
    }

    /// The members that don't stand out, of the families that have more than `many`.
    fn rare(self, many: usize) -> HashSet<Text> {
        let mut rare = HashSet::default();
        for members in self.0.into_values().filter(|members| members.len() > many) {
            let limit = outlier_limit(members.values().copied().collect());
            rare.extend(
                members.into_iter().filter(|&(_, requests)| requests < limit).map(|(member, _)| member.clone()),
            );
        }
        rare
    }
}
