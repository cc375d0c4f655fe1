//! One measure of the runs of one route or script, and the line that answers for it.

use std::time::Duration;

use super::Measure;
use crate::analysis::calls::{Loops, caller_of, is_library};
use crate::analysis::owners::Owners;
use crate::analysis::place::SourceLine;
use crate::analysis::runs::Run;
use crate::analysis::traffic::{Costs, Lengths};
use crate::model::{CallTotal, Dictionary, Metric, RequestId, Site, StackId};

#[derive(Default)]
pub struct Figures {
    /// Those that had the measure.
    pub runs: u64,
    /// Some of its queries went to SQLite, which has no count.
    pub has_uncounted: bool,
    worst: Worst,
    lengths: Lengths,
    time: Costs,
}

#[derive(Default)]
pub struct Worst {
    pub value: u64,
    pub id: Option<RequestId>,
    /// What each stack has of the value, where that is known.
    pub parts: Vec<(StackId, u64)>,
}

impl Figures {
    pub fn add(&mut self, measure: &Measure, run: &Run, names: &Dictionary) {
        match measure {
            Measure::Io(class) if run.recorded.io => {
                self.has_uncounted |= run.calls(*class, names).map(|(_, calls)| calls).sum::<CallTotal>().has_uncounted;
                self.add_count(run, run.calls(*class, names).map(|(stack, calls)| (stack, calls.count)).collect());
            }
            Measure::Calls(function) if run.recorded.function_calls => {
                let is_of_function = |stack| names.leaf(stack).is_some_and(|leaf| is_named(&leaf.name, function));
                let calls = run.costs.of(Metric::Calls).filter(|&(stack, _)| is_of_function(stack));
                self.add_count(run, calls.map(|(stack, calls)| (stack, calls.value)).collect());
            }
            Measure::PeakHeap if run.peak > 0 => {
                self.add_worst(Worst { value: run.peak, id: run.id, parts: Vec::new() })
            }
            Measure::Cpu if run.recorded.cpu => {
                self.runs += 1;
                run.costs.of(Metric::Cpu).for_each(|(stack, weight)| self.time.add(Metric::Cpu, stack, weight));
            }
            Measure::Length(_) => {
                let sampled = || Duration::from_nanos(run.costs.total(Metric::Wall).value);
                let Some(length) = run.length.or_else(|| run.recorded.waits.then(sampled)) else { return };
                self.runs += 1;
                self.lengths.add(length);
                self.time.merge(&run.costs);
            }
            _ => {}
        }
    }

    pub fn add_worst(&mut self, run: Worst) {
        self.runs += 1;
        if run.value > self.worst.value {
            self.worst = run;
        }
    }

    /// What is held to the limit.
    pub fn value(&self, measure: &Measure) -> u64 {
        match measure {
            Measure::Io(_) | Measure::Calls(_) | Measure::PeakHeap => self.worst.value,
            Measure::Length(percent) => self.lengths.percentile(*percent),
            Measure::Cpu => self.time.total(Metric::Cpu).value / self.runs.max(1),
        }
    }

    pub fn worst_request(&self) -> Option<RequestId> {
        self.worst.id
    }

    /// The line with the greatest part, and that part, for one run.
    pub fn responsible(&self, measure: &Measure, loops: &Loops, names: &Dictionary) -> Option<(SourceLine, u64)> {
        let mut owners = Owners::default();
        let mut site_of = |stack| match measure {
            Measure::Io(_) => loops.line(stack, names),
            Measure::Calls(_) => calling_line(stack, names),
            _ => owners.own_site(names, stack).or_else(|| names.source_of(stack)),
        };
        let times = self.time.of_time().filter(|&(stack, _)| !names.is_queued(stack));
        let parts = times.map(|(stack, weight)| (stack, weight.value / self.runs.max(1)));
        let parts = parts.chain(self.worst.parts.iter().copied());
        SourceLine::costliest(parts.filter_map(|(stack, part)| Some((site_of(stack)?, part))), names)
    }

    fn add_count(&mut self, run: &Run, parts: Vec<(StackId, u64)>) {
        let value = parts.iter().fold(0u64, |sum, &(_, count)| sum.saturating_add(count));
        self.add_worst(Worst { value, id: run.id, parts });
    }
}

/// PHP ignores case in names. A function that runs hooks has the hook's name after its own.
fn is_named(frame: &str, function: &str) -> bool {
    let Some((start, rest)) = frame.split_at_checked(function.len()) else { return false };
    start.eq_ignore_ascii_case(function) && (rest.is_empty() || rest.starts_with('('))
}

/// As for a query, it is the application's if there is one.
fn calling_line(stack: StackId, names: &Dictionary) -> Option<Site> {
    let (callers, _) = names.stacks.pop(stack)?;
    let own = caller_of(callers, names).filter(|site| !is_library(&names.frames[site.frame]));
    own.or_else(|| names.source_of(callers))
}
