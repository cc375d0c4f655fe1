//! Runs checks to the end whichever of them fail, and prints a table of the outcomes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Scoreboard {
    rows: Vec<Row>,
}

struct Row {
    name: String,
    passed: bool,
    time: Duration,
}

impl Scoreboard {
    /// Runs a check, which says whether it passed. One that can't be run has failed.
    pub fn check(&mut self, name: &str, check: impl FnOnce() -> Result<bool>) {
        eprintln!("\n== {name}");
        let start = Instant::now();
        let passed = check().unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            false
        });
        self.rows.push(Row { name: name.into(), passed, time: start.elapsed() });
    }

    /// Prints the table, and fails if any check did.
    pub fn finish(self) -> Result<()> {
        let width = self.rows.iter().map(|row| row.name.len()).max();
        let width = width.unwrap_or_default();
        eprintln!();
        for Row { name, passed, time } in &self.rows {
            let outcome = if *passed { "pass" } else { "FAIL" };
            eprintln!("{name:<width$}  {outcome}  {:>4} s", time.as_secs());
        }
        let failed = self.rows.iter().filter(|row| !row.passed);
        let failed: Vec<_> = failed.map(|row| row.name.as_str()).collect();
        ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn failures_and_errors_are_both_named_at_the_end() {
        let mut board = Scoreboard::default();
        board.check("a", || Ok(false));
        board.check("b", || bail!("can't fetch it"));
        board.check("c", || Ok(true));
        assert_eq!(board.finish().unwrap_err().to_string(), "failed: a, b");
    }
}
