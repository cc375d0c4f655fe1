//! `--view retainers`

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::cells::{bytes, place, place_data, share};
use crate::model::words::count;
use crate::render::DEFAULT_ROWS;
use crate::render::sheet::{Sheet, Table};
use crate::snapshot::graph::NodeKind;
use crate::snapshot::retention::{Digest, Retainer};

const LINES: usize = 3;
const LINES_IN_DATA: usize = 20;
/// A path that is longer is written as its last step.
const MAX_PATH: usize = 64;
/// Without `--limit`, a row has at least one part in this many of the heap.
const RESOLUTION: u64 = 1000;

pub fn sheet(digest: &Digest, limit: Option<usize>) -> Sheet {
    let list = &digest.retainers;
    let least = if limit.is_some() { 0 } else { digest.whole() / RESOLUTION };
    let mut shown: Vec<_> = (0..list.len()).filter(|&position| list[position].total >= least).collect();
    // Depth counts against a path, or one deep tree would take every row. A parent still comes before its child.
    shown.sort_by_key(|&position| Reverse(list[position].total / (list[position].depth as u64 + 1)));
    shown.truncate(limit.unwrap_or(DEFAULT_ROWS));
    shown.sort_unstable();

    let mut table = Table { header: vec!["Size", "Share", "Alone", "Path"], rows: Vec::new() };
    let remark = |text| vec![String::new(), String::new(), String::new(), text];
    for retainer in shown.iter().map(|&position| &list[position]) {
        let indent = "  ".repeat(retainer.depth);
        let is_long = retainer.path.len() > MAX_PATH && !retainer.step.is_empty();
        let path = if is_long { &format!("…{}", retainer.step) } else { &retainer.path };
        table.rows.push(vec![
            bytes(retainer.total),
            share(retainer.total, digest.whole()),
            bytes(retainer.retained),
            format!("{indent}{path}  {}", description(retainer)).trim_end().to_owned(),
        ]);
        table.rows.extend(lines(digest, retainer).map(|line| remark(format!("{indent}    {line}"))));
    }
    if list.len() > shown.len() {
        table.rows.push(remark(format!("and {} more; --limit shows them", list.len() - shown.len())));
    }
    Sheet { notes: Vec::new(), tables: vec![table] }
}

/// "10000 Entry objects", "Audit#3", "2 arrays and 5 other values". A closure always has its example.
pub fn values(retainer: &Retainer, with_example: bool) -> String {
    let Some((name, kind, alike)) = &retainer.commonest else { return String::new() };
    let source = retainer.source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
    let commonest = match (kind, retainer.example) {
        (NodeKind::Object, Some(id)) if *alike == 1 => format!("{name}#{id}{source}"),
        (NodeKind::Object, Some(id)) if with_example || !source.is_empty() => {
            format!("{alike} {name} objects (such as #{id}{source})")
        }
        (NodeKind::Object, _) => count(*alike, &format!("{name} object")),
        (NodeKind::Frame, _) => count(*alike, "call"),
        (NodeKind::Internal | NodeKind::Class | NodeKind::Function, _) if retainer.count == 1 => String::new(),
        (NodeKind::Internal | NodeKind::Unreadable, _) => count(*alike, "block"),
        _ => count(*alike, name),
    };
    match retainer.count - alike {
        0 => commonest,
        others => format!("{commonest} and {}", count(others, "other value")),
    }
}

/// What a path leads to, and what else does.
pub fn description(retainer: &Retainer) -> String {
    let depth = retainer.is_recursive.then(|| "at any depth".to_owned());
    let also = retainer.also.as_ref().map(|path| format!("also held by {path}"));
    let parts = [Some(values(retainer, true)), depth, also].into_iter().flatten();
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

/// The lines that allocated most of it, unless they are just those of its parent.
pub fn lines<'a>(digest: &'a Digest, retainer: &'a Retainer) -> impl Iterator<Item = String> {
    let large = |of: &'a Retainer| of.lines.iter().take(LINES).filter(|(_, size)| *size >= of.total / 25);
    let calls = |of| large(of).map(|(call, _)| call);
    let is_new = retainer.parent.is_none_or(|parent| calls(&digest.retainers[parent]).ne(calls(retainer)));
    large(retainer).filter(move |_| is_new).map(|(call, size)| format!("{} allocated by {}", bytes(*size), place(call)))
}

pub fn data((id, retainer): (usize, &Retainer)) -> Value {
    let lines = retainer.lines.iter().take(LINES_IN_DATA).map(|(call, size)| {
        let mut line = place_data(call);
        line["bytes"] = json!(size);
        line
    });
    json!({
        "id": id,
        "parent": retainer.parent,
        "depth": retainer.depth,
        "path": retainer.path,
        "total": retainer.total,
        "retained": retainer.retained,
        "own": retainer.own.value,
        "count": retainer.count,
        "type": retainer.commonest.as_ref().map(|(name, ..)| name),
        "object_id": retainer.example,
        "closure": retainer.source,
        "recursive": retainer.is_recursive,
        "also_held_by": retainer.also,
        "lines": lines.collect::<Value>(),
    })
}
