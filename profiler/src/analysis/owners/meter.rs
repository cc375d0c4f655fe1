//! Sums each metric by owner.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::classify::Owner;
use super::stacks::{OwnerId, Owners};
use crate::analysis::by_route::{OpenRequests, RouteKey};
use crate::analysis::traffic::Costs;
use crate::model::{CallClass, CallTotal, Dictionary, Event, Frame, FrameId, Metric, SQLITE, Sample, Weight};

/// Takes samples that haven't been shaped, since a frame that is hidden still has an owner.
#[derive(Default)]
pub struct OwnerMeter(Costs);

/// As an [`OwnerMeter`], for each route.
#[derive(Default)]
pub struct RouteOwnerMeter {
    open: OpenRequests<Costs>,
    sums: HashMap<RouteKey, Costs>,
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
    pub hottest: Option<Frame>,
}

impl OwnerMeter {
    pub fn add(&mut self, sample: &Sample) {
        self.0.add(sample.metric, sample.stack, Weight::of(sample));
    }

    /// Ranks the owners by `ranking`.
    pub fn finish(self, names: &Dictionary, ranking: Metric) -> OwnerCosts {
        OwnerCosts::of(&self.0, &mut Owners::default(), names, ranking)
    }
}

impl RouteOwnerMeter {
    pub fn add(&mut self, names: &Dictionary, event: Event) {
        let gather = |costs: &mut Costs| {
            if let Event::Sample(sample) = &event {
                costs.add(sample.metric, sample.stack, Weight::of(sample));
            }
        };
        if let Event::Sample(sample) = &event
            && let Some(key) = RouteKey::at_once(sample)
        {
            return gather(self.sums.entry(key).or_default());
        }
        self.open.add(names, event, gather, |key, costs| self.sums.entry(key).or_default().merge(&costs));
    }

    pub fn finish(self, names: &Dictionary, ranking: Metric) -> HashMap<RouteKey, OwnerCosts> {
        let mut owners = Owners::default();
        self.sums.into_iter().map(|(key, costs)| (key, OwnerCosts::of(&costs, &mut owners, names, ranking))).collect()
    }
}

impl OwnerCosts {
    fn of(costs: &Costs, owners: &mut Owners, names: &Dictionary, ranking: Metric) -> Self {
        let mut rows = HashMap::<OwnerId, (OwnerRow, BTreeMap<FrameId, u64>)>::default();
        for (metric, stack, weight) in costs.iter() {
            let id = owners.of(names, stack);
            let (row, functions) = rows.entry(id).or_insert_with(|| (OwnerRow::of(&owners.table[id]), BTreeMap::new()));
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
                && let Some(site) = owners.own_site(names, stack)
            {
                let cost = functions.entry(site.frame).or_default();
                *cost = cost.saturating_add(weight.value);
            }
        }
        let with_hottest = |(row, functions): (OwnerRow, BTreeMap<FrameId, u64>)| {
            let hottest = functions.into_iter().max_by_key(|&(_, cost)| cost);
            OwnerRow { hottest: hottest.map(|(frame, _)| names.frames[frame].clone()), ..row }
        };
        let mut rows: Vec<_> = rows.into_values().map(with_hottest).collect();
        rows.sort_by_cached_key(|row| (Reverse(row.cost(ranking).value), row.owner.clone()));
        Self { rows, metrics: costs.iter().map(|(metric, ..)| metric).collect(), ranking }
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
