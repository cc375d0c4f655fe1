//! Takes the same steps from outside, for a thread that is asleep.

use bytemuck::Zeroable;
use profiler_common::extras::{self, Extra};
use profiler_common::lookup::{Host, Lookup, MAX_TEXT, TURNS};
use profiler_common::values::{Value, ValueLayout, at};

use super::facts::{Facts, KeyTables};
use super::trees::Trees;
use crate::linux::memory::Memory;

struct RemoteHost<'a> {
    memory: &'a Memory,
    layout: ValueLayout,
    trees: &'a Trees,
    facts: Facts,
    tables: KeyTables,
}

/// `executor` is the address of the thread's globals, and `frame` is for a tree of a call's paths.
pub fn read_remotely(
    memory: &Memory,
    layout: ValueLayout,
    trees: &Trees,
    first_step: u32,
    [executor, frame]: [u64; 2],
) -> Option<Facts> {
    let mut host = RemoteHost { memory, layout, trees, facts: Facts::default(), tables: KeyTables::default() };
    let mut lookup = Lookup::zeroed();
    lookup.layout = layout;
    lookup.begin(first_step, executor, frame);
    for _ in 0..TURNS * TURNS {
        if !lookup.turn(trees.steps.get(lookup.step as usize)?, &mut host) {
            return (!lookup.is_spoilt).then_some(host.facts);
        }
    }
    None
}

impl Host for RemoteHost<'_> {
    fn word(&self, address: u64) -> u64 {
        self.memory.word(address)
    }

    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.memory.read(address, into).is_some()
    }

    fn in_table(&self, step: usize, table: u64) -> u64 {
        self.trees.steps[step].key.in_table(table, |address| self.word(address))
    }

    fn offset_in(&self, step: usize, class: u64) -> u32 {
        self.trees.steps[step].key.offset_in(&self.layout, class, |address| self.word(address))
    }

    fn in_slots(&self, step: usize, frame: u64) -> u64 {
        self.trees.steps[step].key.in_slots(&self.layout, frame, |address| self.word(address))
    }

    fn report(&mut self, step: usize, value: Value, skipped: u32) -> bool {
        let mut fact = Extra { kind: step as u32, ..Extra::default() };
        let Some((address, length)) = extras::describe(&mut fact, value, |address| self.word(address)) else {
            return false;
        };
        let mut text = vec![0; length.saturating_sub(skipped as usize).min(MAX_TEXT)];
        let is_read = self.memory.read(at(address, skipped), &mut text).is_some();
        self.facts.add(&fact, &text, self.trees, &mut self.tables);
        is_read
    }

    fn has_keys(&self, _digest: u64) -> bool {
        false
    }

    fn note_keys(&mut self, _digest: u64) {}
}
