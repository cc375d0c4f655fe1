//! The part of a comparison that goes by route.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::change::{amount, change_data, relative, signed};
use crate::analysis::traffic::RouteChange;
use crate::model::Unit;
use crate::model::words::count;
use crate::render::sheet::{Sheet, Table};

pub fn text(changes: &[RouteChange<'_>], unit: Unit, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut changes = changes.to_vec();
    changes.sort_by_key(|change| !change.cost.significant);
    let rows = changes.iter().take(limit).map(|&RouteChange { rows: [before, after], cost }| {
        let [old, new] = [before, after].map(|row| Unit::Nanoseconds.human(row.lengths.percentile(95)));
        vec![
            amount(unit, cost.before),
            amount(unit, cost.after),
            format!("{} {:>8}", signed(unit, cost), if cost.delta() == 0.0 { String::new() } else { relative(cost) }),
            format!("{} to {}", before.count(), after.count()),
            format!("{old} to {new}"),
            format!("{}{}", after.name(), if cost.significant { "" } else { ", within noise" }),
        ]
    });
    let header = vec!["Before", "After", "Change", "Count", "p95", "Route, with costs a request"];
    Sheet { notes: Vec::new(), tables: vec![Table { header, rows: rows.collect() }] }.write(out)?;
    match changes.len().saturating_sub(limit) {
        0 => Ok(()),
        rest => writeln!(out, "  and {}", count(rest as u64, "other route")),
    }
}

pub fn data(&RouteChange { rows, cost }: &RouteChange<'_>, unit: Unit) -> Value {
    let pair = |[before, after]: [u64; 2]| json!({ "before": before, "after": after });
    let length = |percent| pair(rows.map(|row| Unit::Nanoseconds.printed(row.lengths.percentile(percent))));
    json!({
        "method": Some(&*rows[1].method).filter(|method| !method.is_empty()),
        "route": &*rows[1].route.name,
        "host": Some(&*rows[1].route.host).filter(|host| !host.is_empty()),
        "cost": change_data(unit, cost),
        "count": pair(rows.map(|row| row.count())),
        "p50": length(50),
        "p95": length(95),
    })
}
