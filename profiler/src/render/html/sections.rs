//! The tabs of calls, of owners and of memory.

use super::sites::SortedFrames;
use super::tables::{FunctionLink, Link, PageRow, PageSection, PageTable};
use crate::analysis::calls::{Caller, Calls, StatementRow};
use crate::analysis::owners::{OwnerCosts, OwnerKind};
use crate::model::words::count;
use crate::model::{CaptureSummary, Metric};
use crate::render::views::io::{self, StatementColumns};
use crate::render::views::memory::VIEWS;
use crate::render::views::owners;
use crate::render::{DEFAULT_ROWS, Results, View};

/// `limit` statements at most, and one row for the rest.
pub fn calls(calls: &Calls, limit: usize, frames: &SortedFrames<'_>) -> Vec<PageSection> {
    if calls.statements.is_empty() {
        return Vec::new();
    }
    let columns = StatementColumns::of(calls);
    let to_caller = |caller: &Caller| {
        FunctionLink::to_line(frames, (&caller.function, &caller.file, caller.line), Metric::Io).map(Link::Function)
    };
    let row = |row: &StatementRow| {
        let link = frames.find(&row.text, &row.peer).map(|frame| Link::Statement { frame });
        let peer = io::peer(row, calls).map(|peer| (format!("at {peer}"), None));
        let callers = io::callers(row).into_iter().map(|(text, caller)| (text, caller.and_then(to_caller)));
        PageRow {
            name: link.is_none().then(|| row.text.to_string()),
            cells: columns.figures(row),
            link,
            details: peer.into_iter().chain(callers).collect(),
            ..PageRow::default()
        }
    };
    let (shown, others) = calls.statements.split_at(limit.min(calls.statements.len()));
    let rest = columns.rest(others).map(|cells| PageRow { is_rest: true, ..PageRow::of(cells) });
    let statements = PageTable {
        header: [vec!["Statement"], columns.header()].concat(),
        rows: shown.iter().map(row).chain(rest).collect(),
        preview: vec!["Count", "Total"],
    };
    let left_out = (!others.is_empty()).then(|| {
        let all = count(calls.statements.len() as u64, "statement");
        format!("These are the {limit} costliest of {all}; `--limit` lists more.")
    });
    vec![PageSection {
        title: "Queries and calls",
        notes: Vec::from_iter(left_out),
        tables: vec![io::services(calls, DEFAULT_ROWS).into(), statements],
        footnotes: io::notes(calls),
        ..PageSection::default()
    }]
}

/// A script that is all the application's needs no tab to say so.
pub fn are_several(costs: &OwnerCosts) -> bool {
    costs.rows.iter().any(|row| !matches!(row.owner.kind, OwnerKind::Application | OwnerKind::Php | OwnerKind::Thinned))
}

pub fn owners(costs: Option<&OwnerCosts>, limit: usize, frames: &SortedFrames<'_>) -> Vec<PageSection> {
    let Some(costs) = costs else { return Vec::new() };
    let mut section = PageSection::of(owners::TITLE, owners::sheet(costs, limit));
    section.footnotes = std::mem::take(&mut section.notes);
    for table in &mut section.tables {
        table.preview = vec!["Share"];
        for (index, shown) in table.rows.iter_mut().enumerate() {
            let function = costs.rows[..limit.min(costs.rows.len())].get(index).map(|row| row.hottest.as_ref());
            shown.is_rest = function.is_none();
            let place = function.flatten().map(|function| (&*function.name, &*function.file, 0));
            shown.link =
                place.and_then(|place| FunctionLink::to_line(frames, place, costs.ranking)).map(Link::Function);
        }
    }
    vec![section]
}

pub fn memory(summary: &CaptureSummary, results: &Results<'_>, frames: &SortedFrames<'_>) -> Vec<PageSection> {
    let Some((_, alloc)) = results.alloc else { return Vec::new() };
    let has_data = |view: View| {
        if view.needs_alloc_trace() { summary.alloc.traces > 0 } else { !alloc.accesses.classes.is_empty() }
    };
    let rows = results.options.rows_on_page(DEFAULT_ROWS);
    let sections = VIEWS.iter().filter(|view| has_data(view.view)).map(|view| {
        let mut section = PageSection::of(view.title, (view.sheet)(summary, alloc, rows));
        section.chart = (view.chart)(&[], alloc);
        section.tables_first = usize::from(view.view == View::Leaks);
        // Each table of leaks has a row for each of the first ones.
        for table in section.tables.iter_mut().filter(|_| view.view == View::Leaks) {
            for (row, leak) in table.rows.iter_mut().zip(&alloc.leaks.lines) {
                let link = FunctionLink::to_line(frames, (&leak.function, &leak.file, leak.line), Metric::Live);
                row.link = link.map(Link::Function);
            }
        }
        for row in section.tables.iter_mut().filter(|_| view.view == View::Timeline).flat_map(|table| &mut table.rows) {
            let frame = row.name.as_deref().and_then(|name| frames.named(name).next());
            let metric = Some(Metric::Allocated.to_string());
            row.link = frame.map(|frame| Link::Function(FunctionLink { frame, metric, ..FunctionLink::default() }));
        }
        section
    });
    sections.collect()
}
