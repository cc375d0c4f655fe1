//! Sentences and tables, for a terminal and for the HTML report.

use std::io::{self, Write};

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Sheet {
    pub notes: Vec<String>,
    pub tables: Vec<Table>,
}

/// Every column but the last holds figures.
#[derive(Debug, Serialize)]
pub struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        for table in self.tables.iter().filter(|table| !table.rows.is_empty()) {
            let header = table.header.iter().map(|&cell| cell.to_owned()).collect();
            let rows = || [&header].into_iter().chain(&table.rows);
            let width = |column: usize| rows().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let widths: Vec<_> = (0..table.header.len() - 1).map(width).collect();
            writeln!(out)?;
            for row in rows() {
                row.iter().zip(&widths).try_for_each(|(cell, &width)| write!(out, "  {cell:>width$}"))?;
                writeln!(out, "  {}", row[widths.len()])?;
            }
        }
        Ok(())
    }
}
