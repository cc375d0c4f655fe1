//! Sums the calls to other servers by statement. Memory follows statements, stacks and routes, not calls.

mod caller;
mod change;
mod difference;
mod loops;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

pub use self::caller::{caller_of, is_library};
pub use self::change::{StatementChange, statement_changes};
pub use self::difference::StatementComparison;
pub use self::loops::Loops;
use super::traffic::Lengths;
use crate::model::{
    CallKind, CompletedRequest, Dictionary, Event, FrameId, Method, Metric, Profile, Request, RouteId, SQLITE, Sample,
    Site, StackId, Text, Thread, Weight,
};

/// Takes shaped events.
pub struct CallMeter {
    /// Only its summary and its total are kept.
    profile: Profile,
    statements: HashMap<FrameId, Sums>,
    /// The request that each thread last made a call in, and that request's calls. A stack ends in its statement.
    open: HashMap<Thread, (Request, HashMap<StackId, Weight>)>,
    /// How many requests were seen whole.
    requests: HashMap<(Method, RouteId), u64>,
}

#[derive(Default)]
struct Sums {
    lengths: Lengths,
    slowest: u64,
    by_stack: HashMap<StackId, Weight>,
    by_route: HashMap<(Method, RouteId), (Repeats, HashMap<StackId, Weight>)>,
}

/// How often a statement ran in the requests that were seen whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Repeats {
    /// Those that ran it at all.
    pub requests: u64,
    pub calls: u64,
    /// In any one.
    pub most: u64,
    /// The sum of the square of each one's count.
    squares: f64,
}

pub struct Calls {
    /// It has the summary and the total, and no stacks.
    pub profile: Profile,
    /// The costliest first, as the services are.
    pub statements: Vec<StatementRow>,
    pub services: Vec<Service>,
    /// How many were seen whole, by route.
    requests: BTreeMap<String, u64>,
}

pub struct StatementRow {
    pub kind: CallKind,
    pub text: Text,
    pub peer: Text,
    /// Nanoseconds, and calls.
    pub total: Weight,
    lengths: Lengths,
    pub slowest: u64,
    /// The commonest first.
    pub callers: Vec<Caller>,
    by_route: BTreeMap<String, OnRoute>,
}

/// A statement in one route's whole requests.
struct OnRoute {
    repeats: Repeats,
    callers: Vec<Caller>,
}

pub struct Caller {
    pub function: Text,
    /// Empty where no PHP code was running.
    pub file: Text,
    pub line: u32,
    pub total: Weight,
}

pub struct Service {
    /// That of its costliest statement, other than connecting and the like.
    pub kind: CallKind,
    pub peer: Text,
    /// The count leaves out connecting and the like, unless there is nothing else. The time has it.
    pub total: Weight,
}

impl Default for CallMeter {
    fn default() -> Self {
        Self {
            profile: Profile::new(Metric::Io),
            statements: HashMap::default(),
            open: HashMap::default(),
            requests: HashMap::default(),
        }
    }
}

impl CallMeter {
    pub fn add(&mut self, names: &Dictionary, event: Event) {
        match event {
            Event::Sample(sample) if sample.metric == Metric::Io => self.call(names, &sample),
            Event::Sample(_) | Event::Alloc(_) | Event::Access(_) => return,
            Event::Completed(completed) => self.completed(names, &completed),
            Event::End { .. } => self.open.clear(),
            _ => {}
        }
        self.profile.summary.add_event(names, event);
    }

    fn call(&mut self, names: &Dictionary, sample: &Sample) {
        let Some((callers, leaf)) = names.stacks.pop(sample.stack) else { return };
        self.profile.add(StackId::EMPTY, Weight::of(sample));
        let sums = self.statements.entry(leaf.frame).or_default();
        *sums.by_stack.entry(callers).or_default() += Weight::of(sample);
        if sample.count == 0 {
            return;
        }
        if !names.frames[leaf.frame].is_thinned() {
            sums.lengths.add(Duration::from_nanos(sample.value));
            sums.slowest = sums.slowest.max(sample.value);
        }
        if sample.request.url.is_some() {
            let (request, counts) = self.open.entry(sample.thread).or_default();
            if std::mem::replace(request, sample.request) != sample.request {
                counts.clear();
            }
            *counts.entry(sample.stack).or_default() += Weight::of(sample);
        }
    }

    fn completed(&mut self, names: &Dictionary, completed: &CompletedRequest) {
        let Some(route) = completed.request.route.map(|route| (completed.method, route)) else { return };
        *self.requests.entry(route).or_default() += 1;
        let open = self.open.remove(&completed.thread).filter(|(request, _)| *request == completed.request);
        let mut counts = HashMap::<FrameId, u64>::default();
        for (stack, weight) in open.map(|(_, stacks)| stacks).unwrap_or_default() {
            let Some((callers, leaf)) = names.stacks.pop(stack) else { continue };
            *counts.entry(leaf.frame).or_default() += weight.count;
            let (_, by_stack) = self.statements.entry(leaf.frame).or_default().by_route.entry(route).or_default();
            *by_stack.entry(callers).or_default() += weight;
        }
        for (statement, calls) in counts {
            let (repeats, _) = self.statements.entry(statement).or_default().by_route.entry(route).or_default();
            repeats.add(Repeats { requests: 1, calls, most: calls, squares: (calls as f64).powi(2) });
        }
    }

