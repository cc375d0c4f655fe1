//! Which samples a report is about, and the passes over the inputs that find them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, anyhow, bail, ensure};

use super::Input;
use crate::analysis::access::{AccessEstimator, Accesses};
use crate::analysis::aggregate::Aggregator;
use crate::analysis::allocations::ledger::{Bounds, Ledger, Observer, UnknownStacks};
use crate::analysis::group::Group;
use crate::analysis::joining::CaptureJoiner;
use crate::analysis::route::{Folding, RoutePattern, RouteSurvey, Routes, Unfolded};
use crate::analysis::select::{RequestChoice, Selection, Selector, StreamIndex, TimeRange};
use crate::analysis::shape::{Shape, Shaper};
use crate::analysis::traffic::TrafficMeter;
use crate::model::{
    AllocChange, AllocSummary, CaptureSummary, Dictionary, Event, Metric, Profile, RequestId, Route, RouteId, Sample,
    Text,
};
use crate::recording::import;

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// By default, the first of those that the inputs hold.
    pub metric: Option<Metric>,
    pub selection: Selection,
    pub shape: Shape,
    /// The user's own.
    pub routes: Vec<RoutePattern>,
    pub reverse: bool,
    /// Of a snapshot: show private data, and show what refers to the object with this id.
    pub values: bool,
    pub object: Option<u32>,
}

impl Query {
    /// With `--reverse`, how many frames stay at the root.
    pub(super) fn reversed(&self) -> Option<usize> {
        self.reverse.then_some(self.shape.group_by.len())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no request is on a route of that name; `--view requests` lists them, and --url takes a pattern")]
pub struct NoSuchRoute;

/// What must be known before the first event, beyond what the query itself needs.
#[derive(Clone, Copy)]
pub struct Needs {
    pub metric: bool,
    pub routes: bool,
}

/// Inputs that are ready for the pass that yields their events.
pub struct Scan<'a> {
    query: &'a Query,
    inputs: &'a [Input],
    names: Dictionary,
    selector: Selector,
    /// Until the routes are [folded](Self::fold_routes), if they are needed.
    unfolded: Option<Unfolded>,
    /// Known in advance only if it was named or asked for.
    pub metric: Option<Metric>,
    /// Whether any capture followed the calls to other servers. It is known in advance if routes are needed.
    pub has_calls: bool,
}

impl<'a> Scan<'a> {
    /// Reads the inputs once through, if the query or `needs` call for it. Its routes are yet to be folded.
    pub fn new(query: &'a Query, inputs: &'a [Input], needs: Needs) -> anyhow::Result<Self> {
        let mut names = Dictionary::default();
        let mut survey = StreamIndex::new(&query.selection);
        let needs_routes =
            needs.routes || query.shape.group_by.contains(&Group::Url) || !query.selection.routes.is_empty();
        let mut routes = needs_routes.then(RouteSurvey::default);
        let needs_times = query.selection.needs_times();
        if needs_times || needs_routes || (needs.metric && query.metric.is_none()) {
            for input in inputs {
                input.replay(&mut names, |names, event| {
                    if needs_times && matches!(event, Event::Sample(sample) if sample.time.0 == 0) {
                        bail!(
                            "{} keeps no times; leave out --from, --to, --since, --until, --slower-than and --request",
                            input.name
                        );
                    }
                    survey.add_event(names, event);
                    if let Some(routes) = &mut routes {
                        routes.add_event(names, event);
                    }
                    Ok(())
                })?;
            }
        }
        for mark in query.selection.marks() {
            survey.marks.check(mark).map_err(|cause| anyhow!(cause))?;
        }
        let metric = query.metric.or(Metric::default_of(&survey.metrics));
        let has_calls = survey.metrics.contains(&Metric::Io);
        let unfolded = routes.map(|routes| routes.finish(&names, &query.routes));
        Ok(Self {
            query,
            inputs,
            names,
            selector: Selector::new(&query.selection, survey),
            unfolded,
            metric,
            has_calls,
        })
    }

    /// Folds the routes of all alike, and then picks the request of each that `--request slowest` means.
    pub fn fold_routes(scans: &mut [&mut Self]) -> anyhow::Result<()> {
        let folding = Folding::learn(scans.iter().filter_map(|scan| scan.unfolded.as_ref()).map(Unfolded::routes));
        for scan in scans {
            let Self { query: Query { selection, .. }, names, selector, .. } = scan;
            if let Some(unfolded) = scan.unfolded.take() {
                let wanted = |url, method, route: &_, host: &_| {
                    selection.keeps_url(&names.urls[url]) && selection.keeps_route(method, route, host)
                };
                let routes = Routes::new(unfolded, &folding, wanted);
                ensure!(selection.routes.is_empty() || routes.is_any_wanted(), NoSuchRoute);
                names.routes = routes.table.clone();
                selector.routes = Some(routes);
            }
            if selection.request == Some(RequestChoice::Slowest) {
                scan.selector.request = Some(scan.slowest()?);
            }
        }
        Ok(())
    }

