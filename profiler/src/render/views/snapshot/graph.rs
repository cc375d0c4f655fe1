//! `--view graph`: every node and edge, a line each, written as it is made.

use std::io;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::model::Text;
use crate::render::json::JsonObject;
use crate::snapshot::graph::{Edge, EdgeLabel, NameId, NodeId, NodeKind, ROOT, Scalar};
use crate::snapshot::retention::{Analysis, Contents};

/// A string's `value` is cut here; its `length` tells.
const MAX_STRING: u64 = 4096;

#[derive(Serialize)]
struct NodeRow<'a> {
    id: NodeId,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    address: u64,
    size: u64,
    retained: u64,
    dominator: Option<NodeId>,
    standing: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    refcount: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object_id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
}

#[derive(Serialize)]
struct EdgeRow {
    from: NodeId,
    to: NodeId,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "Value::is_null")]
    name: Value,
}

pub fn data(analysis: &Analysis<'_>, object: &mut JsonObject<'_>) -> io::Result<()> {
    let contents = analysis.contents;
    let graph = analysis.contents.graph;
    let frames = graph.held_by(ROOT).filter(|&node| graph.kind(node) == NodeKind::Frame);
    object.rows("call_frames", frames.map(|frame| call_frame(contents, frame)))?;

    let (dominators, retained) = analysis.by_node();
    let nodes = graph.nodes().map(|id| NodeRow {
        id,
        kind: graph.kind(id).into(),
        name: graph.name(graph.type_of(id).name),
        address: graph.address(id),
        size: graph.size(id),
        retained: retained[id as usize],
        dominator: (id != ROOT).then(|| dominators[id as usize]),
        standing: analysis.standing(id).into(),
        refcount: contents.refcount(id),
        object_id: contents.object_id(id),
        length: contents.length(id),
        value: contents.string(id, MAX_STRING).map(text),
    });
    object.rows("nodes", nodes)?;
    let row = |from, edge: &Edge| {
        let (kind, name) = label(contents, from, graph.label(*edge));
        EdgeRow { from, to: edge.target, kind, name }
    };
    object.rows("edges", graph.nodes().flat_map(|from| graph.edges(from).iter().map(move |edge| row(from, edge))))
}

fn text(bytes: &[u8]) -> String {
    Text::new(bytes).to_string()
}

fn label(contents: Contents<'_>, source: NodeId, label: EdgeLabel) -> (&'static str, Value) {
    let name = |name: NameId| json!(&**contents.graph.name(name));
    match label {
        EdgeLabel::Through => ("through", Value::Null),
        EdgeLabel::Property(property) => ("property", name(property)),
        EdgeLabel::DynamicProperty(key) => ("property", json!(contents.identifier(key, MAX_STRING).map(text))),
        EdgeLabel::Index(index) => ("element", json!(contents.index(source, index))),
        EdgeLabel::Key(key) => ("element", json!(contents.string(key, MAX_STRING).map(text))),
        EdgeLabel::KeyItself => ("key", Value::Null),
        EdgeLabel::Variable(variable) => ("variable", name(variable)),
        EdgeLabel::Argument(position) => ("argument", json!(position)),
        EdgeLabel::Static(property) => ("static", name(property)),
        EdgeLabel::Constant(constant) => ("constant", name(constant)),
        EdgeLabel::Internal(slot) => ("internal", name(slot)),
        EdgeLabel::Weak(slot) => ("weak", name(slot)),
    }
}

fn call_frame(contents: Contents<'_>, frame: NodeId) -> Value {
    let graph = contents.graph;
    let nodes = graph.edges(frame).iter().map(|&edge| (graph.label(edge), node_value(contents, edge.target)));
    let scalars = graph.scalars(frame).map(|(label, scalar)| (label, scalar_value(scalar, contents.shows_values)));
    let variables = nodes.chain(scalars).filter_map(|(label, value)| match label {
        EdgeLabel::Variable(name) => Some((graph.name(name).to_string(), value)),
        EdgeLabel::Argument(position) => Some((format!("#{position}"), value)),
        _ => None,
    });
    let call = graph.call(frame).filter(|call| call.file != NameId::NONE);
    json!({
        "node": frame,
        "function_name": &**graph.name(graph.type_of(frame).name),
        "file": call.map(|call| &**graph.name(call.file)),
        "line": call.map(|call| call.line),
        "local_variables": variables.collect::<Map<_, _>>(),
    })
}

fn node_value(contents: Contents<'_>, node: NodeId) -> Value {
    let mut value = json!({ "node": node, "type": contents.type_name(contents.graph.type_of(node)) });
    if let Some(string) = contents.string(node, MAX_STRING) {
        value["value"] = json!(text(string));
    }
    value
}

fn scalar_value(scalar: Scalar, shows_values: bool) -> Value {
    let (kind, value) = match scalar {
        Scalar::Null => ("null", Value::Null),
        Scalar::Bool(value) => ("bool", json!(value)),
        Scalar::Int(value) => ("int", json!(value)),
        Scalar::Float(value) => ("float", json!(value)),
    };
    if shows_values { json!({ "type": kind, "value": value }) } else { json!({ "type": kind }) }
}
