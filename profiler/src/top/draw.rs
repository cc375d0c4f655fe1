//! Lays the view out on the screen. Emphasis needs no colour, so it suits any terminal's theme.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Row, Table};

use super::plain::{FIGURE_WIDTH, FUNCTION_COLUMNS, cost_width, function_cells, process_cells, process_columns, share};
use super::view::{Display, Sort, Tab};
use crate::analysis::functions::callers_of;
use crate::model::words::shortened;

pub fn draw(frame: &mut Frame<'_>, view: &mut Display) {
    let callers = view.show_callers && view.tab == Tab::Functions;
    let heights = [Length(1), Length(1), Fill(1), Percentage(if callers { 30 } else { 0 }), Length(1)];
    let [heading, tabs, table, below, keys] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(heading_line(view, heading.width), heading);
    frame.render_widget(tab_line(view), tabs);
    match view.tab {
        Tab::Functions => functions(frame, table, view),
        Tab::Processes => processes(frame, table, view),
        Tab::Urls | Tab::Waits | Tab::Calls => listing(frame, table, view),
    }
    if let Some(why) = why_empty(view) {
        let [_, line] = Layout::vertical([Length(2), Length(1)]).areas(table);
        frame.render_widget(Line::from(why).dim().centered(), line);
    }
    if callers {
        callers_of_selected(frame, below, view);
    }
    frame.render_widget(key_line(view), keys);
}

fn why_empty(view: &Display) -> Option<&'static str> {
    let rows = match view.tab {
        Tab::Functions => view.functions.len(),
        Tab::Processes => view.processes.len(),
        Tab::Urls | Tab::Waits | Tab::Calls => view.listing().rows.len(),
    };
    let is_filtered = view.whole > 0 && !view.filter.is_empty();
    let waiting = match view.tab {
        Tab::Urls => "Waiting for a request",
        Tab::Waits => "Nothing is waiting",
        Tab::Calls => "Waiting for a call to another server",
        _ if view.shows_memory() => "Waiting for PHP to allocate",
        _ if view.shows_waits() => "Waiting for PHP to run a script",
        _ => "Waiting for PHP to use a CPU",
    };
    (rows == 0).then_some(if is_filtered { "Nothing matches the filter" } else { waiting })
}

/// The subject gives way to the figures.
fn heading_line(view: &Display, width: u16) -> Line<'_> {
    let title = "phpbpf ";
    let summary = format!(": {}", view.summary());
    let room = width.saturating_sub((title.len() + summary.len()) as u16).max(16);
    Line::from(vec![title.bold(), tail(view.subject(), room).into(), summary.into()])
}

fn tab_line(view: &Display) -> Line<'_> {
    let tab = |tab, name: &'static str| if view.tab == tab { name.bold().underlined() } else { name.dim() };
    let tabs = view.tabs().iter().zip(["Functions", "Processes", "URLs", "Waits", "Calls"]);
    let mut spans: Vec<_> = tabs.flat_map(|(&each, name)| ["  ".into(), tab(each, name)]).skip(1).collect();
    spans.extend(view.only_route.as_ref().map(|route| format!("   only {route}").into()));
    spans.extend(view.only_pid.map(|pid| format!("   only process {pid}").into()));
    if view.typing || !view.filter.is_empty() {
        spans.push(format!("   filter: {}{}", view.filter, if view.typing { "_" } else { "" }).into());
    }
    if view.paused {
        spans.extend(["   ".into(), " PAUSED ".reversed()]);
    }
    spans.into()
}

fn key_line(view: &Display) -> Line<'_> {
    let enter = if view.tab == Tab::Functions { "callers" } else { "pick" };
    let keys: &[_] = match view {
        Display { status, .. } if !status.is_empty() => return Line::from(&**status).bold(),
        Display { typing: true, .. } => &[("Enter", "keep the filter"), ("Esc", "clear it")],
        _ => &[
            ("q", "quit"),
            ("Tab", "view"),
            ("Enter", enter),
            ("s", "sort"),
            ("/", "filter"),
            ("p", "pause"),
            ("w", "save SVG"),
            ("Esc", "back"),
        ],
    };
    keys.iter().flat_map(|&(key, what)| [key.bold(), Span::from(format!(" {what}  ")).dim()]).collect()
}