    /// One that was never seen to end lasts until its last sample.
    fn slowest(&mut self) -> anyhow::Result<RequestId> {
        let mut meter = TrafficMeter::with_slowest(1);
        self.names.routes.intern(Route::default());
        for input in self.inputs {
            input.replay(&mut self.names, |names, mut event| {
                let is_kept = match &event {
                    Event::Sample(sample) => self.selector.keeps(names, sample),
                    Event::Completed(completed) => self.selector.keeps_completed(names, completed),
                    Event::Responded(sent) => self.selector.keeps_request(names, sent.thread, sent.request),
                    _ => true,
                };
                if let Some((_, request)) = event.owner_mut() {
                    request.route = request.url.map(|_| RouteId::at(0));
                }
                if is_kept {
                    meter.add(names, event);
                }
                Ok(())
            })?;
        }
        let slowest = meter.finish(Metric::Cpu).slowest.pop();
        Ok(slowest.context("there is no slowest request: none was recorded, or the filters keep none")?.id)
    }

    pub fn window(&self) -> TimeRange {
        self.selector.window
    }

    /// Feeds `visit` the selected events, not yet shaped, and then the samples that a ledger draws from them.
    pub fn run(
        mut self,
        observer: &mut impl Observer,
        mut visit: impl FnMut(&Dictionary, Event, EventOrigin) -> anyhow::Result<()>,
    ) -> anyhow::Result<ScanResult> {
        let mut ledger = Ledger::new(Bounds::new(&self.query.selection, &self.selector));
        let mut held = Vec::new();
        let mut watched = Vec::new();
        let mut has_request = false;
        let mut joiner = CaptureJoiner::default();
        let mut marks_waits = false;
        for input in self.inputs {
            let mut metrics = BTreeSet::new();
            let mut was_cut = false;
            input.replay(&mut self.names, |names, mut event| {
                if let Event::Sample(sample) = &mut event {
                    *sample = self.selector.window.clip(*sample);
                }
                if let Some(((thread, request), routes)) = event.owner_mut().zip(self.selector.routes.as_ref()) {
                    request.route = routes.of(*thread, *request);
                }
                let keeps = match &event {
                    Event::Sample(sample) => {
                        metrics.insert(sample.metric);
                        self.selector.keeps(names, sample)
                    }
                    Event::Alloc(alloc) => {
                        if matches!(alloc.change, AllocChange::Begin(_)) {
                            metrics.extend(Metric::OF_ALLOC_TRACE);
                        }
                        self.selector.keeps_request(names, alloc.thread, alloc.request)
                    }
                    Event::Access(access) => {
                        metrics.insert(Metric::Accesses);
                        self.selector.keeps_access(names, access)
                    }
                    Event::Responded(sent) => self.selector.keeps_request(names, sent.thread, sent.request),
                    Event::Routed(routed) => self.selector.keeps_request(names, routed.thread, routed.request),
                    Event::Counted(run) => self.selector.keeps_request(names, run.thread, run.request),
                    Event::ScriptEnded(script) => self.selector.keeps_request(names, script.thread, script.request),
                    Event::Repeated(sample) => self.selector.keeps(names, sample),
                    Event::Completed(completed) => self.selector.keeps_completed(names, completed),
                    other => {
                        was_cut |= matches!(other, Event::End { cut: true, .. });
                        true
                    }
                };
                if !keeps {
                    return Ok(());
                }
                has_request |= event.owner().is_some_and(|(_, request)| request.url.is_some());
                match event {
                    Event::Start(capture) => {
                        marks_waits = names.captures[capture].marks_waits;
                        metrics.extend(names.captures[capture].known_metrics());
                    }
                    Event::Access(access) => watched.push(access),
                    Event::Sample(sample) if marks_waits && sample.metric == Metric::Wall => {
                        metrics.extend([Metric::Cpu, Metric::Wait]);
                        let metric = names.part_of_wall(sample.stack);
                        visit(names, Event::Sample(Sample { metric, ..sample }), EventOrigin::Derived)?;
                    }
                    _ => {}
                }
                let (earlier_end, is_due) = joiner.add(names, event);
                if let Some(end) = earlier_end {
                    ledger.add(names, &end, observer);
                    visit(names, end, EventOrigin::Input)?;
                }
                if !is_due {
                    return Ok(());
                }
                ledger.add(names, &event, observer);
                let is_trace = matches!(event, Event::Alloc(_) | Event::Access(_));
                visit(names, event, if is_trace { EventOrigin::Trace } else { EventOrigin::Input })
            })?;
            if was_cut && !input.may_be_growing {
                log::warn!("{} was cut before its capture ended; everything up to the cut is used", input.name);
            }
            held.push((&input.name, metrics));
        }
        if let Some(end) = joiner.finish() {
            ledger.add(&self.names, &end, observer);
            visit(&self.names, end, EventOrigin::Input)?;
        }
        if let Some(id) = self.selector.request.filter(|_| !has_request) {
            bail!("no request has the id {id}, or the other filters leave it out; `--view slowest` lists the ids");
        }
        let metric = choose(self.query.metric, &held)?;
        if metric == Metric::Samples {
            import::check_factors(self.names.captures.iter().map(|(_, capture)| capture))?;
        }
        let lacks_metric = |metrics: &BTreeSet<_>| !metrics.is_empty() && !metrics.contains(&metric);
        let left_out = held.iter().filter(|(_, metrics)| lacks_metric(metrics));
        let left_out = left_out.map(|(name, metrics)| (Text::clone(name), metrics.clone())).collect();
        let has_traces =
            held.iter().any(|(_, metrics)| Metric::OF_ALLOC_TRACE.iter().all(|metric| metrics.contains(metric)));
        let labels = UnknownStacks::new(&mut self.names);
        let mut visited = Ok(());
        let mut estimator = AccessEstimator::new(&self.query.shape);
        watched.into_iter().for_each(|access| estimator.add(&mut self.names, access));
        let mut derive = |sample| {
            if visited.is_ok() {
                visited = visit(&self.names, Event::Sample(sample), EventOrigin::Derived);
            }
        };
        let alloc = ledger.finish(labels, &mut derive);
        let accesses = estimator.finish(&self.names, &mut derive);
        if alloc.traces == 0 && self.query.selection.marks().next().is_some() {
            bail!("no request or script that is kept reaches --from and then --to; check their order");
        }
        visited.map(|()| ScanResult { metric, left_out, has_traces, alloc, accesses, names: self.names })
    }
}

/// A recording takes traces and reports take what the ledger draws from them, so that neither counts twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventOrigin {
    Input,
    Trace,
    /// By a ledger or an estimator from traces, or from wall time by its marks.
    Derived,
}

