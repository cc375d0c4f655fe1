//! The tables of URLs, of waits and of calls to other servers.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::hottest::Hottest;
use super::window::WindowCosts;
use crate::analysis::calls::CallMeter;
use crate::analysis::traffic::Lengths;
use crate::model::words::percent;
use crate::model::{Dictionary, Event, FrameKind, Metric, Profile, RouteId, Sample, Unit};
use crate::render::views::io::{TEXT_WIDTH, statement_name, time_cell};

const MAX_CALLS: usize = 500;

#[derive(Default)]
pub struct Listing {
    pub header: Vec<&'static str>,
    /// How many of the columns, from the left, hold figures. Two more follow, of which the first names the row.
    pub figures: usize,
    /// The costliest first.
    pub rows: Vec<Vec<String>>,
}

#[derive(Default)]
struct RouteCost {
    cpu: u64,
    wait: u64,
    lengths: Lengths,
    errors: u64,
    hottest: Hottest,
}

impl Listing {
    pub fn of_urls(window: &WindowCosts, names: &Dictionary) -> Self {
        let mut costs = HashMap::<RouteId, RouteCost>::default();
        for sample in &window.samples {
            let Some(route) = sample.request.route else { continue };
            let cost = costs.entry(route).or_default();
            *(if names.is_wait(sample.stack) { &mut cost.wait } else { &mut cost.cpu }) += sample.value;
            cost.hottest.add(names, sample);
        }
        for completed in &window.completed {
            let Some(route) = completed.request.route else { continue };
            let cost = costs.entry(route).or_default();
            cost.lengths.add(completed.length());
            cost.errors += u64::from(completed.outcome.is_error());
        }
        let mut costs = Vec::from_iter(costs);
        costs.sort_by_key(|(route, cost)| (Reverse(cost.cpu + cost.wait), &window.routes[*route]));

        let whole = window.samples.iter().map(|sample| sample.value).sum();
        let load = |value| format!("{:.0}%", percent(value, window.length.as_nanos() as u64));
        let mut listing = Self {
            header: vec!["Share", "CPU", "Waiting", "Ended", "Errors", "p95", "URL", "Hottest function"],
            figures: 6,
            rows: Vec::new(),
        };
        for (route, RouteCost { cpu, wait, lengths, errors, hottest }) in costs {
            let (ended, p95) = match lengths.count() {
                0 => ("-".to_owned(), "-".to_owned()),
                count => (count.to_string(), Unit::Nanoseconds.human(lengths.percentile(95))),
            };
            let share = format!("{:.1}%", percent(cpu + wait, whole));
            let name = window.routes[route].to_string();
            listing.rows.push(vec![
                share,
                load(cpu),
                load(wait),
                ended,
                errors.to_string(),
                p95,
                name,
                hottest.name(names),
            ]);
        }
        if !window.completed.iter().any(|completed| completed.outcome.is_error()) {
            listing.remove_figure(4);
        }
        if window.metric != Metric::Wall {
            listing.remove_figure(2);
        }
        listing
    }

    fn remove_figure(&mut self, column: usize) {
        self.header.remove(column);
        self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
        self.figures -= 1;
    }

    /// `profile` has its waits named. `Threads` is how many were waiting there, on average.
    pub fn of_waits(window: &WindowCosts, profile: &Profile) -> Self {
        let mut costs = HashMap::<_, u64>::default();
        for (stack, weight) in profile.weighted() {
            let mut sites = profile.stacks.leaf_first(stack).map(|site| (&profile.frames[site.frame], site.line));
            if let Some((wait, _)) = sites.next().filter(|(leaf, _)| leaf.kind == FrameKind::Wait) {
                let from = sites.find(|(frame, _)| !frame.file.is_empty()).map(|(frame, line)| (&frame.file, line));
                *costs.entry((&wait.name, from)).or_default() += weight.value;
            }
        }
        let whole = costs.values().sum();
        let mut costs = Vec::from_iter(costs);
        costs.sort_by_key(|&(key, value)| (Reverse(value), key));
        let rows = costs.into_iter().map(|((wait, from), value)| {
            let threads = format!("{:.2}", percent(value, window.length.as_nanos() as u64) / 100.0);
            let from = from.map(|(file, line)| format!("{file}:{line}")).unwrap_or_default();
            vec![format!("{:.1}%", percent(value, whole)), threads, wait.to_string(), from]
        });
        Self { header: vec!["Share", "Threads", "Wait", "From"], figures: 2, rows: rows.collect() }
    }

    /// `keeps` picks the samples of the chosen process and route. A call that has yet to end is known by its waits.
    pub fn of_calls(window: &WindowCosts, names: &Dictionary, mut keeps: impl FnMut(&Sample) -> bool) -> Self {
        let mut meter = CallMeter::default();
        let mut ended = HashSet::default();
        for &call in window.calls.iter().filter(|call| keeps(call)) {
            ended.insert((call.thread, call.stack));
            meter.add(names, Event::Sample(call));
        }
        for wait in window.samples.iter().filter(|sample| names.is_wait(sample.stack) && keeps(sample)) {
            let Some((stack, _)) = names.stacks.pop(wait.stack) else { continue };
            let has_statement = names.leaf(stack).is_some_and(|leaf| leaf.call_kind().is_some());
            if has_statement && !ended.contains(&(wait.thread, stack)) {
                meter.add(names, Event::Sample(Sample { metric: Metric::Io, stack, count: 0, ..*wait }));
            }
        }
        let calls = meter.finish(names);
        let rows = calls.statements.iter().take(MAX_CALLS).map(|row| {
            let share = format!("{:.1}%", percent(row.total.value, calls.profile.total().value));
            let count = if row.is_counted() { row.total.count.to_string() } else { "-".to_owned() };
            let caller =
                row.callers.first().map(|caller| format!("{}:{}", caller.file, caller.line)).unwrap_or_default();
            let name = statement_name(row, &calls, TEXT_WIDTH);
            vec![share, Unit::Nanoseconds.human(row.total.value), count, time_cell(row.p95()), name, caller]
        });
        Self { header: vec!["Share", "Total", "Ended", "p95", "Statement", "From"], figures: 4, rows: rows.collect() }
    }

    pub fn name(&self, row: usize) -> Option<&str> {
        Some(&self.rows.get(row)?[self.figures])
    }

    pub fn filter_and_sort(&mut self, matches: impl Fn(&str) -> bool, by_name: bool) {
        let names = self.figures;
        self.rows.retain(|row| row[names..].iter().any(|cell| matches(cell)));
        if by_name {
            self.rows.sort_by(|a, b| a[names..].cmp(&b[names..]));
        }
    }
}
