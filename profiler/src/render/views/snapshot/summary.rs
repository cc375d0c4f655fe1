//! `--view summary`: why the snapshot was taken, what stands out, and the totals.

use std::io;

use serde_json::json;

use super::cells::{bytes, place, place_data};
use super::{figures, findings};
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};
use crate::snapshot::file::{Cause, SnapshotInfo};
use crate::snapshot::retention::Digest;

/// How many of the innermost calls are shown, and of the outermost.
const CALLS: usize = 12;
const OUTER_CALLS: usize = 3;
const NEXT: &str = "`--view retainers` shows every path, and `-o heap.html` lets you explore them.";

pub fn sheets(digest: &Digest, limit: Option<usize>) -> Vec<Sheet> {
    let say = |notes| Sheet { notes, tables: Vec::new() };
    let found = say(findings::sentences(digest).iter().map(|sentence| format!("- {sentence}")).collect());
    let why = say(Vec::from_iter(cause(&digest.taken)));
    let stack = stack(digest, limit);
    vec![why, found, Sheet { notes: Vec::new(), tables: vec![stack] }, figures::sheets(digest), say(vec![NEXT.into()])]
}

pub fn cause(taken: &SnapshotInfo) -> Option<String> {
    let serving = if taken.url.is_empty() { String::new() } else { format!(" while serving {}", taken.url) };
    Some(match taken.cause {
        Cause::Limit { limit, asked: 0 } => format!("PHP hit its memory_limit of {}{serving}.", bytes(limit)),
        Cause::Limit { limit, asked } => {
            format!("PHP hit its memory_limit of {}{serving}, asking for {} more.", bytes(limit), bytes(asked))
        }
        Cause::Above { threshold } => format!("The heap grew past {}{serving}.", bytes(threshold)),
        Cause::Teardown => format!("The script had come to its end{serving}."),
        _ if serving.is_empty() => return None,
        _ => format!("The snapshot was taken{serving}."),
    })
}

/// Both ends of the stack. Calls that repeat are given once.
pub fn stack(digest: &Digest, limit: Option<usize>) -> Table {
    let runs = &digest.stack;
    let inner = limit.unwrap_or(CALLS);
    let outer = Some(runs.len().saturating_sub(OUTER_CALLS)).filter(|&outer| outer > inner.saturating_add(1));
    let shown = (0..).zip(runs).filter(|&(index, _)| outer.is_none_or(|outer| index < inner || index >= outer));
    // At a script's end there is only a stand-in.
    let shown = shown.filter(|_| digest.taken.cause != Cause::Teardown);
    let mut rows = Vec::new();
    let mut next = 0;
    let span = |start: usize, end: usize| format!("{start}-{}", end - 1);
    for (_, run) in shown {
        if run.start > next {
            rows.push(vec![span(next, run.start), "…".to_owned()]);
        }
        rows.extend((run.start..).zip(&run.calls).map(|(position, call)| vec![position.to_string(), place(call)]));
        let period = run.calls.len();
        if run.times > 1 {
            let those = if period == 1 { "the same".to_owned() } else { format!("those {period} calls") };
            rows.push(vec![span(run.start + period, run.end()), format!("{those}, {} times more", run.times - 1)]);
        }
        next = run.end();
    }
    Table { header: vec!["#", "Stack"], rows }
}

pub fn data(digest: &Digest, object: &mut JsonObject<'_>) -> io::Result<()> {
    object.rows("findings", findings::sentences(digest).into_iter())?;
    let holders = digest
        .holders()
        .into_iter()
        .map(|holder| json!({ "path": holder.at.path, "total": holder.at.total, "recursion": holder.is_recursion() }));
    object.rows("holders", holders)?;
    object.rows("types", digest.kinds.iter().map(figures::kind_data))?;
    object.rows("stack", digest.taken.stack.iter().map(place_data))
}
