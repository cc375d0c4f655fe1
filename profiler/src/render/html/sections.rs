//! The Memory and Requests tabs: each view's sentences and tables, and its chart as an image.

use serde::Serialize;

use crate::analysis::allocations::behaviour::Findings;
use crate::model::About;
use crate::render::View;
use crate::render::formats::text::DEFAULT_ROWS;
use crate::render::sheet::Sheet;
use crate::render::views::memory::VIEWS;
use crate::render::views::requests::{self, Requests};

const ROUTES: usize = 100;

#[derive(Debug, Serialize)]
pub struct Section {
    title: &'static str,
    /// An SVG, or nothing.
    chart: String,
    #[serde(flatten)]
    sheet: Sheet,
}

impl Section {
    pub fn plain(title: &'static str, sheet: Sheet) -> Self {
        Self { title, chart: String::new(), sheet }
    }
}

pub fn requests(requests: &Requests<'_>) -> Vec<Section> {
    let section = || Section::plain(requests::TITLE, requests.sheet(ROUTES));
    (!requests.traffic.is_empty()).then(section).into_iter().collect()
}

pub fn memory(about: &About, findings: &Findings) -> Vec<Section> {
    let has_data =
        |view: View| if view.is_of_heap() { about.heap.traces > 0 } else { !findings.accesses.classes.is_empty() };
    let sections = VIEWS.iter().filter(|view| has_data(view.view)).map(|view| Section {
        title: view.title,
        chart: (view.chart)(&[], findings),
        sheet: (view.sheet)(about, findings, DEFAULT_ROWS),
    });
    sections.collect()
}
