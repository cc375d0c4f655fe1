use super::{Step, StepKind, WaterfallMeter};
use crate::model::{CallKind, Dictionary, Event, Frame, FrameKind, Id, Metric, Request, Sample, Text, Thread, Time};

const START: u64 = 1_000_000;

#[derive(Default)]
struct Events {
    names: Dictionary,
    meter: WaterfallMeter,
}

impl Events {
    /// It ends `end` microseconds into the request.
    fn add(&mut self, metric: Metric, end: u64, length: u64, leaf: Frame) {
        self.add_under(None, metric, end, length, leaf);
    }

    fn add_under(&mut self, root: Option<&str>, metric: Metric, end: u64, length: u64, leaf: Frame) {
        let frames = root.map(Frame::written).into_iter().chain([Frame::written("page /app/page.php"), leaf]);
        let sites: Vec<_> = frames.map(|frame| self.names.frames.intern(frame).into()).collect();
        let stack = self.names.stacks.intern(sites);
        let request = Request::new(Some(Id::at(0)), Time(START));
        let thread = Thread::new(Id::at(0), 1);
        let time = Time(START + end);
        self.meter.add(Event::Sample(Sample { time, thread, request, stack, metric, value: length * 1000, count: 1 }));
    }

    fn query(&mut self, start: u64, length: u64, text: &str) {
        self.add(Metric::Io, start + length, length, Frame::statement(CallKind::Sql, Text::new(text), Text::new("db")));
    }

    fn steps(self) -> Vec<Step> {
        self.meter.finish(&self.names, Time(0))
    }
}

#[test]
fn a_loop_of_two_queries_is_two_steps_and_the_time_between() {
    let mut events = Events::default();
    events.query(100, 50, "FIRST");
    for turn in 0..100 {
        events.query(1000 + turn * 100, 30, "POST");
        events.query(1050 + turn * 100, 20, "AUTHOR");
    }
    let steps = events.steps();
    let rows: Vec<_> = steps.iter().map(|step| (&*step.text, step.count, step.length)).collect();
    let loop_rows = [("POST", 100, 3000), ("AUTHOR", 100, 2000), ("page", 199, 4970)];
    assert_eq!(rows, [&[("", 1, 100), ("FIRST", 1, 50), ("page", 1, 850)][..], &loop_rows].concat());
}

#[test]
fn a_gap_is_split_where_its_samples_change() {
    let mut events = Events::default();
    for (first, function) in [(1, "parse /app/page.php"), (11, "render /app/page.php")] {
        (first..first + 10).for_each(|tick| events.add(Metric::Wall, tick * 1000, 1000, Frame::written(function)));
    }
    (21..31)
        .for_each(|tick| events.add(Metric::Wall, tick * 1000, 1000, Frame::bare(FrameKind::Wait, "[wait: sleep]")));
    let steps = events.steps();
    let rows: Vec<_> = steps.iter().map(|step| (step.kind, &*step.text, step.length)).collect();
    let wait = (StepKind::Wait, "page [wait: sleep]", 9500);
    assert_eq!(rows, [(StepKind::Php, "parse", 10_500), (StepKind::Php, "render", 10_000), wait]);
}

#[test]
fn like_calls_from_different_places_do_not_hide_the_time_between_them() {
    let mut events = Events::default();
    let option = || Frame::statement(CallKind::Sql, Text::new("OPTION"), Text::new("db"));
    events.add_under(Some("header /app/page.php"), Metric::Io, 100, 100, option());
    events.add_under(Some("footer /app/page.php"), Metric::Io, 9000, 100, option());
    let counts: Vec<_> = events.steps().iter().map(|step| (step.count, step.length)).collect();
    assert_eq!(counts, [(1, 100), (1, 8800), (1, 100)]);
}

#[test]
fn an_odd_sample_does_not_split_a_step() {
    let mut events = Events::default();
    for tick in 1..=40 {
        let function = if tick % 10 == 5 { "log /app/page.php" } else { "parse /app/page.php" };
        events.add(Metric::Wall, tick * 1000, 1000, Frame::written(function));
    }
    let steps = events.steps();
    assert_eq!(steps.iter().map(|step| (&*step.text, step.length)).collect::<Vec<_>>(), [("parse", 40_000)]);
}
