//! The call tree in the shape of php-memprof's `memprof_dump_array()`, as more fields of the tree's JSON.

use std::cmp::Reverse;
use std::io;

use serde_json::{Map, Value, json};

use crate::analysis::tree::{CallTree, Node};
use crate::render::json::JsonObject;

/// Each call nests two objects, and some JSON readers stop at 128. Deeper calls count as their caller's own.
const MAX_DEPTH: usize = 60;

/// The tree has the memory, and then the calls.
pub fn write(tree: &CallTree<'_, 2>, has_calls: bool, object: &mut JsonObject<'_>) -> io::Result<()> {
    let nodes: Vec<_> = tree.walk(|node| node.depth <= MAX_DEPTH, |node| Reverse(node.total[0].value)).collect();
    // Backwards, each node comes just after its callees.
    let mut callees = vec![Map::new(); MAX_DEPTH + 2];
    for node in nodes.into_iter().rev() {
        let fields = fields(node, has_calls, std::mem::take(&mut callees[node.depth + 1]));
        if node.depth == 0 {
            fields.into_iter().try_for_each(|(key, value)| object.field(key, value))?;
        } else {
            callees[node.depth].insert(node.name().to_owned(), fields.into_iter().collect());
        }
    }
    let note = "calls is null: they weren't counted; record with `-e alloc,calls`";
    object.field("notes", Vec::from_iter((!has_calls).then_some(note)))
}

fn fields(node: &Node<'_, 2>, has_calls: bool, callees: Map<String, Value>) -> [(&'static str, Value); 6] {
    let [own, _] = if node.depth == MAX_DEPTH { node.total } else { node.own };
    let [total, _] = node.total;
    // php-memprof gives its root one call.
    let calls = if node.depth == 0 { 1 } else { node.own[1].value };
    [
        ("memory_size", json!(own.value)),
        ("blocks_count", json!(own.count)),
        ("memory_size_inclusive", json!(total.value)),
        ("blocks_count_inclusive", json!(total.count)),
        ("calls", json!(has_calls.then_some(calls))),
        ("called_functions", callees.into()),
    ]
}