/// What is known once the inputs have been read.
pub struct ScanResult {
    /// The one to report.
    pub metric: Metric,
    /// The name and the metrics of each input that has only others.
    pub left_out: Vec<(Text, BTreeSet<Metric>)>,
    /// Whether the inputs hold traces of an allocator, kept or not.
    pub has_traces: bool,
    pub alloc: AllocSummary,
    pub accesses: Accesses,
    /// What the events refer to before they are shaped.
    pub names: Dictionary,
}

pub fn list(metrics: &BTreeSet<Metric>) -> String {
    metrics.iter().map(Metric::to_string).collect::<Vec<_>>().join(", ")
}

fn choose(asked: Option<Metric>, held: &[(&Text, BTreeSet<Metric>)]) -> anyhow::Result<Metric> {
    let all: BTreeSet<_> = held.iter().flat_map(|(_, metrics)| metrics).copied().collect();
    let metric = asked.or(Metric::default_of(&all)).unwrap_or(Metric::Cpu);
    if !all.is_empty() && !all.contains(&metric) {
        let source = metric.source();
        let held = list(&all);
        bail!("the input has no {metric} metric, which comes from `phpbpf {source}`; --metric can be {held}");
    }
    Ok(metric)
}

/// Sums each metric apart, since the one to report may be known only at the end.
#[derive(Default)]
pub struct MetricSums {
    by_metric: BTreeMap<Metric, Aggregator>,
    /// All but the samples, for a metric that has yet to appear.
    summary: CaptureSummary,
}

impl MetricSums {
    pub fn add(&mut self, names: &Dictionary, event: Event) {
        if let Event::Sample(sample) = event {
            self.of(sample.metric).add(names, event);
        } else {
            self.summary.add_event(names, event);
            self.by_metric.values_mut().for_each(|sums| sums.add(names, event));
        }
    }

    pub fn has_calls(&self) -> bool {
        self.summary.has_calls()
    }

    pub fn has_samples(&self) -> bool {
        !self.by_metric.is_empty()
    }

    /// The calls of functions, if they were counted and `metric` is another.
    pub fn counted_beside(&self, metric: Metric, shaper: &Shaper) -> Option<Profile> {
        let sums = self.by_metric.get(&Metric::Calls).filter(|_| metric != Metric::Calls)?;
        Some(sums.shaped_profile(shaper.names()))
    }

    pub fn profile(mut self, shaper: &Shaper, scanned: &ScanResult) -> Profile {
        let mut profile = self.of(scanned.metric).shaped_profile(shaper.names());
        if scanned.metric.needs_alloc_trace() {
            profile.summary.alloc = scanned.alloc.clone();
        }
        profile
    }

    fn of(&mut self, metric: Metric) -> &mut Aggregator {
        self.by_metric.entry(metric).or_insert_with(|| Aggregator::after(self.summary.clone(), metric))
    }
}