/// The first `numbers` cells are aligned to the right.
fn row<'a>(cells: impl IntoIterator<Item = String>, numbers: usize) -> Row<'a> {
    let lines = cells.into_iter().map(Line::from).enumerate();
    Row::new(lines.map(|(column, line)| if column < numbers { line.right_aligned() } else { line }))
}

fn header<'a>(names: &[&str], sorted: usize, numbers: usize) -> Row<'a> {
    let names =
        names.iter().enumerate().map(|(column, name)| format!("{}{name}", if column == sorted { "▾" } else { "" }));
    row(names, numbers).bold()
}

/// The end of a path is the part that tells files apart.
fn tail(text: &str, width: u16) -> String {
    let excess = text.chars().count().saturating_sub(width.into());
    if excess == 0 { text.to_owned() } else { std::iter::once('…').chain(text.chars().skip(excess + 1)).collect() }
}

/// Like [`tail`], but a closure still reads as one.
fn short_name(name: &str, width: u16) -> String {
    const CLOSURE: &str = "{closure:";
    match name.strip_prefix(CLOSURE) {
        Some(place) => format!("{CLOSURE}{}", tail(place, width.saturating_sub(CLOSURE.len() as u16))),
        None => tail(name, width),
    }
}

fn functions(frame: &mut Frame<'_>, area: Rect, view: &mut Display) {
    let widths = [Length(cost_width(view)), Length(cost_width(view)), Fill(3), Fill(2)];
    let [_, _, name_area, file_area] = Layout::horizontal(widths).spacing(1).areas(area);
    let whole = view.profile.total().value;
    let rows = view.functions.iter().map(|cost| {
        let [own, total, name, file] = function_cells(view, cost, whole);
        row([own, total, short_name(&name, name_area.width), tail(&file, file_area.width)], 2)
    });
    let table = Table::new(rows, widths).header(header(&FUNCTION_COLUMNS, view.sort as usize, 2));
    frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), area, &mut view.cursor);
}

fn processes(frame: &mut Frame<'_>, area: Rect, view: &mut Display) {
    let rows = view.processes.iter().map(|cost| row(process_cells(view, cost), 3));
    let sorted = if view.sort == Sort::Name { 3 } else { 0 };
    let table = Table::new(rows, [Length(7), Length(cost_width(view)), Length(8), Fill(1), Fill(1)]).header(header(
        &process_columns(view),
        sorted,
        3,
    ));
    frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), area, &mut view.cursor);
}

fn listing(frame: &mut Frame<'_>, area: Rect, view: &mut Display) {
    let listing = view.listing();
    let names = [Fill(if view.tab == Tab::Calls { 3 } else { 1 }), Fill(1)];
    let widths: Vec<_> = vec![Length(FIGURE_WIDTH as u16); listing.figures].into_iter().chain(names).collect();
    let areas = Layout::horizontal(&widths).spacing(1).split(area);
    let cell = |(column, (text, area)): (usize, (&String, &Rect))| match view.tab {
        Tab::Calls if column == listing.figures => shortened(text, area.width.into()),
        _ => short_name(text, area.width),
    };
    let rows = listing.rows.iter().map(|cells| row(cells.iter().zip(&*areas).enumerate().map(cell), listing.figures));
    let rows: Vec<_> = rows.collect();
    let sorted = if view.sort == Sort::Name { listing.figures } else { 0 };
    let table = Table::new(rows, &widths).header(header(&listing.header, sorted, listing.figures));
    frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), area, &mut view.cursor);
}

fn callers_of_selected(frame: &mut Frame<'_>, area: Rect, view: &Display) {
    let Some(callee) = view.selected_function() else { return };
    let frames = &view.profile.frames;
    let callers = callers_of(&view.profile, callee);
    let whole = callers.iter().map(|(_, weight)| weight.value).sum();
    let rows =
        callers.iter().map(|&(caller, weight)| row([share(weight.value, whole), frames[caller].name.to_string()], 1));
    let block = Block::new().borders(Borders::TOP).title(format!("Callers of {} ", frames[callee].name));
    frame.render_widget(Table::new(rows, [Length(7), Fill(1)]).block(block), area);
}
