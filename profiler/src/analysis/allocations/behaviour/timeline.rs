//! The size of one heap at even steps of the allocation clock, sliced by function.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::analysis::allocations::ledger::{BlockChange, TraceLedger};
use crate::model::{Dictionary, EntryPoint, StackId, TableOf, Text};

/// At this many points, every other one is dropped.
const MOST_POINTS: usize = 256;
const MOST_SLICES: usize = 8;

#[derive(Debug, Default)]
pub struct Timeline {
    /// The functions that held the most at any point, in that order.
    pub functions: Vec<Text>,
    pub points: Vec<Point>,
}

#[derive(Debug)]
pub struct Point {
    pub allocations: f64,
    pub seconds: f64,
    pub in_use: f64,
    /// The most that was in use, and reserved, since the point before.
    pub highest: f64,
    pub reserved: u64,
    /// The bytes of each of the functions.
    pub slices: Vec<f64>,
    /// Those of every other function.
    pub others: f64,
}

impl Point {
    /// What no traced block accounts for: older blocks, and those that the filters drop.
    pub fn rest(&self) -> f64 {
        (self.in_use - self.others - self.slices.iter().sum::<f64>()).max(0.0)
    }
}

/// A timeline in the making, whose points have a slice for every function.
#[derive(Debug, Default)]
pub struct TimelineBuilder {
    functions: TableOf<Text>,
    by_stack: HashMap<StackId, usize>,
    held: Vec<f64>,
    points: Vec<Point>,
    doublings: i32,
    due: f64,
    highest: f64,
    reserved: u64,
}

impl TimelineBuilder {
    pub fn add(&mut self, names: &Dictionary, stack: Option<StackId>, change: &BlockChange) {
        let Some(stack) = stack else { return };
        let function = *self.by_stack.entry(stack).or_insert_with(|| {
            // A built-in's blocks go to its caller: a slice of `str_repeat` would say little.
            let site = names.source_of(stack).or(names.stacks.leaf_first(stack).next());
            let name = site.map(|site| names.frames[site.frame].name.clone()).unwrap_or_default();
            let function = self.functions.intern(name).index();
            self.held.resize(self.functions.len(), 0.0);
            function
        });
        self.held[function] += if change.lifetime.is_some() { -change.amount.bytes } else { change.amount.bytes };
    }

    pub fn watch(&mut self, clock: f64, seconds: f64, ledger: &TraceLedger, change: &BlockChange) {
        self.highest = self.highest.max(ledger.in_use);
        self.reserved = self.reserved.max(ledger.reserved);
        let is_half_done = change.entry == EntryPoint::Realloc && change.lifetime.is_some();
        if clock < self.due || is_half_done {
            return;
        }
        self.push(clock, seconds, ledger);
        if self.points.len() == MOST_POINTS {
            let mut points = std::mem::take(&mut self.points).into_iter();
            while let Some((dropped, kept)) = points.next().zip(points.next()) {
                let highest = dropped.highest.max(kept.highest);
                let reserved = dropped.reserved.max(kept.reserved);
                self.points.push(Point { highest, reserved, ..kept });
            }
            self.doublings += 1;
        }
        self.due = clock + 2f64.powi(self.doublings);
    }

    /// Adds a point.
    pub fn push(&mut self, allocations: f64, seconds: f64, ledger: &TraceLedger) {
        let in_use = ledger.in_use;
        let slices = self.held.clone();
        let highest = std::mem::take(&mut self.highest).max(in_use);
        let reserved = std::mem::take(&mut self.reserved).max(ledger.reserved);
        self.points.push(Point { allocations, seconds, in_use, highest, reserved, slices, others: 0.0 });
    }

    pub fn finish(mut self) -> Timeline {
        let held = |point: &Point, function: usize| point.slices.get(function).copied().unwrap_or(0.0);
        let most = |function| self.points.iter().map(|point| held(point, function) as u64).max().unwrap_or(0);
        let mut ranked: Vec<_> =
            self.functions.iter().map(|(id, name)| (Reverse(most(id.index())), name, id)).collect();
        ranked.retain(|&(most, ..)| most.0 > 0);
        ranked.sort_unstable();
        ranked.truncate(MOST_SLICES);
        for point in &mut self.points {
            let slices: Vec<_> = ranked.iter().map(|(.., id)| held(point, id.index())).collect();
            point.others = point.slices.iter().sum::<f64>() - slices.iter().sum::<f64>();
            point.slices = slices;
        }
        Timeline { functions: ranked.into_iter().map(|(_, name, _)| name.clone()).collect(), points: self.points }
    }
}
