//! Makes a recording smaller. An ordinary request keeps its route, its length, its outcome and its totals, and loses
//! its stacks and its statements. Everything else stays as it is.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::model::{
    CompletedRequest, Dictionary, Event, Frame, FrameKind, Metric, Pseudo, SQLITE, Sample, Sink, StackId, Text, Thread,
    Time, Weight,
};

/// Of this many requests in a row, the slowest stays whole, however quick it is.
const ONE_IN: usize = 100;

type RequestKey = (Thread, Time);

/// The first pass over a recording, which finds its ordinary requests.
pub struct ThinningSurvey {
    slower_than: Duration,
    capture_start: Time,
    /// With their lengths, in the order in which they ended.
    ordinary: Vec<(RequestKey, Duration)>,
    stacks: HashSet<StackId>,
}

/// The second pass.
pub struct Thinner<'a> {
    out: &'a mut dyn Sink,
    /// The samples of each ordinary request that have yet to be written.
    requests: HashMap<RequestKey, Vec<Sample>>,
    thinned_stacks: HashMap<StackId, StackId>,
}

impl ThinningSurvey {
    pub fn new(slower_than: Duration) -> Self {
        Self { slower_than, capture_start: Time::default(), ordinary: Vec::new(), stacks: HashSet::default() }
    }

    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        match event {
            Event::Start(capture) => self.capture_start = names.captures[capture].start,
            Event::Sample(sample) => drop(self.stacks.insert(sample.stack)),
            // One that began earlier has samples in the recording before this.
            Event::Completed(done) if done.request.start < self.capture_start => {}
            Event::Completed(done) if done.is_thinned || done.is_slow_or_failed(self.slower_than) => {}
            Event::Completed(done) => self.ordinary.push(((done.thread, done.request.start), done.length())),
            _ => {}
        }
    }

    /// `None` if there is nothing to thin. `names` is the dictionary of both passes.
    pub fn finish<'a>(mut self, names: &mut Dictionary, out: &'a mut dyn Sink) -> Option<Thinner<'a>> {
        let mut requests = HashMap::default();
        for run in self.ordinary.chunks_mut(ONE_IN) {
            run.sort_by_key(|&(_, length)| length);
            requests.extend(run.iter().rev().skip(1).map(|&(key, _)| (key, Vec::new())));
        }
        let thinned_stacks = self.stacks.into_iter().map(|stack| (stack, thinned(stack, names))).collect();
        (!requests.is_empty()).then_some(Thinner { out, requests, thinned_stacks })
    }
}

/// It still says which kind of wait it is, and which server a call went to.
fn thinned(stack: StackId, names: &mut Dictionary) -> StackId {
    let leaves = names.stacks.leaf_first(stack).take(2).map(|site| &names.frames[site.frame]);
    let kept = leaves.filter_map(|frame| match frame.kind {
        FrameKind::Wait => Some(frame.clone()),
        FrameKind::Statement(_) => Some(Frame { name: Text::new(Pseudo::Thinned.name()), ..frame.clone() }),
        _ => None,
    });
    let leaf_first: Vec<_> = kept.chain([Pseudo::Thinned.into()]).collect();
    names.stacks.intern(leaf_first.into_iter().rev().map(|frame| names.frames.intern(frame).into()))
}

impl Sink for Thinner<'_> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        let key = event.owner().map(|(thread, request)| (thread, request.start));
        let Some(held) = key.and_then(|key| self.requests.get_mut(&key)) else { return self.out.accept(names, event) };
        let (end, event) = match event {
            Event::Sample(sample) => {
                held.push(Sample { stack: self.thinned_stacks[&sample.stack], ..sample });
                return Ok(());
            }
            Event::Repeated(_) => return Ok(()),
            Event::Responded(responded) => (responded.time, event),
            Event::Completed(done) => (done.end, Event::Completed(CompletedRequest { is_thinned: true, ..done })),
            _ => return self.out.accept(names, event),
        };
        for sample in summed(std::mem::take(held), end, names) {
            self.out.accept(names, Event::Sample(sample))?;
        }
        if let (Event::Completed(_), Some(key)) = (event, key) {
            self.requests.remove(&key);
        }
        self.out.accept(names, event)
    }
}

