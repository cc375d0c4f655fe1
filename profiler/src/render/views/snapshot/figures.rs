//! The allocator's totals, and bytes by type.

use serde_json::{Value, json};

use super::cells::{bytes, share};
use crate::model::words::percent;
use crate::render::sheet::{Sheet, Table};
use crate::snapshot::graph::{HeapTotals, NodeKind};
use crate::snapshot::retention::{Digest, KindSum};

/// Inside the chunks that are in use.
pub fn free(totals: &HeapTotals) -> u64 {
    totals.free_slots + totals.free_pages
}

pub fn sheets(digest: &Digest) -> Sheet {
    Sheet { notes: Vec::new(), tables: vec![types(digest), allocator(&digest.totals)] }
}

fn types(digest: &Digest) -> Table {
    let row = |size, count, name: &str| vec![bytes(size), share(size, digest.whole()), count, name.to_owned()];
    let kinds = digest.kinds.iter().map(|sum| row(sum.bytes, sum.count.to_string(), plural(sum.kind)));
    let unreached = Some(digest.totals.unreached).filter(|&size| size > 0);
    let rows = kinds.chain(unreached.map(|size| row(size, String::new(), "unreached"))).collect();
    Table { header: vec!["Size", "Share", "Count", "Type"], rows }
}

fn plural(kind: NodeKind) -> &'static str {
    match kind {
        NodeKind::Root => "global variables",
        NodeKind::Frame => "call frames",
        NodeKind::Object => "objects",
        NodeKind::Array => "arrays",
        NodeKind::String => "strings",
        NodeKind::Reference => "references",
        NodeKind::Resource => "resources",
        NodeKind::Class => "classes",
        NodeKind::Function => "functions",
        NodeKind::Internal => "the engine's own",
        NodeKind::Unreadable => "unreadable",
    }
}

fn allocator(totals: &HeapTotals) -> Table {
    let free = free(totals);
    let fragmentation = format!(
        "free in chunks ({}): {} in small slots, {} in pages, at most {} in a row",
        share(free, totals.chunks),
        bytes(totals.free_slots),
        bytes(totals.free_pages),
        bytes(totals.largest_free_run)
    );
    let rows = [
        (totals.real_usage, Some(totals.usage), "the heap: memory_get_usage(true), and memory_get_usage()"),
        (totals.peak, None, "memory_get_peak_usage()"),
        (totals.chunks, Some(totals.chunks_used), "chunks"),
        (totals.huge, Some(totals.huge), "huge blocks"),
        (totals.cached_chunks, Some(0), "cached chunks"),
        (free, None, &fragmentation),
        (totals.vm_stack, Some(totals.vm_stack_used), "VM stack"),
        (totals.compiler_arena, Some(totals.compiler_arena_used), "compiler arena"),
        (totals.array_overhead, None, "empty room in arrays"),
        (totals.allocation_overhead, None, "rounding up to block sizes"),
    ];
    let row = |(total, used, name): (u64, Option<u64>, &str)| {
        vec![bytes(total), used.map(bytes).unwrap_or_default(), name.to_owned()]
    };
    Table { header: vec!["Total", "In use", "Allocator"], rows: rows.map(row).into() }
}

/// The keys down to `php_version` are those of reli's `summary`.
pub fn data(digest: &Digest) -> Value {
    let totals = &digest.totals;
    json!({
        "zend_mm_heap_total": totals.chunks + totals.huge,
        "zend_mm_heap_usage": totals.chunks_used + totals.huge,
        "zend_mm_chunk_total": totals.chunks,
        "zend_mm_chunk_usage": totals.chunks_used,
        "zend_mm_huge_total": totals.huge,
        "zend_mm_huge_usage": totals.huge,
        "vm_stack_total": totals.vm_stack,
        "vm_stack_usage": totals.vm_stack_used,
        "compiler_arena_total": totals.compiler_arena,
        "compiler_arena_usage": totals.compiler_arena_used,
        "possible_allocation_overhead_total": totals.allocation_overhead,
        "possible_array_overhead_total": totals.array_overhead,
        "memory_get_usage": totals.usage,
        "memory_get_real_usage": totals.real_usage,
        "cached_chunks_size": totals.cached_chunks,
        "heap_memory_analyzed_percentage": percent(totals.reached, digest.whole()),
        "php_version": &*digest.taken.process.php_version,
        "memory_get_peak_usage": totals.peak,
        "reached": totals.reached,
        "scanned": totals.scanned,
        "unreached": totals.unreached,
        "free": free(totals),
        "free_slots": totals.free_slots,
        "free_pages": totals.free_pages,
        "largest_free_run": totals.largest_free_run,
        "fragmentation_percentage": percent(free(totals), totals.chunks),
        "garbage": super::cycles::garbage(digest),
        "bad_pointers": totals.bad_pointers,
        "damaged_lists": totals.damaged_lists,
    })
}

pub fn kind_data(sum: &KindSum) -> Value {
    json!({ "type": <&str>::from(sum.kind), "count": sum.count, "bytes": sum.bytes })
}
