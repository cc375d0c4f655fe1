//! Compares what each route and script counts: its calls to other servers, and those of its functions. Counts have no
//! sampling noise, but one request of a route can differ from the next.

use std::collections::BTreeMap;

use strum::VariantArray;

use crate::analysis::noise::{CERTAINTY, Difference, Observations};
use crate::analysis::runs::{Run, Work};
use crate::model::{CallClass, CallTotal, Dictionary, Metric, Text};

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
pub struct RunCounts(BTreeMap<Work, Sums>);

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
    pub fn add(&mut self, run: &Run, names: &Dictionary) {
        if !run.is_whole || !(run.recorded.io || run.recorded.function_calls) {
            return;
        }
        let mut counts = BTreeMap::<Counted, f64>::new();
        for &class in CallClass::VARIANTS {
            let calls: CallTotal = run.calls(class, names).map(|(_, calls)| calls).sum();
            counts.insert(Counted::Io(class), calls.count as f64);
        }
        for (stack, calls) in run.costs.of(Metric::Calls) {
            let function = names.leaf(stack).map(|leaf| Counted::Function(leaf.name.clone()));
            for counted in function.into_iter().chain([Counted::AllFunctions]) {
                *counts.entry(counted).or_default() += calls.value as f64;
            }
        }
        let sums = self.0.entry(run.work.without_directory()).or_default();
        sums.with_io += u64::from(run.recorded.io);
        sums.with_functions += u64::from(run.recorded.function_calls);
        for (counted, count) in counts {
            let [sum, squares] = sums.counts.entry(counted).or_default();
            *sum += count;
            *squares += count * count;
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.keys().any(|work| other.0.contains_key(work))
    }

    /// What has risen by over `percent` since `before`: calls to other servers first, and then the greatest rise.
    /// A new function counts only in the sum of all, so that renaming one is no rise.
    pub fn rises_since(&self, before: &Self, percent: f64) -> Vec<CountRise> {
        let mut rises = Vec::new();
        for (work, new) in &self.0 {
            let Some(old) = before.0.get(work) else { continue };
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

impl Sums {
    fn of(&self, counted: &Counted) -> Option<Observations> {
        let runs = if matches!(counted, Counted::Io(_)) { self.with_io } else { self.with_functions };
        let &[sum, squares] = self.counts.get(counted).filter(|_| runs > 0)?;
        Some(Observations { count: runs as f64, sum, squares })
    }
}
