//! The processes or routes that a menu offers: the costliest, and one entry for the rest.

use std::hash::Hash;

use derive_where::derive_where;
use indexmap::IndexSet;

use crate::model::words::count;

/// Which are the costliest is known only at the end, so many more are told apart than are listed.
const TRACKED: usize = 10_000;

/// A position among the tracked keys, or the one after them that all later keys share.
pub type ChoiceSlot = u16;

#[derive(Debug)]
#[derive_where(Default)]
pub struct Choices<K>(IndexSet<K, foldhash::fast::RandomState>);

pub struct Menu {
    /// Those of the listed keys, and then one for the rest if there are any.
    pub labels: Vec<String>,
    /// By slot.
    entries: Vec<u16>,
}

impl<K: Copy + Hash + Eq> Choices<K> {
    pub fn slot(&mut self, key: K) -> ChoiceSlot {
        let has_room = self.0.len() < TRACKED;
        let index = if has_room { self.0.insert_full(key).0 } else { self.0.get_index_of(&key).unwrap_or(TRACKED) };
        index as ChoiceSlot
    }

    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.0.iter().copied()
    }

    /// The first `limit`, with their slots.
    pub fn costliest(&self, costs: impl Iterator<Item = (ChoiceSlot, f64)>, limit: usize) -> Vec<(ChoiceSlot, K)> {
        let mut totals = vec![0.0; TRACKED + 1];
        costs.for_each(|(slot, cost)| totals[usize::from(slot)] += cost);
        let mut ranked: Vec<_> = (0..).zip(self.keys()).collect();
        ranked.sort_by(|a: &(ChoiceSlot, K), b| totals[usize::from(b.0)].total_cmp(&totals[usize::from(a.0)]));
        ranked.truncate(limit.min(TRACKED - 1));
        ranked
    }

    /// `noun` says what a key is.
    pub fn menu(&self, listed: impl Iterator<Item = (ChoiceSlot, String)>, noun: &str) -> Menu {
        let (slots, mut labels): (Vec<_>, Vec<_>) = listed.unzip();
        let mut entries = vec![slots.len() as u16; TRACKED + 1];
        for (entry, &slot) in (0..).zip(&slots) {
            entries[usize::from(slot)] = entry;
        }
        let rest = self.0.len() - slots.len();
        if rest > 0 {
            let over = if self.0.len() == TRACKED { "over " } else { "" };
            labels.push(format!("[{over}{}]", count(rest as u64, &format!("other {noun}"))));
        }
        Menu { labels, entries }
    }
}

impl Menu {
    pub fn entry(&self, slot: ChoiceSlot) -> u16 {
        self.entries[usize::from(slot)]
    }
}

#[cfg(test)]
mod tests {
    use super::{Choices, TRACKED};

    const LISTED: usize = 100;

    #[test]
    fn a_late_but_costly_key_is_listed_and_the_rest_share_an_entry() {
        let mut choices = Choices::default();
        let slots: Vec<_> = (0..2 * TRACKED).map(|key| choices.slot(key)).collect();
        let costs = slots.iter().map(|&slot| (slot, if slot == 5000 { 9.0 } else { 1.0 }));
        let menu = choices
            .menu(choices.costliest(costs, LISTED).into_iter().map(|(slot, key)| (slot, key.to_string())), "key");

        let label = |key: usize| &menu.labels[usize::from(menu.entry(slots[key]))];
        assert_eq!((menu.labels.len(), &*menu.labels[0]), (LISTED + 1, "5000"));
        assert_eq!(
            [label(0), label(4999), label(TRACKED + 1)],
            ["0", "[over 9900 other keys]", "[over 9900 other keys]"]
        );
    }
}
