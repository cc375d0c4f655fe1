//! Sentences and tables, for a terminal and for the HTML report.

use std::io::{self, Write};

use super::heading;
use super::table::{Column, fitted};
use crate::model::Profile;

#[derive(Debug, Default)]
pub struct Sheet {
    pub notes: Vec<String>,
    pub tables: Vec<Table>,
}

/// Every column but the last holds figures.
#[derive(Debug)]
pub struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn insert_column(&mut self, index: usize, heading: &'static str, cells: impl Iterator<Item = String>) {
        self.header.insert(index, heading);
        for (row, cell) in self.rows.iter_mut().zip(cells) {
            row.insert(index, cell);
        }
    }
}

impl Sheet {
    /// Under a title and a summary of the profile, unless the output is to be brief.
    pub fn write_titled(&self, title: &str, profile: &Profile, is_brief: bool, out: &mut dyn Write) -> io::Result<()> {
        if !is_brief {
            writeln!(out, "{title}\n{}\n", heading::summary(profile))?;
        }
        if let Some(note) = heading::busy_host(profile) {
            writeln!(out, "{note}")?;
        }
        self.write(out)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        for table in self.tables.iter().filter(|table| !table.rows.is_empty()) {
            let header: Vec<_> = table.header.iter().map(|&cell| cell.to_owned()).collect();
            let rows: Vec<_> = [&header].into_iter().chain(&table.rows).collect();
            writeln!(out)?;
            for line in fitted(vec![Column::right(2, 0); header.len()], &rows) {
                writeln!(out, "{line}")?;
            }
        }
        Ok(())
    }
}
