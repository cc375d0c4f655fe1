//! From a snapshot to its graph.
//!
//! First come the structures that are known: from the roots, then from the objects that those didn't lead to.
//! What C code keeps is then found by a [`scan`] for pointers. Each block goes to the first node that claims it.
//!
//! Nothing recurses, and the work is bounded by the snapshot's size whatever its contents.

mod bindings;
mod callbacks;
mod calls;
mod classes;
mod containers;
mod coroutines;
mod frames;
mod functions;
mod lazy;
mod names;
mod objects;
mod roots;
mod scan;
mod tables;
mod values;

use foldhash::{HashMap, HashSet};
use profiler_common::heap::HeapLayout;
use profiler_common::layout::Layout;
use profiler_common::values::{CHUNK, ValueLayout, at};

use super::allocator::{Allocator, UsedBlock};
use super::file::Snapshot;
use super::graph::{Builder, Graph, HeapTotals, NameId, NodeId, NodeKind, ROOT};

/// The owner of a block that has none.
const NOBODY: NodeId = NodeId::MAX;
/// No sound snapshot has a byte read as often as this.
const READS_OF_A_BYTE: u64 = 16;

pub fn walk(snapshot: &Snapshot) -> Graph {
    let allocator = Allocator::survey(&snapshot.regions, snapshot.roots.heap, snapshot.roots.heap_offsets);
    let mut walk = Walk::new(snapshot, &allocator);
    walk.roots();
    walk.drain();
    walk.registered();
    walk.drain();
    walk.code_of_closures();
    walk.drain();
    walk.spare_stack();
    let known = walk.totals.reached;
    walk.scan();
    walk.spare_stack();
    walk.totals.scanned = walk.totals.reached - known;
    walk.finish()
}

struct Walk<'a> {
    snapshot: &'a Snapshot,
    allocator: &'a Allocator,
    stack: Layout,
    values: ValueLayout,
    heap: HeapLayout,
    builder: Builder,
    totals: HeapTotals,
    /// By the index of a block.
    owners: Vec<NodeId>,
    /// By node: how much of its reference count no edge explains yet.
    unexplained: Vec<u32>,
    /// How many more bytes of tables may be read.
    fuel: u64,
    /// Structures that several others share, and that are no blocks of their own.
    seen: HashSet<u64>,
    /// The nodes of strings and arrays that lie outside the heap.
    outside: HashMap<u64, NodeId>,
    /// The node that holds every interned string.
    interned: NodeId,
    names: names::Names,
    shapes: objects::Shapes,
    frames: frames::Frames,
    /// A function for each set of opcodes that a closure uses.
    closure_code: indexmap::IndexMap<u64, u64, foldhash::fast::RandomState>,
    bindings: bindings::Bindings,
    /// The `zend_lazy_object_info` of each lazy object that has yet to be opened, by its handle.
    lazy: HashMap<u32, u64>,
    unknown: scan::Unknown,
}

impl<'a> Walk<'a> {
    fn new(snapshot: &'a Snapshot, allocator: &'a Allocator) -> Self {
        Self {
            snapshot,
            allocator,
            stack: snapshot.layouts.stack,
            values: snapshot.layouts.values,
            heap: snapshot.layouts.heap,
            builder: Builder::new(),
            totals: HeapTotals::default(),
            owners: vec![NOBODY; allocator.places()],
            unexplained: vec![0],
            fuel: snapshot.regions.size().saturating_mul(READS_OF_A_BYTE),
            seen: HashSet::default(),
            outside: HashMap::default(),
            interned: ROOT,
            names: names::Names::default(),
            shapes: objects::Shapes::default(),
            frames: frames::Frames::default(),
            closure_code: indexmap::IndexMap::default(),
            bindings: bindings::Bindings::default(),
            lazy: HashMap::default(),
            unknown: scan::Unknown::default(),
        }
    }

    /// Gives each node that has been added its edges, and so on with the nodes that those lead to.
    fn drain(&mut self) {
        while !self.builder.is_full()
            && let Some(node) = self.builder.open_next()
        {
            let graph = self.builder.graph();
            let address = graph.address(node);
            match graph.kind(node) {
                NodeKind::Object => self.open_object(node, address),
                NodeKind::Array => self.open_array(node, address),
                NodeKind::Reference => self.open_reference(node, address),
                NodeKind::Resource => self.open_resource(node, address),
                NodeKind::Frame => self.open_frame(node, address),
                NodeKind::Class => self.open_class(node, address),
                NodeKind::Function => self.open_function(node, address),
                _ => {}
            }
        }
    }

