//! The route of each request of a stream.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::folding::Folding;
use super::survey::{Reading, Readings, Unfolded};
use crate::model::{Method, Request, Route, RouteId, TableOf, Text, Thread, UrlId};

/// Scanners make routes without end, so those with the fewest requests beyond this many share one.
pub const MAX_ROUTES: usize = 2000;
pub const OTHER_ROUTES: &str = "[other routes]";

pub struct Routes {
    pub table: TableOf<Route>,
    readings: Readings,
    ids: HashMap<(UrlId, Reading), RouteId>,
    other: RouteId,
}

impl Routes {
    /// Only the requests that are `wanted` take up room among the [`MAX_ROUTES`]. That is also given their host.
    pub fn new(
        Unfolded { readings, groups }: Unfolded,
        folding: &Folding,
        wanted: impl Fn(UrlId, Option<Method>, &Route, &str) -> bool,
    ) -> Self {
        let mut by_route = BTreeMap::<Route, (u64, Vec<_>)>::new();
        for group in &groups {
            let route = folding.route(&group.route);
            if !wanted(group.key.0, group.key.1.method, &route, &group.route.host) {
                continue;
            }
            let (requests, keys) = by_route.entry(route).or_default();
            *requests += group.requests;
            keys.push(group.key);
        }
        let mut ranked = Vec::from_iter(by_route);
        ranked.sort_by_key(|&(_, (requests, _))| Reverse(requests));
        let mut table = TableOf::default();
        let other = table.intern(Route { host: Text::default(), name: Text::new(OTHER_ROUTES) });
        let mut ids = HashMap::default();
        for (rank, (route, (_, keys))) in ranked.into_iter().enumerate() {
            let id = if rank < MAX_ROUTES { table.intern(route) } else { other };
            ids.extend(keys.into_iter().map(|key| (key, id)));
        }
        Self { table, readings, ids, other }
    }

    /// `None` for a request with no URL.
    #[inline]
    pub fn of(&self, thread: Thread, request: Request) -> Option<RouteId> {
        request.url.map(|_| self.of_wanted(thread, request).unwrap_or(self.other))
    }

    /// `None` for one that isn't wanted too.
    #[inline]
    pub fn of_wanted(&self, thread: Thread, request: Request) -> Option<RouteId> {
        self.ids.get(&self.readings.of(thread, Request { route: None, ..request })?).copied()
    }

    pub fn is_any_wanted(&self) -> bool {
        !self.ids.is_empty()
    }
}
