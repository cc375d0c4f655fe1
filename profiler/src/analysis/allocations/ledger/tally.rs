//! What each stack of one trace holds, held at the peak, and has allocated.

use foldhash::HashMap;

use super::Amount;
use crate::model::StackId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Stack(StackId),
    BeforeAttach,
    Untraced,
}

#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub owner: Owner,
    pub live: Amount,
    pub allocated: Amount,
    pub temporary: Amount,
    /// `live` as it was at peak number `saved_for`. It is copied at the first change after a peak, so a new
    /// peak costs nothing however many stacks there are.
    saved: Amount,
    saved_for: u64,
}

#[derive(Debug, Default)]
pub struct Tallies {
    tallies: Vec<Tally>,
    slots: HashMap<Owner, u32>,
    peaks: u64,
}

impl Tallies {
    #[inline]
    pub fn slot(&mut self, owner: Owner) -> u32 {
        *self.slots.entry(owner).or_insert_with(|| {
            let none = Amount::default();
            self.tallies.push(Tally { owner, live: none, allocated: none, temporary: none, saved: none, saved_for: 0 });
            self.tallies.len() as u32 - 1
        })
    }

    #[inline]
    pub fn at(&mut self, slot: u32) -> &mut Tally {
        &mut self.tallies[slot as usize]
    }

    #[inline]
    pub fn hold(&mut self, slot: u32, amount: Amount) {
        let tally = &mut self.tallies[slot as usize];
        if tally.saved_for != self.peaks {
            tally.saved = tally.live;
            tally.saved_for = self.peaks;
        }
        tally.live += amount;
    }

    pub fn mark_peak(&mut self) {
        self.peaks += 1;
    }

    /// Each tally, with what it held at the latest peak.
    pub fn iter(&self) -> impl Iterator<Item = (&Tally, Amount)> {
        self.tallies.iter().map(|tally| (tally, if tally.saved_for == self.peaks { tally.saved } else { tally.live }))
    }
}
