//! The page's tables, and where their rows lead. js/data.js describes each field.

use serde::Serialize;

use super::sites::SortedFrames;
use crate::model::Metric;
use crate::render::sheet::{Sheet, Table};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageSection {
    pub title: &'static str,
    pub notes: Vec<String>,
    pub tables: Vec<PageTable>,
    /// An SVG, or nothing.
    pub chart: String,
    /// How many of the tables come before it.
    pub tables_first: usize,
    /// On what is exact and what is left out. They stand beneath the tables.
    pub footnotes: Vec<String>,
}

/// The first column has names, and the others figures.
#[derive(Debug, Default, Serialize)]
pub struct PageTable {
    pub header: Vec<&'static str>,
    pub rows: Vec<PageRow>,
    /// The columns of figures that the overview shows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preview: Vec<&'static str>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageRow {
    /// If there is none, it is that of the link's frame. Statements are long, and many tables list them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub cells: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<(String, Option<Link>)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bar: Vec<f32>,
    /// It stands for what is left out, and stays last.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rest: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "to", rename_all = "lowercase")]
pub enum Link {
    Route {
        route: String,
    },
    Request {
        request: String,
    },
    Statement {
        frame: u32,
    },
    Function(FunctionLink),
    /// Another page of `serve`. The times are in milliseconds.
    Page {
        since: u64,
        until: u64,
        request: Option<String>,
        route: Option<String>,
    },
}

/// What it leaves open stays as it is in the view.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FunctionLink {
    pub frame: u32,
    /// 0 for none.
    pub line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
}

impl FunctionLink {
    /// `None` if the flamegraph has no such function.
    pub fn to_line(frames: &SortedFrames<'_>, (name, file, line): (&str, &str, u32), metric: Metric) -> Option<Self> {
        Some(Self {
            frame: frames.find(name, file).or_else(|| frames.find_line(name, file, line))?,
            line,
            metric: Some(metric.to_string()),
            route: None,
        })
    }
}

impl PageSection {
    pub fn of(title: &'static str, sheet: Sheet) -> Self {
        let tables = sheet.tables.into_iter().map(PageTable::from).collect();
        Self { title, notes: sheet.notes, tables, ..Self::default() }
    }
}

impl PageRow {
    /// From cells that end in a name, as a terminal has them.
    pub fn of(mut cells: Vec<String>) -> Self {
        Self { name: cells.pop(), cells, ..Self::default() }
    }
}

impl From<Table> for PageTable {
    fn from(Table { mut header, mut rows }: Table) -> Self {
        // A terminal has a drawing in characters where the page has a chart. The first column then names the rows.
        let is_drawn = |cell: &String| cell.chars().all(|letter| " █░▒─".contains(letter));
        if !rows.is_empty() && rows.iter().all(|row| row.last().is_some_and(is_drawn)) {
            header.pop();
            rows.iter_mut().for_each(|row| row.truncate(header.len()));
        } else {
            header.rotate_right(1);
            rows.iter_mut().for_each(|row| row.rotate_right(1));
        }
        let mut table = Self { header, ..Self::default() };
        for mut cells in rows.into_iter().filter(|cells| !cells.is_empty()) {
            let name = cells.remove(0);
            let is_blank = cells.iter().all(String::is_empty);
            match table.rows.last_mut().filter(|_| is_blank && name.starts_with("from ")) {
                Some(above) => above.details.push((name, None)),
                None => table.rows.push(PageRow { name: Some(name), cells, is_rest: is_blank, ..PageRow::default() }),
            }
        }
        table
    }
}
