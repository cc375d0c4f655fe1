//! The tables' cells, and the tables as plain text.

use std::fmt::Write;

use super::view::{Display, ProcessCost, Tab, describe};
use crate::analysis::functions::FunctionCost;
use crate::model::words::percent;
use crate::model::{Frame, FrameKind};

pub const FUNCTION_COLUMNS: [&str; 4] = ["Own", "Total", "Function", "File"];
const ROWS: usize = 20;
/// Of a column of figures in the tables of URLs and waits.
pub const FIGURE_WIDTH: usize = 8;

pub fn process_columns(view: &Display) -> [&'static str; 5] {
    let time = if view.shows_waits() { "Wall" } else { "CPU" };
    let (amount, function) =
        if view.shows_memory() { ("Live", "Largest function") } else { (time, "Hottest function") };
    ["Share", amount, "PID", "Process", function]
}

/// Of a column of costs.
pub fn cost_width(view: &Display) -> u16 {
    if view.shows_memory() { 10 } else { 7 }
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

pub fn function_cells(view: &Display, row: &FunctionCost, whole: u64) -> [String; 4] {
    let frame = &view.profile.frames[row.frame];
    // Beside a large remainder from before the attach, a leak's share would hardly move.
    let cost = |value| if view.shows_memory() { view.amount(value) } else { share(value, whole) };
    [cost(row.own.value), cost(row.total.value), frame.name.to_string(), place(frame)]
}

pub fn process_cells(view: &Display, row: &ProcessCost) -> [String; 5] {
    let amount = view.amount(row.value);
    [share(row.value, view.whole), amount, row.process.pid.to_string(), describe(&row.process), row.hottest.clone()]
}

/// Scripts and closures have theirs in their names.
fn place(frame: &Frame) -> String {
    let named = frame.kind == FrameKind::Function && !frame.name.contains(&*frame.file);
    if named { format!("{}:{}", frame.file, frame.line) } else { String::new() }
}

pub fn tables(view: &Display) -> String {
    let mut text = format!("{}: {}\n", view.subject(), view.summary());
    if !view.functions.is_empty() {
        let whole = view.profile.total().value;
        let width = usize::from(cost_width(view));
        let rows = view.functions.iter().take(ROWS).map(|row| function_cells(view, row, whole));
        for [own, total, name, place] in [FUNCTION_COLUMNS.map(String::from)].into_iter().chain(rows) {
            let _ = writeln!(text, "{}", format!("{own:>width$} {total:>width$}  {name:40}  {place}").trim_end());
        }
        text.push('\n');
        let rows = view.processes.iter().take(ROWS).map(|row| process_cells(view, row));
        for [share, amount, pid, name, hottest] in [process_columns(view).map(String::from)].into_iter().chain(rows) {
            let _ = writeln!(text, "{share:>7} {amount:>width$} {pid:>8}  {name:31}  {hottest}");
        }
    }
    let listings = [(Tab::Urls, &view.urls), (Tab::Waits, &view.waits)];
    for (_, listing) in listings.iter().filter(|(tab, listing)| view.tabs().contains(tab) && !listing.rows.is_empty()) {
        let header: Vec<_> = listing.header.iter().map(|&name| name.to_owned()).collect();
        for row in [&header].into_iter().chain(listing.rows.iter().take(ROWS)) {
            let (figures, names) = row.split_at(listing.figures);
            text.push('\n');
            text.extend(figures.iter().map(|cell| format!("{cell:>FIGURE_WIDTH$} ")));
            text.push_str(format!(" {:40}  {}", names[0], names[1]).trim_end());
        }
        text.push('\n');
    }
    text + "\n"
}
