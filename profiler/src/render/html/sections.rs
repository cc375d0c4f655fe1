//! The Memory, Requests, Calls and Owners tabs: each view's sentences and tables, and its chart as an image.

use serde::Serialize;

use crate::analysis::allocations::behaviour::AllocResults;
use crate::analysis::calls::Calls;
use crate::analysis::findings::Findings;
use crate::analysis::owners::{OwnerCosts, OwnerKind};
use crate::model::CaptureSummary;
use crate::render::sheet::Sheet;
use crate::render::views::findings::{self, FindingText};
use crate::render::views::memory::VIEWS;
use crate::render::views::requests::{self, RequestsView};
use crate::render::views::{io, owners, slowest};
use crate::render::{DEFAULT_ROWS, View};

const ROUTES: usize = 100;
pub const SLOWEST: usize = 30;
const STATEMENTS: usize = 200;

#[derive(Debug, Serialize)]
pub struct PageSection {
    title: &'static str,
    /// An SVG, or nothing.
    chart: String,
    #[serde(flatten)]
    sheet: Sheet,
}

#[derive(Serialize)]
pub struct PageFindings {
    found: Vec<FindingText>,
    notes: Vec<String>,
}

impl PageSection {
    pub fn plain(title: &'static str, sheet: Sheet) -> Self {
        Self { title, chart: String::new(), sheet }
    }
}

pub fn requests(requests: &RequestsView<'_>) -> Vec<PageSection> {
    let traffic = requests.traffic;
    let routes = (!traffic.is_empty()).then(|| PageSection::plain(requests::TITLE, requests.sheet(ROUTES)));
    let single = (!traffic.slowest.is_empty())
        .then(|| PageSection::plain(slowest::TITLE, slowest::sheet(traffic, SLOWEST, slowest::route)));
    routes.into_iter().chain(single).collect()
}

/// A script that is all the application's needs no tab to say so.
pub fn owners(costs: &OwnerCosts) -> Vec<PageSection> {
    let is_shared = costs.rows.iter().any(|row| !matches!(row.owner.kind, OwnerKind::Application | OwnerKind::Php));
    is_shared.then(|| PageSection::plain(owners::TITLE, owners::sheet(costs, ROUTES))).into_iter().collect()
}

/// A profile with too little in it, or of anything but time, has nothing to say.
pub fn findings(all: &Findings) -> Option<PageFindings> {
    let found: Vec<_> = all.found.iter().take(DEFAULT_ROWS).map(findings::text).collect();
    (all.is_conclusive || !found.is_empty()).then(|| PageFindings { found, notes: findings::notes(all) })
}

pub fn calls(calls: &Calls) -> Vec<PageSection> {
    let section = || PageSection::plain(io::TITLE, io::sheet(calls, STATEMENTS, usize::MAX));
    (!calls.statements.is_empty()).then(section).into_iter().collect()
}

pub fn memory(summary: &CaptureSummary, results: &AllocResults) -> Vec<PageSection> {
    let has_data = |view: View| {
        if view.needs_alloc_trace() { summary.alloc.traces > 0 } else { !results.accesses.classes.is_empty() }
    };
    let sections = VIEWS.iter().filter(|view| has_data(view.view)).map(|view| PageSection {
        title: view.title,
        chart: (view.chart)(&[], results),
        sheet: (view.sheet)(summary, results, DEFAULT_ROWS),
    });
    sections.collect()
}