    fn add(&mut self, kind: NodeKind, name: NameId, address: u64) -> NodeId {
        self.unexplained.push(0);
        self.builder.add(kind, name, address, 0)
    }

    #[cold]
    fn bad_pointer(&mut self, expected: &str, address: u64) {
        self.totals.bad_pointers += 1;
        log::debug!("{expected} should be at {address:#x}, and isn't");
    }

    #[inline]
    fn unclaimed(&self, address: u64) -> Option<UsedBlock> {
        self.allocator.block(address).filter(|block| self.owners[block.index] == NOBODY)
    }

    /// Gives a node the block that `address` is in, unless there is none or it has an owner.
    #[inline]
    fn claim(&mut self, node: NodeId, address: u64) -> Option<UsedBlock> {
        self.unclaimed(address).inspect(|&block| self.own(node, block))
    }

    #[inline]
    fn own(&mut self, node: NodeId, block: UsedBlock) {
        self.owners[block.index] = node;
        self.charge(node, block.size);
    }

    #[inline]
    fn charge(&mut self, node: NodeId, bytes: u64) {
        self.builder.grow(node, bytes);
        self.totals.reached += bytes;
    }

    #[inline]
    fn word(&self, base: u64, offset: u32) -> u64 {
        self.snapshot.word(at(base, offset))
    }

    #[inline]
    fn half(&self, base: u64, offset: u32) -> u32 {
        self.snapshot.get(base, offset).unwrap_or(0)
    }

    /// Memory that was copied, and lies within one block if it is in the heap.
    #[inline]
    fn whole(&self, address: u64, length: u64) -> Option<&'a [u8]> {
        let fits = match self.allocator.block(address) {
            Some(block) => length <= block.end() - address,
            None => !self.allocator.covers(address),
        };
        self.snapshot.bytes(address, length).filter(|_| fits)
    }

    /// A C array. It is empty unless it is [`Self::whole`], and there is fuel.
    #[inline]
    fn span(&mut self, address: u64, count: u64, size: u32) -> &'a [u8] {
        let length = count.saturating_mul(size.into());
        if length == 0 {
            return &[];
        }
        let Some(bytes) = self.whole(address, length).filter(|_| length <= self.fuel) else {
            self.bad_pointer("a table", address);
            return &[];
        };
        self.fuel -= length;
        bytes
    }

    /// The pointers in a C array.
    fn pointers(&mut self, address: u64, count: u64) -> impl Iterator<Item = u64> + use<'a> {
        self.span(address, count, 8).as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
    }

    /// What a `ZEND_MAP_PTR` field stands for: data that each request has of its own.
    fn mapped(&self, base: u64, offset: u32) -> u64 {
        let field = self.word(base, offset);
        if field & 1 == 1 {
            // An offset into `CG(map_ptr_base)`, which since 8.1 is one less, to make up for the tag.
            let table = self.word(self.snapshot.roots.compiler, self.heap.cg_map_base);
            return self.word(table.wrapping_add(field) & !1, 0);
        }
        if self.heap.map_is_indirect == 1 { self.word(field, 0) } else { field }
    }

    fn finish(self) -> Graph {
        let roots = &self.snapshot.roots;
        let usage = self.allocator.usage;
        let offsets = roots.heap_offsets;
        // `cached_chunks_count` follows `main_chunk`, `cached_chunks` and two other counts.
        let cached = self.half(at(roots.heap, offsets.main_chunk), 24);
        let totals = HeapTotals {
            usage: self.word(roots.heap, profiler_common::probes::MmHeapLayout::IN_USE),
            peak: self.word(roots.heap, profiler_common::probes::MmHeapLayout::PEAK),
            real_usage: self.word(roots.heap, offsets.real_size),
            chunks: usage.chunks * CHUNK,
            chunks_used: usage.small + usage.large,
            huge: usage.huge,
            cached_chunks: u64::from(cached) * CHUNK,
            unreached: usage.used() - self.totals.reached,
            free_slots: usage.free_slots,
            free_pages: usage.free_pages,
            largest_free_run: usage.longest_free,
            damaged_lists: usage.faults,
            ..self.totals
        };
        self.builder.finish(totals)
    }
}
