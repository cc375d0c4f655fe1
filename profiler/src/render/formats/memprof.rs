//! The call tree in the shape of php-memprof's `memprof_dump_array()`, as more fields of the tree's JSON.

use std::cmp::Reverse;
use std::io;

use serde_json::{Map, Value, json};

use crate::analysis::tree::{CallTree, Node};
use crate::render::json::JsonObject;

/// Each call nests two objects, and some JSON readers stop at 128. Deeper calls count as their caller's own.
const MAX_DEPTH: usize = 60;

pub fn write(tree: &CallTree<'_>, object: &mut JsonObject<'_>) -> io::Result<()> {
    let nodes: Vec<_> = tree.walk(|node| node.depth <= MAX_DEPTH, |node| Reverse(node.total[0].value)).collect();
    // Backwards, each node comes just after its callees.
    let mut callees = vec![Map::new(); MAX_DEPTH + 2];
    for node in nodes.into_iter().rev() {
        let fields = fields(node, std::mem::take(&mut callees[node.depth + 1]));
        if node.depth == 0 {
            fields.into_iter().try_for_each(|(key, value)| object.field(key, value))?;
        } else {
            callees[node.depth].insert(node.name().to_owned(), fields.into_iter().collect());
        }
    }
    object.field("notes", ["calls is null: tracing the allocator does not see how often a function is called"])
}

fn fields(node: &Node<'_, 1>, callees: Map<String, Value>) -> [(&'static str, Value); 6] {
    let [own] = if node.depth == MAX_DEPTH { node.total } else { node.own };
    let [total] = node.total;
    [
        ("memory_size", json!(own.value)),
        ("blocks_count", json!(own.count)),
        ("memory_size_inclusive", json!(total.value)),
        ("blocks_count_inclusive", json!(total.count)),
        ("calls", Value::Null),
        ("called_functions", callees.into()),
    ]
}
