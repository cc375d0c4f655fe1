//! The counters of requests and of calls to other servers. Their number is bounded, whatever clients send.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::analysis::route::OTHER_ROUTES;
use crate::model::{CallKind, CompletedRequest, Frame, Process, SQLITE, Sample, Text};

/// The upper bounds of the histogram, in seconds.
pub const BUCKETS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];
const MAX_ROUTES: usize = 300;
/// Of each kind.
const MAX_SERVICES: usize = 20;
const MAX_POOLS: usize = 100;
const OTHER_SERVICES: &str = "[other services]";
const OTHER_POOLS: &str = "[other pools]";

#[derive(Clone, Default)]
pub struct RequestTotals {
    /// By pool, method and route.
    pub routes: BTreeMap<[Text; 3], RouteTotals>,
    pub services: BTreeMap<CallKind, BTreeMap<Text, ServiceTotals>>,
    /// For how long each pool has had no free worker.
    pub full_pools: BTreeMap<Text, Duration>,
}

#[derive(Clone, Default)]
pub struct RouteTotals {
    /// By the first digit of the status; 0 where there was none.
    pub by_status: BTreeMap<u16, u64>,
    pub errors: u64,
    /// How many took no longer than each of [`BUCKETS`].
    pub within: [u64; BUCKETS.len()],
    pub time: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct ServiceTotals {
    /// `None` where they can't be counted.
    pub calls: Option<u64>,
    pub time: Duration,
}

impl RequestTotals {
    pub fn add_request(&mut self, process: &Process, request: &CompletedRequest, route: Text) {
        let key = [process.pool.clone(), request.method.standard(), route];
        let other = || [Text::default(), Text::default(), Text::new(OTHER_ROUTES)];
        let totals = bounded(&mut self.routes, key, MAX_ROUTES, other);
        *totals.by_status.entry(request.outcome.status.unwrap_or(0) / 100).or_default() += 1;
        totals.errors += u64::from(request.outcome.is_error());
        totals.time += request.length();
        for (within, bound) in totals.within.iter_mut().zip(BUCKETS) {
            *within += u64::from(request.length().as_secs_f64() <= bound);
        }
    }

    pub fn add_call(&mut self, statement: &Frame, call: &Sample) {
        let Some(kind) = statement.call_kind() else { return };
        // The address of a web service changes more often than its name does.
        let service = statement.http_call().map_or_else(|| statement.file.clone(), |call| Text::new(call.host));
        let totals =
            bounded(self.services.entry(kind).or_default(), service, MAX_SERVICES, || Text::new(OTHER_SERVICES));
        totals.time += Duration::from_nanos(call.value);
        if &*statement.file != SQLITE {
            *totals.calls.get_or_insert(0) += call.count;
        }
    }

    pub fn add_full_pool(&mut self, worker: &Process, time: Duration) {
        *bounded(&mut self.full_pools, worker.pool.clone(), MAX_POOLS, || Text::new(OTHER_POOLS)) += time;
    }

    /// The same totals, with no name of a pool, a route or a server.
    pub fn without_names(&self) -> Self {
        let mut all = Self::default();
        for route in self.routes.values() {
            let sum = all.routes.entry(Default::default()).or_default();
            route.by_status.iter().for_each(|(&class, count)| *sum.by_status.entry(class).or_default() += count);
            sum.within.iter_mut().zip(route.within).for_each(|(sum, within)| *sum += within);
            sum.errors += route.errors;
            sum.time += route.time;
        }
        for (&kind, services) in &self.services {
            let calls = services.values().filter_map(|service| service.calls).reduce(|a, b| a + b);
            let time = services.values().map(|service| service.time).sum();
            all.services.insert(kind, [(Text::default(), ServiceTotals { calls, time })].into());
        }
        for time in self.full_pools.values() {
            *all.full_pools.entry(Text::default()).or_default() += *time;
        }
        all
    }
}

impl RouteTotals {
    pub fn count(&self) -> u64 {
        self.by_status.values().sum()
    }
}

/// Once there are `most` keys, new ones share the `other`.
fn bounded<K: Ord, V: Default>(map: &mut BTreeMap<K, V>, key: K, most: usize, other: impl Fn() -> K) -> &mut V {
    let key = if map.len() < most || map.contains_key(&key) { key } else { other() };
    map.entry(key).or_default()
}
