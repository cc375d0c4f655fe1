//! Sums each metric by owner.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::classify::Owner;
use super::stacks::{OwnerId, Owners};
use crate::model::{CallClass, CallTotal, Dictionary, FrameId, Metric, SQLITE, Sample, StackId, Text, Weight};

/// Takes samples that haven't been shaped, since a frame that is hidden still has an owner.
#[derive(Default)]
pub struct OwnerMeter {
    owners: Owners,
    sums: HashMap<(Metric, StackId), Weight>,
}

pub struct OwnerCosts {
    /// The costliest first.
    pub rows: Vec<OwnerRow>,
    pub metrics: BTreeSet<Metric>,
    pub ranking: Metric,
}

pub struct OwnerRow {
    pub owner: Owner,
    pub costs: BTreeMap<Metric, Weight>,
    pub calls: BTreeMap<CallClass, CallTotal>,
    /// Its own function under which most of its cost lies.
    pub hottest: Option<Text>,
}

impl OwnerMeter {
    pub fn add(&mut self, sample: &Sample) {
        *self.sums.entry((sample.metric, sample.stack)).or_default() += Weight::of(sample);
    }

    /// Ranks the owners by `ranking`.
    pub fn finish(mut self, names: &Dictionary, ranking: Metric) -> OwnerCosts {
        let mut rows = HashMap::<OwnerId, (OwnerRow, BTreeMap<FrameId, u64>)>::default();
        for (&(metric, stack), &weight) in &self.sums {
            let id = self.owners.of(names, stack);
            let (row, functions) =
                rows.entry(id).or_insert_with(|| (OwnerRow::of(&self.owners.table[id]), BTreeMap::new()));
            *row.costs.entry(metric).or_default() += weight;
            let leaf = names.leaf(stack).filter(|_| metric == Metric::Io);
            if let Some(class) = leaf.and_then(|statement| statement.call_kind()?.class()) {
                let has_uncounted = leaf.is_some_and(|statement| &*statement.file == SQLITE);
                row.calls.entry(class).or_default().add(CallTotal {
                    count: weight.count,
                    time: weight.value,
                    has_uncounted,
                });
            }
            if metric == ranking
                && let Some(site) = self.owners.own_site(names, stack)
            {
                let cost = functions.entry(site.frame).or_default();
                *cost = cost.saturating_add(weight.value);
            }
        }
        let with_hottest = |(row, functions): (OwnerRow, BTreeMap<FrameId, u64>)| {
            let hottest = functions.into_iter().max_by_key(|&(_, cost)| cost);
            OwnerRow { hottest: hottest.map(|(frame, _)| names.frames[frame].name.clone()), ..row }
        };
        let mut rows: Vec<_> = rows.into_values().map(with_hottest).collect();
        rows.sort_by_cached_key(|row| (Reverse(row.cost(ranking).value), row.owner.clone()));
        OwnerCosts { rows, metrics: self.sums.keys().map(|&(metric, _)| metric).collect(), ranking }
    }
}

impl OwnerRow {
    fn of(owner: &Owner) -> Self {
        Self { owner: owner.clone(), costs: BTreeMap::new(), calls: BTreeMap::new(), hottest: None }
    }

    pub fn cost(&self, metric: Metric) -> Weight {
        self.costs.get(&metric).copied().unwrap_or_default()
    }
}
