//! Runs checks to the end whichever of them fail, and prints a table of the outcomes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Scoreboard {
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pass,
    Fail,
    /// Nothing failed, because nothing could be run.
    NotApplicable,
}

struct Row {
    name: String,
    outcome: Outcome,
    time: Duration,
    remark: String,
}

impl Scoreboard {
    /// Runs a check, which says whether it passed. One that can't be run has failed.
    pub fn check(&mut self, name: &str, check: impl FnOnce() -> Result<bool>) {
        self.check_with_remark(name, || Ok((if check()? { Outcome::Pass } else { Outcome::Fail }, String::new())));
    }

    pub fn check_with_remark(&mut self, name: &str, check: impl FnOnce() -> Result<(Outcome, String)>) {
        eprintln!("\n== {name}");
        let start = Instant::now();
        let (outcome, remark) = check().unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            (Outcome::Fail, String::new())
        });
        self.rows.push(Row { name: name.into(), outcome, time: start.elapsed(), remark });
    }

    /// Prints the table, and fails if any check did.
    pub fn finish(self) -> Result<()> {
        let width = self.rows.iter().map(|row| row.name.len()).max();
        let width = width.unwrap_or_default();
        eprintln!();
        for Row { name, outcome, time, remark } in &self.rows {
            let outcome = match outcome {
                Outcome::Pass => "pass",
                Outcome::Fail => "FAIL",
                Outcome::NotApplicable => "n/a",
            };
            let line = format!("{name:<width$}  {outcome:<4}  {:>4} s  {remark}", time.as_secs());
            eprintln!("{}", line.trim_end());
        }
        let failed = self.rows.iter().filter(|row| row.outcome == Outcome::Fail);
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
