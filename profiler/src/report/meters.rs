//! The sums that only some views need.

use std::io::{self, Write};

use foldhash::HashMap;

use super::Plan;
use super::query::ScanResult;
use crate::analysis::budgets::{BudgetMeter, TracedPeaks, Verdict};
use crate::analysis::by_route::RouteKey;
use crate::analysis::calls::{CallMeter, Calls};
use crate::analysis::findings::{Findings, FindingsMeter};
use crate::analysis::owners::{OwnerCosts, OwnerMeter, RouteOwnerMeter};
use crate::analysis::runs::RunMeter;
use crate::analysis::select::TimeRange;
use crate::analysis::traffic::{Traffic, TrafficMeter};
use crate::analysis::waterfall::{Step, WaterfallMeter};
use crate::model::{Dictionary, Event, Profile};
use crate::render::views::requests::RequestsView;
use crate::render::views::waterfall::WaterfallView;
use crate::render::{Format, RenderOptions, View, views};

pub struct Meters {
    traffic: Option<TrafficMeter>,
    calls: Option<CallMeter>,
    owners: Option<OwnerMeter>,
    owners_by_route: Option<RouteOwnerMeter>,
    waterfall: Option<WaterfallMeter>,
    /// It feeds the next two.
    runs: Option<RunMeter>,
    findings: Option<FindingsMeter>,
    budgets: Option<BudgetMeter>,
    window: TimeRange,
}

pub struct Measured {
    traffic: Option<Traffic>,
    calls: Option<Calls>,
    pub owners: Option<OwnerCosts>,
    pub owners_by_route: HashMap<RouteKey, OwnerCosts>,
    steps: Vec<Step>,
    pub findings: Option<Findings>,
    pub verdicts: Vec<Verdict>,
}

impl Meters {
    pub fn new(plan: &Plan, window: TimeRange) -> Self {
        let options = &plan.options;
        let has = |format| plan.has(format);
        let view = options.view;
        let traffic = match view {
            View::Requests => Some(0),
            View::Slowest if has(Format::Json) => Some(usize::MAX),
            View::Slowest => Some(options.rows()),
            View::Waterfall => Some(1),
            _ => None,
        };
        Self {
            traffic: traffic.map(TrafficMeter::with_slowest),
            calls: (view == View::Io).then(CallMeter::default),
            owners: (view == View::Owners || has(Format::Html)).then(OwnerMeter::default),
            owners_by_route: has(Format::Html).then(RouteOwnerMeter::default),
            waterfall: (view == View::Waterfall).then(WaterfallMeter::default),
            runs: plan.judges_runs().then(RunMeter::default),
            findings: plan.needs_findings().then(FindingsMeter::default),
            budgets: (!plan.limits.is_empty()).then(|| BudgetMeter::new(&plan.limits)),
            window,
        }
    }

    /// Takes an event that shaping has kept, before it and after.
    #[inline]
    pub fn add(&mut self, (source, unshaped): (&Dictionary, Event), names: &Dictionary, shaped: Event) {
        if let Some(traffic) = &mut self.traffic {
            traffic.add(names, shaped);
        }
        if let Some(calls) = &mut self.calls {
            calls.add(names, shaped);
        }
        if let (Some(owners), Event::Sample(sample)) = (&mut self.owners, &unshaped) {
            owners.add(sample);
        }
        if let Some(owners) = &mut self.owners_by_route {
            owners.add(source, unshaped);
        }
        if let Some(waterfall) = &mut self.waterfall {
            waterfall.add(shaped);
        }
        if self.runs.is_some() {
            self.judge(source, unshaped);
        }
    }

    fn judge(&mut self, names: &Dictionary, event: Event) {
        let Self { runs: Some(runs), findings, budgets, window, .. } = self else { return };
        runs.add(names, event, &mut |run| {
            if let Some(budgets) = budgets {
                budgets.add(&run, names);
            }
            if let Some(findings) = findings {
                findings.add_run(run, names);
            }
        });
        if let Some(budgets) = budgets {
            budgets.add_event(names, event);
        }
        if let Some(findings) = findings {
            findings.add(names, event, |time| window.clamp(time));
        }
    }

    /// `names` is the shaped events'.
    pub fn finish(self, scanned: &ScanResult, peaks: &TracedPeaks, names: &Dictionary) -> Measured {
        let first_capture = names.captures.iter().map(|(_, capture)| capture.start).min().unwrap_or_default();
        let verdicts = self.budgets.map(|budgets| budgets.finish(peaks, &scanned.names));
        Measured {
            traffic: self.traffic.map(|traffic| traffic.finish(scanned.metric)),
            calls: self.calls.map(|calls| calls.finish(names)),
            owners: self.owners.map(|owners| owners.finish(&scanned.names, scanned.metric)),
            owners_by_route: (self.owners_by_route.map(|owners| owners.finish(&scanned.names, scanned.metric)))
                .unwrap_or_default(),
            steps: self.waterfall.map(|waterfall| waterfall.finish(names, first_capture)).unwrap_or_default(),
            findings: self.findings.map(|findings| findings.finish(&scanned.names)),
            verdicts: verdicts.unwrap_or_default(),
        }
    }
}

impl Measured {
    /// Whether a view is one of those that are written here.
    pub fn has(view: View) -> bool {
        matches!(view, View::Requests | View::Slowest | View::Waterfall | View::Io | View::Owners | View::Findings)
    }

    /// `format` is text or JSON.
    pub fn write(
        &self,
        format: Format,
        (profile, names): (&Profile, &Dictionary),
        options: &RenderOptions,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if let Some(findings) = self.findings.as_ref().filter(|_| options.view == View::Findings) {
            return views::findings::write(findings, format, profile, options, out);
        }
        match (options.view, &self.traffic, &self.calls, &self.owners) {
            (View::Requests, Some(traffic), ..) => {
                RequestsView::new(traffic, profile.metric, names).write(format, profile, options, out)
            }
            (View::Slowest, Some(traffic), ..) => views::slowest::write(traffic, format, profile, options, out),
            (View::Waterfall, Some(traffic), ..) => {
                WaterfallView { traffic, steps: &self.steps, names }.write(format, profile, options, out)
            }
            (View::Io, _, Some(calls), _) => views::io::write(calls, format, options, out),
            (View::Owners, .., Some(owners)) => views::owners::write(owners, format, profile, options, out),
            _ => Ok(()),
        }
    }
}
