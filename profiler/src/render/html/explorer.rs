//! The tabs of a heap snapshot. js/data.js describes each field.

use serde::Serialize;

use super::tables::PageSection;
use crate::render::sheet::Sheet;
use crate::render::views::snapshot::{self, retainers};
use crate::snapshot::retention::Digest;

const ROWS: usize = 500;

#[derive(Debug, Serialize)]
pub struct Explorer {
    #[serde(skip)]
    pub facts: Vec<(&'static str, String)>,
    #[serde(skip)]
    pub warnings: Vec<String>,
    summary: Vec<PageSection>,
    classes: Vec<PageSection>,
    whole: u64,
    retainers: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Row {
    parent: Option<usize>,
    depth: usize,
    path: String,
    description: String,
    total: u64,
    retained: u64,
    lines: Vec<String>,
}

impl Explorer {
    pub fn new(digest: &Digest) -> Self {
        let taken = &digest.taken;
        let notes = snapshot::cause(taken).into_iter().chain(snapshot::findings(digest)).collect();
        let mut summary = vec![
            PageSection::of("Findings", Sheet { notes, tables: vec![snapshot::stack(digest, None)] }),
            PageSection::of("Totals", snapshot::figures(digest)),
        ];
        summary.extend((!digest.cycles.is_empty()).then(|| PageSection::of("Cycles", snapshot::cycles(digest, ROWS))));
        let rows = digest.retainers.iter().map(|retainer| Row {
            parent: retainer.parent,
            depth: retainer.depth,
            path: retainer.path.clone(),
            description: retainers::description(retainer),
            total: retainer.total,
            retained: retainer.retained,
            lines: retainers::lines(digest, retainer).collect(),
        });
        Self {
            facts: vec![("PHP", taken.process.php_version.to_string()), ("Explained", snapshot::explained(digest))],
            warnings: snapshot::warnings(digest).into_iter().map(|warning| format!("Warning: {warning}.")).collect(),
            summary,
            classes: vec![PageSection::of("Classes", snapshot::classes(digest, usize::MAX))],
            whole: digest.whole(),
            retainers: rows.collect(),
        }
    }
}
