//! Finds what C code holds, by looking for pointers in memory whose layout isn't known.
//!
//! A word that looks like a pointer may be stale, or a number. So it can only claim a block that nothing known
//! has, or hold a value whose reference count is higher than its edges explain. The likeliest holders go first.

use profiler_common::heap::*;
use profiler_common::values::*;

use super::{NOBODY, Walk};
use crate::snapshot::allocator::UsedBlock;
use crate::snapshot::graph::{EdgeLabel, NodeId};

/// The label of an edge that was found so.
const FOUND: &str = "found by scan";

/// Memory that a node has.
#[derive(Clone, Copy)]
struct Area {
    start: u64,
    length: u32,
    node: NodeId,
}

#[derive(Default)]
pub struct Unknown {
    /// The C structures of objects, resources and classes.
    structures: Vec<Area>,
    /// Parts of frames, which are full of stale pointers.
    frames: Vec<Area>,
}

impl Area {
    fn new(node: NodeId, start: u64, length: u64) -> Self {
        Self { start, length: length.try_into().unwrap_or(u32::MAX), node }
    }
}

impl Walk<'_> {
    pub(super) fn scan_later(&mut self, node: NodeId, start: u64, length: u64) {
        self.unknown.structures.push(Area::new(node, start, length));
    }

    pub(super) fn scan_last(&mut self, node: NodeId, start: u64, length: u64) {
        if start != 0 && length != 0 {
            self.unknown.frames.push(Area::new(node, start, length));
        }
    }

    pub(super) fn claim_and_scan(&mut self, node: NodeId, address: u64) {
        if let Some(block) = self.claim(node, address) {
            self.scan_later(node, block.start, block.size);
        }
    }

    pub(super) fn scan(&mut self) {
        let mut strays = self.strays();
        self.shutdown_functions();
        for &location in &strays {
            let pointer = self.word(location, 0);
            if let Some(block) = self.unclaimed(pointer).filter(|block| block.start == pointer) {
                self.recognise(block);
            }
        }
        self.stray_arrays();
        self.scan_structures();

        let roots = &self.snapshot.roots;
        let label = self.slot(FOUND);
        let mut scan_strays = |walk: &mut Self, name: &str, (start, end): (u64, u64)| {
            let inside = strays.partition_point(|&at| at < start)..strays.partition_point(|&at| at < end.max(start));
            for location in strays.drain(inside) {
                if walk.is_wanted(walk.word(location, 0)) {
                    let node = walk.group(name);
                    walk.scan_now(node, label, location, 8);
                }
            }
            walk.scan_structures();
        };
        for (name, &range) in roots.symbols.iter().filter(|(name, _)| name.ends_with("_globals")) {
            scan_strays(self, name, range);
        }
        for area in std::mem::take(&mut self.unknown.frames) {
            self.scan_now(area.node, label, area.start, area.length.into());
        }
        scan_strays(self, "C stack", roots.c_stack);
        scan_strays(self, "PHP and its extensions", (0, u64::MAX));
    }

    /// Where memory outside the heap has a pointer that is wanted, in order.
    fn strays(&self) -> Vec<u64> {
        let span = self.allocator.span();
        let mut strays = Vec::new();
        for region in self.snapshot.regions.iter() {
            // Chunks and huge blocks are aligned, so each piece either starts with one or has none.
            let mut start = region.start.wrapping_add(7) & !7;
            while (region.start..region.end()).contains(&start) {
                let end = (start | (CHUNK - 1)).saturating_add(1).min(region.end());
                if !self.allocator.covers(start) {
                    let piece = &region.bytes[(start - region.start) as usize..(end - region.start) as usize];
                    for (index, &word) in piece.as_chunks::<8>().0.iter().enumerate() {
                        let word = u64::from_le_bytes(word);
                        if word >= span.start && word < span.end && self.is_wanted(word) {
                            strays.push(start + index as u64 * 8);
                        }
                    }
                }
                start = end;
            }
        }
        strays.sort_unstable();
        strays
    }

    /// Whether a pointer would claim a block or explain a reference.
    fn is_wanted(&self, pointer: u64) -> bool {
        self.allocator.block(pointer).is_some_and(|block| match self.owners[block.index] {
            NOBODY => true,
            owner => self.unexplained[owner as usize] > 0 && self.builder.graph().address(owner) == pointer,
        })
    }

    /// Adds the arrays that nothing known holds: C's, and garbage with no object in it. Their edges must
    /// be counted before a reference count can say which they are.
    fn stray_arrays(&mut self) {
        let allocator = self.allocator;
        for block in allocator.blocks_of(ARRAY_SIZE) {
            if self.owners[block.index] == NOBODY && self.is_stray_array(block.start) {
                self.value_node(TYPE_ARRAY, block.start);
                self.drain();
            }
        }
    }

    fn scan_structures(&mut self) {
        let label = self.slot(FOUND);
        while !self.unknown.structures.is_empty() {
            for area in std::mem::take(&mut self.unknown.structures) {
                self.scan_now(area.node, label, area.start, area.length.into());
            }
        }
    }

    /// Scans an area, and each block that it claims.
    pub(super) fn scan_now(&mut self, node: NodeId, label: EdgeLabel, start: u64, length: u64) {
        let mut claimed = Vec::new();
        let mut next = self.whole(start, length).map(|_| (start, length));
        while let Some((start, length)) = next {
            for pointer in self.pointers(start, length / 8) {
                let Some(block) = self.allocator.block(pointer).filter(|_| self.is_wanted(pointer)) else { continue };
                match self.owner_by_shape(block) {
                    NOBODY => {
                        self.own(node, block);
                        claimed.push((block.start, block.size));
                    }
                    value if value != node => self.counted_edge(node, label, value),
                    _ => {}
                }
            }
            next = claimed.pop();
        }
        self.drain();
    }

    /// A block's owner, after a node has been added for it if it looks like a string or a reference.
    fn owner_by_shape(&mut self, block: UsedBlock) -> NodeId {
        let count = self.half(block.start, 0);
        let info = self.half(block.start, COUNTED_TYPE);
        // Above its type and flags, a header has only the collector's data, which neither of these gets.
        let php_type = info & COUNTED_TYPE_MASK;
        let is_value = php_type == TYPE_STRING || php_type == TYPE_REFERENCE && block.size <= BUCKET_SIZE.into();
        if is_value && count != 0 && info < 1 << COUNTED_INFO_SHIFT {
            self.value_node(php_type, block.start);
        }
        self.owners[block.index]
    }
}
