//! The part of a comparison that goes by statement.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::io::{TEXT_WIDTH, caller_data, place};
use crate::analysis::calls::StatementChange;
use crate::model::words::{count, mean_count, shortened};
use crate::render::sheet::{Sheet, Table};

pub fn text(changes: &[StatementChange<'_>], limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = Vec::new();
    for StatementChange { row, is_new, route, counts, callers } in changes.iter().take(limit) {
        let before = if *is_new { "new".to_owned() } else { mean_count(counts[0]) };
        rows.push(vec![before, mean_count(counts[1]), shortened(&row.text, TEXT_WIDTH)]);
        let basis = route.map_or("in all".to_owned(), |route| format!("per {route}"));
        let caller = callers.first().map(|caller| format!(", from {}", place(caller))).unwrap_or_default();
        rows.push(vec![String::new(), String::new(), format!("  {basis}{caller}")]);
    }
    let header = vec!["Before", "After", "Statements that are new, or run more often"];
    Sheet { notes: Vec::new(), tables: vec![Table { header, rows }] }.write(out)?;
    match changes.len().saturating_sub(limit) {
        0 => Ok(()),
        rest => writeln!(out, "  and {}", count(rest as u64, "other statement")),
    }
}

pub fn data(StatementChange { row, is_new, route, counts, callers }: &StatementChange<'_>) -> Value {
    json!({
        "kind": row.kind.to_string(),
        "text": &*row.text,
        "new": is_new,
        "route": route,
        "count": { "before": counts[0], "after": counts[1] },
        "callers": callers.iter().map(|caller| caller_data(caller, row)).collect::<Vec<_>>(),
    })
}
