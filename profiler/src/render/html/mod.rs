//! One self-contained page. It holds sums and not samples; the scripts in `js/` add up those that
//! the reader selects.

mod choices;
mod data;
mod explorer;
mod header;
mod page;
mod sections;
mod sites;
mod sums;

use std::io::{self, Write};

use foldhash::HashMap;

use super::formats::call_counts::time_of_call;
use super::views::requests::RequestsView;
use super::{Out, Stream};
use crate::analysis::allocations::behaviour::AllocResults;
use crate::analysis::calls::CallMeter;
use crate::analysis::findings::Findings;
use crate::analysis::owners::OwnerCosts;
use crate::analysis::traffic::TrafficMeter;
use crate::model::{AllocSummary, CaptureSummary, Dictionary, Event, Frame, Metric, Profile, Sink};
use crate::snapshot::retention::Digest;
use data::Data;
use explorer::Explorer;
use sums::PageSums;

/// Takes shaped events of every metric.
struct HtmlReport {
    out: Out,
    summary: CaptureSummary,
    sums: PageSums,
    /// The metric on which the page opens.
    opening: Option<Metric>,
    memory: Vec<sections::PageSection>,
    owners: Vec<sections::PageSection>,
    findings: Option<sections::PageFindings>,
    /// The time of one call of each function, in the metric on which the page opens.
    call_times: HashMap<Frame, String>,
    explorer: Option<Explorer>,
    meter: TrafficMeter,
    calls: CallMeter,
}

impl Sink for HtmlReport {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        // These are the capture's samples of wall time over again.
        let is_derived = matches!(event, Event::Sample(sample) if matches!(sample.metric, Metric::Cpu | Metric::Wait))
            && self.summary.captures.last().is_some_and(|capture| capture.marks_waits);
        if !is_derived {
            self.summary.add_event(names, event);
        }
        self.meter.add(names, event);
        self.calls.add(names, event);
        match event {
            Event::Start(capture) => self.sums.start_at(names.captures[capture].start),
            Event::Sample(sample) => self.sums.add(&sample),
            _ => {}
        }
        Ok(())
    }
}

pub fn stream(out: Out, opening: Option<Metric>) -> io::Result<Box<dyn Stream>> {
    Ok(Box::new(HtmlReport {
        out,
        summary: CaptureSummary::default(),
        sums: PageSums::default(),
        opening,
        memory: Vec::new(),
        owners: Vec::new(),
        findings: None,
        call_times: HashMap::default(),
        explorer: None,
        meter: TrafficMeter::with_slowest(sections::SLOWEST),
        calls: CallMeter::default(),
    }))
}

impl Stream for HtmlReport {
    fn learn(&mut self, alloc: &AllocSummary, results: &AllocResults) {
        self.summary.alloc = alloc.clone();
        self.memory = sections::memory(&self.summary, results);
    }

    fn learn_owners(&mut self, owners: &OwnerCosts) {
        self.owners = sections::owners(owners);
    }

    fn learn_findings(&mut self, findings: &Findings) {
        self.findings = sections::findings(findings);
    }

    fn learn_counts(&mut self, profile: &Profile) {
        let counts = profile.function_counts().into_iter().flatten();
        self.call_times =
            counts.filter_map(|(frame, count)| Some((frame.clone(), time_of_call(count.per_call?[1])))).collect();
    }

    fn explore(&mut self, digest: &Digest) {
        self.explorer = Some(Explorer::new(digest));
    }

    fn finish(mut self: Box<Self>, names: &Dictionary) -> io::Result<()> {
        let opening = self.opening.or(Metric::default_of(&self.sums.metrics));
        let metric = opening.unwrap_or(Metric::Cpu);
        let requests = sections::requests(&RequestsView { traffic: &self.meter.finish(metric), metric, names });
        let calls = sections::calls(&self.calls.finish(names));
        let sections = [self.memory, requests, calls, self.owners];
        let data = Data::new(names, &self.summary, self.sums, opening, sections, &self.call_times);
        let data = data.with(self.explorer, self.findings);
        page::write(&data, &mut self.out)?;
        self.out.flush()
    }
}
