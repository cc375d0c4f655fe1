//! The findings, and where each leads.

use serde::Serialize;

use super::routes::RouteMenu;
use super::sites::SortedFrames;
use super::tables::{FunctionLink, Link};
use crate::analysis::findings::{Finding, Findings, Place};
use crate::model::Metric;
use crate::render::views::findings::{self, FindingText};

#[derive(Serialize)]
pub struct PageFindings {
    found: Vec<PageFinding>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct PageFinding {
    #[serde(flatten)]
    text: FindingText,
    /// Those of its routes that are listed.
    routes: Vec<String>,
    /// Its `file:line`, and the way to its stack.
    location: Option<String>,
    link: Option<Link>,
}

/// A profile with too little in it, or of anything but time, has nothing to say. `metric` is the one of time.
pub fn of(all: &Findings, metric: Metric, menu: &RouteMenu, frames: &SortedFrames<'_>) -> Option<PageFindings> {
    let on_page = |finding: &Finding| {
        let listed = |name: String| menu.of_row(&name, false).or_else(|| menu.of_row(&name, true));
        let routes: Vec<_> =
            finding.routes.iter().filter_map(|work| Some(listed(work.to_string())?.name.clone())).collect();
        let line = if let Place::Line(line) = &finding.place { Some(line) } else { None };
        let link = line.and_then(|line| {
            let place = (&*line.function, &*line.file, line.line);
            let link = FunctionLink::to_line(frames, place, finding.metric.unwrap_or(metric))?;
            let route = routes.first().filter(|_| finding.routes.len() == 1).cloned();
            Some(Link::Function(FunctionLink { route, ..link }))
        });
        let location = line.filter(|line| !line.file.is_empty()).map(|line| line.location());
        PageFinding { text: findings::text(finding), routes, location, link }
    };
    let found: Vec<_> = all.found.iter().map(on_page).collect();
    (all.is_conclusive || !found.is_empty()).then(|| PageFindings { found, notes: findings::notes(all) })
}
