//! The tables' cells, and the tables as plain text.

use std::fmt::Write;

use super::view::{Display, ProcessCost, Tab, describe};
use crate::analysis::functions::FunctionCost;
use crate::model::words::percent;
use crate::model::{Frame, FrameKind};
use crate::render::table::{Column, line};

pub const FUNCTION_COLUMNS: [&str; 4] = ["Own", "Total", "Function", "File"];
const ROWS: usize = 20;
/// Of a column of figures in the tables of URLs, waits and calls.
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
    let names = [Column::left(2, 40), Column::left(2, 0)];
    if !view.functions.is_empty() {
        let whole = view.profile.total().value;
        let width = usize::from(cost_width(view));
        let columns = [[Column::right(0, width), Column::right(1, width)], names].concat();
        let rows = view.functions.iter().map(|row| function_cells(view, row, whole));
        add_table(&mut text, &columns, &FUNCTION_COLUMNS, rows);
        text.push('\n');
        let columns = [
            Column::right(0, 7),
            Column::right(1, width),
            Column::right(1, 8),
            Column::left(2, 31),
            Column::left(2, 0),
        ];
        add_table(
            &mut text,
            &columns,
            &process_columns(view),
            view.processes.iter().map(|row| process_cells(view, row)),
        );
    }
    let listings = [(Tab::Urls, &view.urls), (Tab::Waits, &view.waits), (Tab::Calls, &view.calls)];
    for (_, listing) in listings.iter().filter(|(tab, listing)| view.tabs().contains(tab) && !listing.rows.is_empty()) {
        let figures = (0..listing.figures).map(|index| Column::right(index.min(1), FIGURE_WIDTH));
        text.push('\n');
        add_table(&mut text, &Vec::from_iter(figures.chain(names)), &listing.header, listing.rows.iter());
    }
    text + "\n"
}

fn add_table(text: &mut String, columns: &[Column], header: &[&str], rows: impl Iterator<Item: AsRef<[String]>>) {
    let rows = rows.take(ROWS).map(|row| line(columns, row.as_ref()));
    for line in [line(columns, header)].into_iter().chain(rows) {
        let _ = writeln!(text, "{}", line.trim_end());
    }
}
