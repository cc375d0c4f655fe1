//! Picks the requests that the page shows one by one, and keeps their events.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::choices::ChoiceSlot;
use crate::analysis::traffic::{SingleRequest, TrafficMeter};
use crate::model::{Dictionary, Event, Metric, Outcome, Time};

/// How many of the slowest are kept of all, of each route, and of each way in which a route has failed.
pub const SLOWEST: usize = 100;
const SLOWEST_OF_ROUTE: usize = 5;
const SLOWEST_OF_FAILURE: usize = 2;

pub struct KeptRequest {
    length: Duration,
    pub route: ChoiceSlot,
    pub capture_start: Time,
    pub events: Vec<Event>,
}

/// The longest first, in each list.
#[derive(Default)]
pub struct KeptRequests {
    pub of_all: Vec<Rc<KeptRequest>>,
    pub by_route: BTreeMap<ChoiceSlot, Vec<Rc<KeptRequest>>>,
    pub failed: BTreeMap<(ChoiceSlot, Outcome), Vec<Rc<KeptRequest>>>,
    /// By route, those that are kept and those that aren't.
    pub counts: BTreeMap<ChoiceSlot, u64>,
}

impl KeptRequests {
    /// Takes all the events of one request.
    pub fn add(&mut self, route: ChoiceSlot, events: Vec<Event>, capture_start: Time) {
        let Some(length) = length_of(&events) else { return };
        *self.counts.entry(route).or_default() += 1;
        let kept = Rc::new(KeptRequest { length, route, capture_start, events });
        let offer = |list: &mut Vec<Rc<KeptRequest>>, limit| {
            list.insert(list.partition_point(|other| other.length >= length), Rc::clone(&kept));
            list.truncate(limit);
        };
        offer(&mut self.of_all, SLOWEST);
        offer(self.by_route.entry(route).or_default(), SLOWEST_OF_ROUTE);
        if let Some(Event::Completed(completed)) = kept.events.last()
            && completed.outcome.is_refusal()
        {
            offer(self.failed.entry((route, completed.outcome)).or_default(), SLOWEST_OF_FAILURE);
        }
    }
}

impl KeptRequest {
    pub fn figures(&self, names: &Dictionary) -> Option<SingleRequest> {
        let mut meter = TrafficMeter::with_slowest(1);
        let end = Event::End { time: Time::default(), cut: false };
        self.events.iter().chain([&end]).for_each(|&event| meter.add(names, event));
        meter.finish(Metric::Cpu).slowest.pop()
    }
}

/// As a [`SingleRequest`] has it. One whose calls were counted has none.
fn length_of(events: &[Event]) -> Option<Duration> {
    let mut last = None;
    let mut responded = None;
    for event in events {
        match event {
            Event::Completed(completed) => return Some(completed.length()),
            Event::Responded(sent) => responded = Some(sent.time.since(sent.request.start)),
            Event::Sample(sample) if !sample.metric.distorts_time() => {
                last = last.max(Some(sample.time.since(sample.request.start)));
            }
            _ => {}
        }
    }
    responded.or(last)
}
