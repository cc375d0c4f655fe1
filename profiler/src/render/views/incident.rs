//! What a thread was doing when a snapshot was due: all that `heap --no-snapshot` reports.

use std::io::{self, Write};

use serde_json::json;

use crate::model::Unit;
use crate::snapshot::file::{Cause, SnapshotInfo, StackEntry};

/// "Process 12 hit memory_limit of 128.0 MiB, asking for 4.0 KiB, at /app/a.php:3, serving /cart"
pub fn headline(taken: &SnapshotInfo) -> String {
    let bytes = |bytes| Unit::Bytes.human(bytes);
    let what = match taken.cause {
        Cause::Now => "was copied".to_owned(),
        Cause::Core => "was dumped".to_owned(),
        Cause::Teardown => "has come to the end of its script".to_owned(),
        Cause::Limit { limit, asked: 0 } => format!("hit memory_limit of {}", bytes(limit)),
        Cause::Limit { limit, asked } => format!("hit memory_limit of {}, asking for {},", bytes(limit), bytes(asked)),
        Cause::Above { threshold } => format!("passed {}", bytes(threshold)),
    };
    let source = taken.stack.iter().find(|call| call.frame.has_source());
    let place = source.map(|call| format!(" at {}:{}", call.frame.file, call.line)).unwrap_or_default();
    let url = if taken.url.is_empty() { String::new() } else { format!(", serving {}", taken.url) };
    format!("{}{url}", format!("Process {} {what}{place}", taken.process.pid).trim_end_matches(','))
}

pub fn write_text(taken: &SnapshotInfo, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", headline(taken))?;
    for same in taken.stack.chunk_by(StackEntry::eq) {
        let StackEntry { frame, line } = &same[0];
        let source = if frame.has_source() { format!(" ({}:{line})", frame.file) } else { String::new() };
        let times = if same.len() > 1 { format!(", {} times", same.len()) } else { String::new() };
        writeln!(out, "    {}{source}{times}", frame.name)?;
    }
    Ok(())
}

/// On one line, so that several make a stream.
pub fn write_json(taken: &SnapshotInfo, out: &mut dyn Write) -> io::Result<()> {
    let call =
        |StackEntry { frame, line }: &StackEntry| json!({"function": *frame.name, "file": *frame.file, "line": line});
    let incident = json!({
        "pid": taken.process.pid,
        "tid": taken.tid,
        "time_us": taken.time.0,
        "cause": taken.cause,
        "url": *taken.url,
        "stack": taken.stack.iter().map(call).collect::<Vec<_>>(),
    });
    writeln!(out, "{incident}")
}
