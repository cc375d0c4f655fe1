//! Joins a trace of the allocator to the paths: which lines allocated each path's own bytes.

use foldhash::HashMap;
use profiler_common::values::OBJECT_SLOTS;

use super::Contents;
use super::paths::{PathId, Paths};
use crate::model::Site;
use crate::snapshot::file::AllocationSites;
use crate::snapshot::graph::{NodeId, NodeKind};

/// `sizeof(zend_array)`.
const ARRAY_HEADER: u64 = 56;
/// `handlers` and `properties` are the two words before an object's slots.
const OBJECT_HANDLERS: u32 = OBJECT_SLOTS - 16;

pub fn by_path(paths: &Paths<'_>, sites: &AllocationSites) -> HashMap<(PathId, Site), u64> {
    let mut by_stack = HashMap::<_, u64>::default();
    let mut by_site = HashMap::default();
    for node in paths.contents.graph.nodes() {
        for (block, bytes) in blocks(paths.contents, node).into_iter().filter(|&(_, bytes)| bytes > 0) {
            if let Some(stack) = sites.stack_of(block) {
                *by_stack.entry((paths.of(node), stack)).or_default() += bytes;
            }
        }
    }
    for ((path, stack), bytes) in by_stack {
        if let Some(site) = sites.dictionary.source_of(stack) {
            *by_site.entry((path, site)).or_default() += bytes;
        }
    }
    by_site
}

/// Where a node's bytes are. An array's table is often allocated far from where the array was made.
fn blocks(contents: Contents<'_>, node: NodeId) -> [(u64, u64); 2] {
    let address = contents.graph.address(node);
    let size = contents.graph.size(node);
    if let Some(table) = contents.table(node) {
        return [(address, size.min(ARRAY_HEADER)), (table, size.saturating_sub(ARRAY_HEADER))];
    }
    // A built-in class keeps its own fields in front of the object: `zend_object_handlers.offset` says how many.
    let front = || contents.snapshot.get::<u32>(contents.snapshot.get(address, OBJECT_HANDLERS)?, 0u32);
    let front = (contents.graph.kind(node) == NodeKind::Object).then(front).flatten().unwrap_or(0);
    [(address.wrapping_sub(front.into()), size), (0, 0)]
}
