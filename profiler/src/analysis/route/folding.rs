//! What is folded because it takes many values: segments of paths, the routes of one family, and hosts.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::segments::{self, outlier_limit};
use super::survey::{Group, Name, Unfolded};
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
    /// Streams that are to be compared must be folded alike.
    pub fn learn(streams: &[&Unfolded]) -> Self {
        let mut paths = BTreeMap::<&str, u64>::new();
        let mut families = Families::default();
        let mut domains = Families::default();
        for group in streams.iter().flat_map(|stream| &stream.groups) {
            match &group.name {
                Name::Path(path) => *paths.entry(path).or_default() += group.requests,
                Name::OfFamily(route, family) => families.add(family, route, group.requests),
                Name::Fixed(_) => {}
            }
            if let Some(domain) = domain_of(&group.host) {
                domains.add(domain, &group.host, group.requests);
            }
        }
        let has_several_hosts = |stream: &&Unfolded| {
            let mut hosts = stream.groups.iter().map(|group| &group.host).filter(|host| !host.is_empty());
            hosts.next().is_some_and(|first| hosts.any(|host| host != first))
        };
        Self {
            paths: segments::fold(&paths),
            routes: families.rare(MANY_ROUTES),
            hosts: domains.rare(MANY_SUBDOMAINS),
            shows_hosts: streams.iter().any(has_several_hosts),
        }
    }

    pub(super) fn route(&self, group: &Group) -> Route {
        let name: &str = match &group.name {
            Name::OfFamily(route, family) if self.routes.contains(route) => family,
            Name::Fixed(route) | Name::OfFamily(route, _) => route,
            Name::Path(path) => self.paths.get(path).unwrap_or(path),
        };
        // An ajax action's route has its query already.
        let query = if name.ends_with(&group.query) { "" } else { &group.query };
        let host = match domain_of(&group.host) {
            _ if !self.shows_hosts => Text::default(),
            Some(domain) if self.hosts.contains(&group.host) => Text::new(format!("*.{domain}")),
            _ => group.host.clone(),
        };
        Route { host, name: Text::new(format!("{name}{query}")) }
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
