//! The page's data. js/data.js describes each field.

use std::collections::BTreeMap;

use serde::Serialize;

use super::code::PageCode;
use super::columns::{Buckets, Columns, Sums};
use super::explorer::Explorer;
use super::findings::PageFindings;
use super::header::PageHeader;
use super::history::PageHistory;
use super::sites::Numbered;
use super::tables::PageSection;
use super::waterfalls::Waterfalls;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data<'a> {
    pub about: PageHeader,
    #[serde(flatten)]
    pub numbered: Numbered<'a>,
    pub buckets: Buckets,
    pub metrics: Vec<Columns>,
    pub processes: Vec<String>,
    pub routes: Vec<PageRoute>,
    pub all: Scope,
    pub requests: Waterfalls,
    pub memory: Vec<PageSection>,
    pub has_leaks: bool,
    pub findings: Option<PageFindings>,
    /// These two are by frame.
    pub call_times: BTreeMap<u32, String>,
    pub code: Option<BTreeMap<u32, PageCode>>,
    pub explorer: Option<Explorer>,
    pub history: Option<PageHistory>,
}

#[derive(Serialize)]
pub struct PageRoute {
    pub name: String,
    pub label: String,
    /// `None` for the entry that the unlisted routes share.
    pub scope: Option<Scope>,
}

/// What the page has on one route, or on all.
#[derive(Default, Serialize)]
pub struct Scope {
    pub overview: Vec<PageSection>,
    pub requests: Vec<PageSection>,
    pub calls: Vec<PageSection>,
    pub owners: Vec<PageSection>,
    /// Only in a comparison, whose tables are in `overview`.
    pub graph: Option<DifferentialGraph>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DifferentialGraph {
    pub overall: String,
    /// After, then before.
    pub sides: [Sums<f64>; 2],
    pub significant: Vec<u32>,
    pub is_exact: bool,
}
