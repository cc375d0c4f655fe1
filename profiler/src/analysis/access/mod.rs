//! Scales what each field showed in its own turns to all the turns of its class.

mod pace;

use std::collections::BTreeMap;

use foldhash::HashMap;

use self::pace::Pace;
use super::select::TimeRange;
use super::shape::{Shape, Shaper};
use crate::model::{
    AccessEvent, AccessKind, Dictionary, Field, FieldId, Frame, FrameKind, Metric, Observation, Sample, StackId, Text,
};

/// Estimates, by [`AccessKind`].
pub type Amounts = [f64; 3];

#[derive(Debug, Default)]
pub struct Accesses {
    /// The most accessed first, as are the stacks.
    pub classes: Vec<ClassAccesses>,
    pub stacks: Vec<StackAccesses>,
}

#[derive(Debug, Default)]
pub struct ClassAccesses {
    pub name: Text,
    pub turns: u64,
    /// The turns that ended because the object was freed.
    pub freed: u64,
    /// Those that had a turn, by offset.
    pub fields: Vec<FieldAccesses>,
}

#[derive(Debug)]
pub struct FieldAccesses {
    pub field: Field,
    pub amounts: Amounts,
    pub seen: u64,
    pub turns: u64,
    /// The standard error of the amounts' sum, as a share of it.
    pub error: Option<f64>,
    pub is_lower_bound: bool,
}

#[derive(Debug)]
pub struct StackAccesses {
    pub field: Field,
    /// Each frame with its line, the leaf first.
    pub frames: Vec<(Frame, u32)>,
    pub amounts: Amounts,
    pub seen: u64,
}

impl ClassAccesses {
    pub fn amounts(&self) -> Amounts {
        [0, 1, 2].map(|kind| self.fields.iter().map(|field| field.amounts[kind]).sum())
    }
}

#[derive(Default)]
struct Tally {
    pace: Pace,
    freed: u64,
    /// The uses and accesses of the latest turn, which `pace` has yet to be given.
    open: Option<(u32, f64)>,
}

impl Tally {
    fn next_turn(&mut self, next: Option<(u32, f64)>) {
        if let Some((uses, accesses)) = std::mem::replace(&mut self.open, next) {
            self.pace.add_turn(uses, accesses);
        }
    }
}

pub struct AccessEstimator {
    shaper: Shaper,
    tallies: BTreeMap<FieldId, Tally>,
    /// What was seen, as samples that have yet to be weighted.
    hits: Vec<(FieldId, AccessKind, Sample)>,
}

impl AccessEstimator {
    /// Of the shape, only the patterns apply.
    pub fn new(shape: &Shape) -> Self {
        Self { shaper: Shaper::new(shape.patterns(), TimeRange::default()), tallies: BTreeMap::new(), hits: Vec::new() }
    }

    pub fn add(&mut self, names: &mut Dictionary, AccessEvent { time, thread, request, field, seen }: AccessEvent) {
        let tally = self.tallies.entry(field).or_default();
        let (stack, reads, writes) = match seen {
            Observation::Turn { uses, freed } => {
                tally.freed += u64::from(freed);
                return tally.next_turn(Some((uses, 0.0)));
            }
            Observation::Hits { stack, reads, writes } => (stack, reads, writes),
        };
        let Some((_, accesses)) = &mut tally.open else { return };
        let write = if names.fields[field].is_refcount() { AccessKind::Refcount } else { AccessKind::Write };
        for (kind, count) in [(AccessKind::Read, reads), (write, writes)].into_iter().filter(|&(_, count)| count > 0) {
            let stack = with_leaves(names, stack, field, kind);
            if self.shaper.keeps(names, stack) {
                *accesses += f64::from(count);
                let metric = Metric::Accesses;
                let count = count.into();
                self.hits.push((field, kind, Sample { time, thread, request, stack, metric, value: 0, count }));
            }
        }
    }

    /// Gives `emit` the samples of [`Metric::Accesses`].
    pub fn finish(mut self, names: &Dictionary, mut emit: impl FnMut(Sample)) -> Accesses {
        let mut ticks = HashMap::<&Text, f64>::default();
        for (&field, tally) in &mut self.tallies {
            tally.next_turn(None);
            *ticks.entry(&names.fields[field].class).or_default() += tally.pace.ticks;
        }
        let mut by_field = HashMap::<FieldId, Amounts>::default();
        let mut by_stack = BTreeMap::<(StackId, FieldId), (Amounts, u64)>::new();
        for (field, kind, sample) in self.hits {
            let amount = sample.count as f64 * ticks[&names.fields[field].class] / self.tallies[&field].pace.ticks;
            // Rounding the running sum keeps the samples' total equal to the table's.
            let sum = &mut by_field.entry(field).or_default()[kind as usize];
            let before = std::mem::replace(sum, *sum + amount);
            emit(Sample { value: (sum.round() - before.round()) as u64, ..sample });

            let code = (0..2).try_fold(sample.stack, |stack, _| Some(names.stacks.pop(stack)?.0)).unwrap_or_default();
            let row = by_stack.entry((self.shaper.stack(names, sample.thread, None, code), field)).or_default();
            row.0[kind as usize] += amount;
            row.1 += sample.count;
        }

        let mut classes = BTreeMap::<&Text, ClassAccesses>::new();
        for (id, Tally { pace, freed, .. }) in self.tallies.iter().filter(|(_, tally)| tally.pace.turns > 0) {
            let field = &names.fields[*id];
            let class = classes.entry(&field.class).or_default();
            class.name = field.class.clone();
            class.turns += pace.turns;
            class.freed += freed;
            class.fields.push(FieldAccesses {
                field: field.clone(),
                amounts: by_field.get(id).copied().unwrap_or_default(),
                seen: pace.accesses as u64,
                turns: pace.turns,
                error: pace.relative_error(),
                is_lower_bound: pace.is_held_back(),
            });
        }
        let shaped = self.shaper.names();
        let stacks = by_stack.into_iter().map(|((stack, field), (amounts, seen))| {
            let frames = shaped.stacks.leaf_first(stack).map(|site| (shaped.frames[site.frame].clone(), site.line));
            StackAccesses { field: names.fields[field].clone(), frames: frames.collect(), amounts, seen }
        });
        let mut found = Accesses { classes: classes.into_values().collect(), stacks: stacks.collect() };
        let most_first = |a: Amounts, b: Amounts| b.iter().sum::<f64>().total_cmp(&a.iter().sum());
        found.classes.iter_mut().for_each(|class| class.fields.sort_by_key(|row| row.field.offset));
        found.classes.sort_by(|a, b| most_first(a.amounts(), b.amounts()));
        found.stacks.sort_by(|a, b| most_first(a.amounts, b.amounts));
        found
    }
}

/// Adds two frames, such as `[read]` and `[Order: $total]`.
fn with_leaves(names: &mut Dictionary, stack: StackId, field: FieldId, kind: AccessKind) -> StackId {
    let Field { class, name, .. } = &names.fields[field];
    let kind = match kind {
        AccessKind::Read => "[read]",
        AccessKind::Write => "[write]",
        AccessKind::Refcount => "[refcount write]",
    };
    [kind, &format!("[{class}: {name}]")].into_iter().fold(stack, |stack, label| {
        names.stacks.push(stack, names.frames.intern(Frame::bare(FrameKind::Label, label)).into())
    })
}