    pub fn finish(self, names: &Dictionary) -> Calls {
        let name = |(method, route): (Method, RouteId)| {
            format!("{} {}", method.text(), names.routes[route]).trim_start().to_owned()
        };
        let mut statements = Vec::new();
        let mut sites = HashMap::default();
        for (frame, Sums { lengths, slowest, by_stack, by_route }) in self.statements {
            let frame = &names.frames[frame];
            let mut on_route = |(route, (repeats, by_stack))| {
                (name(route), OnRoute { repeats, callers: callers(by_stack, names, &mut sites) })
            };
            let by_route = by_route.into_iter().map(&mut on_route).collect();
            let callers = callers(by_stack, names, &mut sites);
            let total = callers.iter().map(|caller| caller.total).sum();
            statements.push(StatementRow {
                kind: frame.call_kind().unwrap_or(CallKind::Other),
                text: frame.name.clone(),
                peer: frame.file.clone(),
                total,
                lengths,
                slowest,
                callers,
                by_route,
            });
        }
        statements.sort_by_cached_key(|row| {
            (Reverse((row.total.value, row.total.count)), row.text.clone(), row.peer.clone())
        });
        let requests = self.requests.iter().map(|(&route, &count)| (name(route), count)).collect();
        Calls { profile: self.profile, services: services(&statements), statements, requests }
    }
}

impl Calls {
    /// Whether the captures followed calls, so that one that isn't here wasn't made.
    pub fn were_recorded(&self) -> bool {
        self.profile.summary.has_calls()
    }
}

impl Repeats {
    fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.calls += other.calls;
        self.most = self.most.max(other.most);
        self.squares += other.squares;
    }
}

impl Service {
    /// As for a [statement](StatementRow::is_counted).
    pub fn is_counted(&self) -> bool {
        &*self.peer != SQLITE
    }
}

impl StatementRow {
    /// If not, its time is an estimate from samples.
    pub fn is_counted(&self) -> bool {
        &*self.peer != SQLITE
    }

    /// In nanoseconds, as the next is.
    pub fn mean(&self) -> Option<u64> {
        self.total.value.checked_div(self.total.count)
    }

    pub fn p95(&self) -> Option<u64> {
        (self.lengths.count() > 0).then(|| self.lengths.percentile(95).min(self.slowest))
    }

    /// Over all routes; `None` if no request that was seen whole ran it.
    pub fn repeats(&self) -> Option<Repeats> {
        let mut all = Repeats::default();
        self.by_route.values().for_each(|on_route| all.add(on_route.repeats));
        (all.requests > 0).then_some(all)
    }
}

/// `sites` remembers each stack's caller.
fn callers(
    by_stack: HashMap<StackId, Weight>,
    names: &Dictionary,
    sites: &mut HashMap<StackId, Option<Site>>,
) -> Vec<Caller> {
    let mut by_place = BTreeMap::<_, Weight>::new();
    for (stack, weight) in by_stack {
        let site = *sites.entry(stack).or_insert_with(|| caller_of(stack, names));
        let place = site.map(|site| (&names.frames[site.frame], site.line));
        let place = place.map(|(frame, line)| (frame.file.clone(), line, frame.name.clone()));
        *by_place.entry(place.unwrap_or_default()).or_default() += weight;
    }
    let caller = |((file, line, function), total)| Caller { function, file, line, total };
    let mut callers: Vec<_> = by_place.into_iter().map(caller).collect();
    callers.sort_by_key(|caller| Reverse((caller.total.count, caller.total.value)));
    callers
}

/// `statements` has the costliest first.
fn services(statements: &[StatementRow]) -> Vec<Service> {
    let mut by_peer = BTreeMap::<_, Vec<_>>::new();
    for row in statements {
        // Past the limit on statements, a call has a kind and no peer.
        by_peer.entry((&row.peer, row.peer.is_empty().then_some(row.kind))).or_default().push(row);
    }
    let service = |((peer, _), rows): ((&Text, _), Vec<&StatementRow>)| {
        let kind = rows.iter().map(|row| row.kind).find(|&kind| kind != CallKind::Other).unwrap_or(CallKind::Other);
        let part =
            |row: &StatementRow| Weight { count: if row.kind == kind { row.total.count } else { 0 }, ..row.total };
        let total = rows.into_iter().map(part).sum();
        Service { kind, peer: peer.clone(), total }
    };
    let mut services: Vec<_> = by_peer.into_iter().map(service).collect();
    services.sort_by_key(|service| Reverse(service.total.value));
    services
}
