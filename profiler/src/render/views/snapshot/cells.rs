//! What the tables of every view of a snapshot are made of.

use serde_json::{Value, json};

use crate::model::Unit;
use crate::model::words::percent;
use crate::render::sheet::Table;
use crate::snapshot::file::StackEntry;

pub fn bytes(bytes: u64) -> String {
    Unit::Bytes.human(bytes)
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

/// "load (/app/feed.php:12)"
pub fn place(StackEntry { frame, line }: &StackEntry) -> String {
    match (&frame.name, &frame.file) {
        (name, file) if file.is_empty() => name.to_string(),
        (name, file) if name == file => format!("{file}:{line}"),
        (name, file) => format!("{name} ({file}:{line})"),
    }
}

pub fn place_data(StackEntry { frame, line }: &StackEntry) -> Value {
    let file = Some(&*frame.file).filter(|file| !file.is_empty());
    let line = Some(line).filter(|&&line| line != 0);
    json!({ "function": &*frame.name, "file": file, "line": line })
}

/// A table of the first `rows` items, which says how many more there are.
pub fn table<T>(header: &[&'static str], items: &[T], rows: usize, row: impl Fn(&T) -> Vec<String>) -> Table {
    let mut table = Table { header: header.to_vec(), rows: items.iter().take(rows).map(row).collect() };
    if items.len() > rows {
        let mut last = vec![String::new(); header.len() - 1];
        last.push(format!("and {} more; --limit shows them", items.len() - rows));
        table.rows.push(last);
    }
    table
}
