//! The processes or URLs that a menu offers: the costliest, and one entry for the rest.

use std::hash::Hash;

use derive_where::derive_where;
use indexmap::IndexSet;

/// Which are the costliest is known only at the end, so many more are told apart than are listed.
const TRACKED: usize = 10_000;
const LISTED: usize = 100;

/// A position among the tracked keys, or the one after them that all later keys share.
pub type ChoiceSlot = u16;

#[derive(Debug)]
#[derive_where(Default)]
pub struct Choices<K>(IndexSet<K, foldhash::fast::RandomState>);

pub struct Menu {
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

    pub fn menu(
        &self,
        costs: impl Iterator<Item = (ChoiceSlot, f64)>,
        label: impl Fn(K) -> String,
        rest: &str,
    ) -> Menu {
        let mut totals = vec![0.0; TRACKED + 1];
        costs.for_each(|(slot, cost)| totals[usize::from(slot)] += cost);
        let mut ranked: Vec<_> = self.0.iter().copied().enumerate().collect();
        ranked.sort_by(|a, b| totals[b.0].total_cmp(&totals[a.0]));

        let mut menu = Menu { labels: Vec::new(), entries: vec![LISTED as u16; TRACKED + 1] };
        for &(slot, key) in ranked.iter().take(LISTED) {
            menu.entries[slot] = menu.labels.len() as u16;
            menu.labels.push(label(key));
        }
        if ranked.len() > LISTED {
            menu.labels.push(rest.to_owned());
        }
        menu
    }
}

impl Menu {
    pub fn entry(&self, slot: ChoiceSlot) -> u16 {
        self.entries[usize::from(slot)]
    }
}

#[cfg(test)]
mod tests {
    use super::{Choices, LISTED, TRACKED};

    #[test]
    fn a_late_but_costly_key_is_listed_and_the_rest_share_an_entry() {
        let mut choices = Choices::default();
        let slots: Vec<_> = (0..2 * TRACKED).map(|key| choices.slot(key)).collect();
        let costs = slots.iter().map(|&slot| (slot, if slot == 5000 { 9.0 } else { 1.0 }));
        let menu = choices.menu(costs, |key| key.to_string(), "rest");

        let label = |key: usize| &menu.labels[usize::from(menu.entry(slots[key]))];
        assert_eq!((menu.labels.len(), &*menu.labels[0]), (LISTED + 1, "5000"));
        assert_eq!([label(0), label(4999), label(TRACKED + 1)], ["0", "rest", "rest"]);
    }
}