/// One sample for each metric and stack, as far as the calls allow.
fn summed(samples: Vec<Sample>, end: Time, names: &Dictionary) -> Vec<Sample> {
    let mut by_class = BTreeMap::<_, Vec<_>>::new();
    for sample in samples {
        let statement = names.leaf(sample.stack).filter(|leaf| sample.metric == Metric::Io && &*leaf.file != SQLITE);
        by_class.entry(statement.and_then(|leaf| leaf.call_kind()?.class())).or_default().push(sample);
    }
    let sums = by_class.into_iter().flat_map(|(class, samples)| match class {
        Some(_) => summed_calls(samples, end),
        None => sums_of(samples, end),
    });
    sums.collect()
}

fn sums_of(mut samples: Vec<Sample>, time: Time) -> Vec<Sample> {
    samples.sort_by_key(|sample| (sample.metric, sample.stack));
    let sum = |alike: &[Sample]| {
        let Weight { value, count } = alike.iter().map(Weight::of).sum();
        Sample { time, value, count, ..alike[0] }
    };
    samples.chunk_by(|a, b| (a.metric, a.stack) == (b.metric, b.stack)).map(sum).collect()
}

/// Reports count once the time in which a request's calls of one class overlap, and that has to stay true. So what each
/// call adds to that time is laid end to end, and the rest of it is laid over those.
fn summed_calls(mut calls: Vec<Sample>, end: Time) -> Vec<Sample> {
    let start_of = |call: &Sample| call.time.minus(Duration::from_nanos(call.value));
    calls.sort_by_key(start_of);
    let mut covered = Time::default();
    let mut shared = Vec::new();
    for call in &mut calls {
        let overlap = (covered.since(start_of(call)).as_nanos() as u64).min(call.value);
        covered = covered.max(call.time);
        call.value -= overlap;
        shared.push(Sample { value: overlap, count: 0, ..*call });
    }
    let mut sums = sums_of(calls, end);
    let mut length = 0;
    for sum in &mut sums {
        sum.time = end.minus(Duration::from_nanos(length));
        length += sum.value;
    }
    for whole in sums_of(shared, end) {
        let starts = (0..whole.value).step_by(length.max(1000) as usize);
        sums.extend(starts.map(|start| Sample { value: (whole.value - start).min(length.max(1000)), ..whole }));
    }
    sums
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::analysis::traffic::TrafficMeter;
    use crate::model::{CallClass, CallKind, Id, Request, Route};

    proptest! {
        #[test]
        fn calls_keep_their_count_their_time_and_their_overlap(spans in vec((0..2usize, 0..50u64, 0..30u64), 1..12)) {
            let mut names = Dictionary::default();
            let stacks = ["a", "b"].map(|peer| {
                let statement = Frame::statement(CallKind::Http, Text::new("GET /"), Text::new(peer));
                names.stacks.intern([names.frames.intern(statement).into()])
            });
            let thread = Thread::new(names.processes.intern(Default::default()), 1);
            names.urls.intern(Text::default());
            let request = Request { url: Some(Id::at(0)), start: Time(1), route: Some(names.routes.intern(Route::default())) };
            let call = |&(peer, start, length): &(usize, u64, u64)| {
                let time = Time(100 + start + length);
                Sample { time, thread, request, stack: stacks[peer], metric: Metric::Io, value: 1000 * length, count: 1 }
            };
            let figures = |calls: &[Sample]| {
                let mut meter = TrafficMeter::default();
                calls.iter().for_each(|&call| meter.add(&names, Event::Sample(call)));
                meter.add(&names, Event::End { time: Time(200), cut: false });
                let row = meter.finish(Metric::Io).partial.remove(0);
                (row.calls.of(CallClass::Http), BTreeMap::from_iter(row.costs.of(Metric::Io)))
            };
            let calls: Vec<_> = spans.iter().map(call).collect();
            prop_assert_eq!(figures(&summed(calls.clone(), Time(200), &names)), figures(&calls));
        }
    }
}
