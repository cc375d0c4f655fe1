//! Lines up columns of text.

use std::fmt::Write;

#[derive(Clone, Copy)]
pub struct Column {
    /// The spaces before it.
    gap: usize,
    /// A longer cell pushes the rest of its line to the right.
    width: usize,
    is_right_aligned: bool,
}

impl Column {
    pub const fn left(gap: usize, width: usize) -> Self {
        Self { gap, width, is_right_aligned: false }
    }

    pub const fn right(gap: usize, width: usize) -> Self {
        Self { gap, width, is_right_aligned: true }
    }
}

/// With no line break.
pub fn line(columns: &[Column], cells: &[impl AsRef<str>]) -> String {
    let mut line = String::new();
    for (&Column { gap, width, is_right_aligned }, cell) in columns.iter().zip(cells) {
        let cell = cell.as_ref();
        let _ = if is_right_aligned {
            write!(line, "{:gap$}{cell:>width$}", "")
        } else {
            write!(line, "{:gap$}{cell:width$}", "")
        };
    }
    line
}

/// A line for each row, with every column but the last as wide as its longest cell.
pub fn fitted(mut columns: Vec<Column>, rows: &[impl AsRef<[String]>]) -> impl Iterator<Item = String> {
    let padded = columns.len().saturating_sub(1);
    for row in rows {
        for (column, cell) in columns[..padded].iter_mut().zip(row.as_ref()) {
            // The formatter takes no greater width.
            column.width = column.width.max(cell.chars().count()).min(u16::MAX.into());
        }
    }
    rows.iter().map(move |row| line(&columns, row.as_ref()))
}
