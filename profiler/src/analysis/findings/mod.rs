//! What is worth fixing. Each rule in [`rules`] looks for one fault in what the runs have shown.

mod evidence;
mod finding;
mod rules;
mod senders;
mod workload;

use std::cmp::Reverse;

pub use self::evidence::FindingsMeter;
use self::evidence::{Evidence, Review};
pub use self::finding::{Accuracy, Basis, Cost, Finding, Place};
use crate::model::{Dictionary, Metric};

/// With fewer samples than this, and no finding, it is too early to say that all is well.
const ENOUGH_SAMPLES: u64 = 50;

pub struct Findings {
    /// The costliest first, and then those whose cost can't be measured.
    pub found: Vec<Finding>,
    /// There was enough to judge by.
    pub is_conclusive: bool,
    /// How many requests and scripts were looked at.
    pub requests: u64,
    pub scripts: u64,
    /// What wasn't recorded, and so wasn't checked.
    pub lacks_waits: bool,
    pub lacks_io: bool,
}

impl FindingsMeter {
    /// `names` is that of the events.
    pub fn finish(self, names: &Dictionary) -> Findings {
        let evidence = self.into_evidence();
        let mut review = Review::new(&evidence, names);
        let mut found: Vec<_> = rules::ALL.iter().flat_map(|rule| rule(&mut review)).collect();
        found.sort_by_key(|finding| Reverse(finding.cost.map(Cost::each)));

        let Evidence { workloads, .. } = &evidence;
        let samples = |metric| workloads.iter().map(|workload| workload.costs.total(metric).count).sum::<u64>();
        let runs = |of_scripts| {
            workloads
                .iter()
                .filter(|workload| workload.work.is_script() == of_scripts)
                .map(|workload| workload.runs)
                .sum()
        };
        Findings {
            found,
            is_conclusive: samples(Metric::Cpu).max(samples(Metric::Wall)) >= ENOUGH_SAMPLES,
            requests: runs(false),
            scripts: runs(true),
            lacks_waits: !workloads.iter().any(|workload| workload.recorded.waits),
            lacks_io: !workloads.iter().any(|workload| workload.recorded.io),
        }
    }
}
