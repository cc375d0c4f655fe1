//! Takes in the requests of a stream, and works out what each is called before anything is folded.

use foldhash::HashMap;

use super::pattern::RoutePattern;
use super::raw::RawRoute;
use crate::model::{Dictionary, Event, Method, Request, RouteName, RouteNameId, Text, Thread, UrlId};

/// Of a framework's patterns, how many are tried on a request whose own route wasn't read.
const MAX_TAUGHT: usize = 500;

/// All that tells one request's route from that of another for the same path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Reading {
    name: Option<RouteNameId>,
    /// Only one that was seen to end has this. Its route has been read, if it had one.
    pub method: Option<Method>,
}

/// Memory follows paths, and the requests that differ from the first for their path.
#[derive(Debug, Default)]
pub struct RouteSurvey {
    open: HashMap<Thread, (Request, Option<RouteNameId>)>,
    readings: Readings,
    counts: HashMap<(UrlId, Reading), u64>,
    /// Those that the captures were given.
    recorded_patterns: Vec<Text>,
}

#[derive(Debug, Default)]
pub(super) struct Readings {
    usual: HashMap<UrlId, Reading>,
    unusual: HashMap<(Thread, Request), Reading>,
}

/// The result of a survey.
pub struct Unfolded {
    pub(super) readings: Readings,
    /// In the order of their keys.
    pub(super) groups: Vec<Group>,
}

/// The requests for one path that have one reading.
pub(super) struct Group {
    pub key: (UrlId, Reading),
    pub requests: u64,
    pub route: RawRoute,
}

impl RouteSurvey {
    #[inline]
    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        if let Event::Start(capture) = event {
            let new = names.captures[capture].routes.iter().filter(|&text| !self.recorded_patterns.contains(text));
            self.recorded_patterns.extend(new.cloned().collect::<Vec<_>>());
        }
        let Some((thread, request)) = event.owner().filter(|(_, request)| request.url.is_some()) else { return };
        if self.open.get(&thread).is_none_or(|(open, _)| *open != request)
            && let Some((left, name)) = self.open.insert(thread, (request, None))
        {
            self.add_request(thread, left, name, None);
        }
        if let Event::Routed(routed) = event {
            self.open.insert(thread, (request, Some(routed.name)));
        } else if let Event::Completed(completed) = event
            && let Some((_, name)) = self.open.remove(&thread)
        {
            self.add_request(thread, request, name, Some(completed.method));
        }
    }

    /// In place of its events. It has a method if it was seen to end.
    pub fn add_request(&mut self, thread: Thread, request: Request, name: Option<RouteNameId>, method: Option<Method>) {
        let Some(url) = request.url else { return };
        let reading = Reading { name, method };
        *self.counts.entry((url, reading)).or_default() += 1;
        if *self.readings.usual.entry(url).or_insert(reading) != reading {
            self.readings.unusual.insert((thread, request), reading);
        }
    }

    /// `patterns` go ahead of those that were recorded.
    pub fn finish(mut self, names: &Dictionary, patterns: &[RoutePattern]) -> Unfolded {
        for (thread, (request, name)) in std::mem::take(&mut self.open) {
            self.add_request(thread, request, name, None);
        }
        let recorded = self.recorded_patterns.iter().filter_map(|text| text.parse().ok());
        let given: Vec<_> = patterns.iter().cloned().chain(recorded).collect();
        let mut counts = Vec::from_iter(self.counts);
        counts.sort_unstable();
        let taught = Taught::new(&counts, names);
        let unread = RouteName::default();
        let group = |(key @ (url, reading), requests): ((UrlId, Reading), u64)| {
            let read = reading.name.map_or(&unread, |name| &names.route_names[name]);
            let taught = |path: &str| taught.route(url, path, reading.method.is_some()).cloned();
            Group { key, requests, route: RawRoute::new(&names.urls[url], read, &given, taught) }
        };
        Unfolded { readings: self.readings, groups: counts.iter().copied().map(group).collect() }
    }
}

impl Unfolded {
    /// Each with its number of requests. One can come several times.
    pub fn routes(&self) -> impl Iterator<Item = (&RawRoute, u64)> + Clone {
        self.groups.iter().map(|group| (&group.route, group.requests))
    }

    /// The position of a request's among [`Self::routes`].
    pub fn position_of(&self, thread: Thread, request: Request) -> Option<usize> {
        let key = self.readings.of(thread, request)?;
        self.groups.binary_search_by_key(&key, |group| group.key).ok()
    }
}

impl Readings {
    #[inline]
    pub(super) fn of(&self, thread: Thread, request: Request) -> Option<(UrlId, Reading)> {
        let url = request.url?;
        Some((url, *self.unusual.get(&(thread, request)).or_else(|| self.usual.get(&url))?))
    }
}

/// What the requests whose routes were read say of those whose routes weren't.
struct Taught<'a> {
    /// `None` for a path that has had several.
    by_url: HashMap<UrlId, Option<&'a Text>>,
    patterns: Vec<RoutePattern>,
}

impl<'a> Taught<'a> {
    fn new(counts: &[((UrlId, Reading), u64)], names: &'a Dictionary) -> Self {
        let mut by_url = HashMap::default();
        let mut texts = Vec::new();
        for &((url, reading), _) in counts {
            let Some(name) = reading.name.map(|name| &names.route_names[name]).filter(|name| name.follows_path) else {
                continue;
            };
            by_url.entry(url).or_insert(Some(&name.route)).take_if(|known| **known != name.route);
            texts.push(&name.route);
        }
        texts.sort_unstable();
        texts.dedup();
        // With only some of the patterns, a single match would prove nothing.
        let patterns = texts.iter().filter(|_| texts.len() <= MAX_TAUGHT).filter_map(|text| text.parse().ok());
        Self { by_url, patterns: patterns.collect() }
    }

    fn route(&self, url: UrlId, path: &str, is_whole: bool) -> Option<&Text> {
        if let Some(&known) = self.by_url.get(&url) {
            return known;
        }
        let mut matching = self.patterns.iter().filter(|pattern| !is_whole && pattern.matches(path));
        matching.next().filter(|_| matching.next().is_none()).map(|only| &only.text)
    }
}
