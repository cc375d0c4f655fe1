//! Finds the costliest function among some samples.

use foldhash::HashMap;

use crate::model::{Dictionary, FrameId, FrameKind, Sample};

/// Own costs, by function and by the kind of wait, if any.
#[derive(Default)]
pub struct Hottest(HashMap<(FrameId, Option<FrameId>), u64>);

impl Hottest {
    pub fn add(&mut self, names: &Dictionary, sample: &Sample) {
        let frames = || names.stacks.leaf_first(sample.stack).map(|site| site.frame);
        let wait = frames().next().filter(|_| names.is_wait(sample.stack));
        let is_function = |&frame: &FrameId| match names.frames[frame].kind {
            FrameKind::Native => wait.is_none(),
            FrameKind::Opcode | FrameKind::Wait | FrameKind::Statement(_) => false,
            _ => true,
        };
        if let Some(function) = frames().find(is_function) {
            *self.0.entry((function, wait)).or_default() += sample.value;
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Named as in the table of functions.
    pub fn name(&self, names: &Dictionary) -> String {
        let name = |frame: FrameId| &names.frames[frame].name;
        match self.0.iter().max_by_key(|&(&key, &value)| (value, key)) {
            Some((&(function, Some(wait)), _)) => format!("{} {}", name(function), name(wait)),
            Some((&(function, None), _)) => name(function).to_string(),
            None => String::new(),
        }
    }
}
