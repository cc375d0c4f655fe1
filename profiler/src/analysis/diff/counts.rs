//! Compares what each route and script counts: its calls to other servers, and those of its functions. Counts have no
//! sampling noise, but one request of a route can differ from the next. The scripts of a launched command are summed,
//! since it does one piece of work however it shares that among processes.

use std::collections::BTreeMap;

use strum::VariantArray;

use crate::analysis::noise::{CERTAINTY, Difference, Observations};
use crate::analysis::runs::{Run, Work};
use crate::model::{CallClass, CallTotal, Dictionary, Event, Metric, Text};

/// A function's calls must rise by this many a run. One that goes from 1 to 2 has doubled, and is seldom news.
const LEAST_MORE_CALLS: f64 = 10.0;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counted {
    Io(CallClass),
    AllFunctions,
    Function(Text),
}

/// Takes the runs of shaped events.
#[derive(Default)]
pub struct RunCounts {
    sums: BTreeMap<Work, Sums>,
    /// While a capture of a command lasts.
    command: Option<Tally>,
}

/// Of one run.
#[derive(Default)]
struct Tally {
    has_io: bool,
    has_functions: bool,
    counts: BTreeMap<Counted, f64>,
}

#[derive(Default)]
struct Sums {
    /// How many runs had their calls to other servers followed, and how many their functions'.
    with_io: u64,
    with_functions: u64,
    /// Of each run's count, and of its square.
    counts: BTreeMap<Counted, [f64; 2]>,
}

#[derive(Clone, Debug)]
pub struct CountRise {
    pub work: Work,
    pub counted: Counted,
    /// For each run.
    pub change: Difference,
}

impl RunCounts {
    /// Takes each event, after the runs that it has ended.
    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        match event {
            Event::Start(capture) => {
                let capture = &names.captures[capture];
                self.command = capture.has_command.then(|| Tally { has_io: capture.has_calls, ..Tally::default() });
            }
            Event::End { cut, .. } => {
                if let Some(command) = self.command.take().filter(|_| !cut) {
                    self.observe(Work::Script(Text::new("the command")), command);
                }
            }
            _ => {}
        }
    }

    pub fn add(&mut self, run: &Run, names: &Dictionary) {
        match &mut self.command {
            Some(command) if run.work.is_script() => command.add(run, names),
            _ if run.is_whole => {
                let mut tally = Tally::default();
                tally.add(run, names);
                self.observe(run.work.without_directory(), tally);
            }
            _ => {}
        }
    }

    fn observe(&mut self, work: Work, tally: Tally) {
        if !tally.has_io && !tally.has_functions {
            return;
        }
        let sums = self.sums.entry(work).or_default();
        sums.with_io += u64::from(tally.has_io);
        sums.with_functions += u64::from(tally.has_functions);
        let none = CallClass::VARIANTS.iter().map(|&class| (Counted::Io(class), 0.0));
        for (counted, count) in none.chain(tally.counts) {
            let [sum, squares] = sums.counts.entry(counted).or_default();
            *sum += count;
            *squares += count * count;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.sums.keys().any(|work| other.sums.contains_key(work))
    }

    /// What has risen by over `percent` since `before`: calls to other servers first, and then the greatest rise.
    /// A new function counts only in the sum of all, so that renaming one is no rise.
    pub fn rises_since(&self, before: &Self, percent: f64) -> Vec<CountRise> {
        let mut rises = Vec::new();
        for (work, new) in &self.sums {
            let Some(old) = before.sums.get(work) else { continue };
            for counted in new.counts.keys() {
                let Some((old, new)) = old.of(counted).zip(new.of(counted)) else { continue };
                let change = Difference { before: old.mean(), after: new.mean(), significant: true };
                let is_certain = change.delta() > CERTAINTY * (old.variance_of_mean() + new.variance_of_mean()).sqrt();
                let matters = matches!(counted, Counted::Io(_)) || change.delta() >= LEAST_MORE_CALLS;
                if is_certain && matters && change.percent().is_none_or(|rise| rise > percent) {
                    rises.push(CountRise { work: work.clone(), counted: counted.clone(), change });
                }
            }
        }
        let rank = |rise: &CountRise| (!matches!(rise.counted, Counted::Io(_)), rise.counted == Counted::AllFunctions);
        rises.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.change.delta().total_cmp(&a.change.delta())));
        rises
    }
}

impl Tally {
    fn add(&mut self, run: &Run, names: &Dictionary) {
        self.has_io |= run.recorded.io;
        self.has_functions |= run.recorded.function_calls;
        for &class in CallClass::VARIANTS {
            let calls: CallTotal = run.calls(class, names).map(|(_, calls)| calls).sum();
            *self.counts.entry(Counted::Io(class)).or_default() += calls.count as f64;
        }
        for (stack, calls) in run.costs.of(Metric::Calls) {
            let function = names.leaf(stack).map(|leaf| Counted::Function(leaf.name.clone()));
            for counted in function.into_iter().chain([Counted::AllFunctions]) {
                *self.counts.entry(counted).or_default() += calls.value as f64;
            }
        }
    }
}

impl Sums {
    fn of(&self, counted: &Counted) -> Option<Observations> {
        let runs = if matches!(counted, Counted::Io(_)) { self.with_io } else { self.with_functions };
        let &[sum, squares] = self.counts.get(counted).filter(|_| runs > 0)?;
        Some(Observations { count: runs as f64, sum, squares })
    }
}
