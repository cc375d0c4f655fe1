//! Runs `php::` tests in a process each, since one that needs what the build lacks ends its process.

use std::io::{self, Write};

use anyhow::Result;
use xshell::Cmd;

use crate::scoreboard::Outcome;

/// The exit status that tests/php/features.rs gives such a test, after a line that names the feature.
const NOT_APPLICABLE: i32 = 77;

#[derive(Default)]
pub struct Tally {
    passed: usize,
    failed: usize,
    not_applicable: usize,
}

impl Tally {
    /// `command` runs the one test.
    pub fn run(&mut self, name: &str, command: Cmd<'_>) -> Result<()> {
        print!("test {name} ... ");
        io::stdout().flush()?;
        let output = command.quiet().ignore_status().output()?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        match output.status.code() {
            Some(0) => {
                self.passed += 1;
                println!("ok");
            }
            Some(NOT_APPLICABLE) => {
                self.not_applicable += 1;
                println!("n/a, {}", stdout.lines().last().unwrap_or_default());
            }
            _ => {
                self.failed += 1;
                println!("FAILED\n{stdout}{stderr}");
            }
        }
        Ok(())
    }

    pub fn outcome(&self) -> (Outcome, String) {
        let Self { passed, failed, not_applicable } = *self;
        let outcome = match (failed, passed) {
            (1.., _) => Outcome::Fail,
            (0, 0) => Outcome::NotApplicable,
            (0, _) => Outcome::Pass,
        };
        (outcome, format!("{passed} passed, {failed} failed, {not_applicable} n/a"))
    }
}

#[cfg(test)]
mod tests {
    use xshell::{Shell, cmd};

    use super::*;

    #[test]
    fn a_test_that_does_not_apply_is_never_a_pass() -> Result<()> {
        let sh = Shell::new()?;
        let mut tally = Tally::default();
        for (script, outcome, counts) in [
            ("exit 77", Outcome::NotApplicable, "0 passed, 0 failed, 1 n/a"),
            ("exit 0", Outcome::Pass, "1 passed, 0 failed, 1 n/a"),
            ("exit 101", Outcome::Fail, "1 passed, 1 failed, 1 n/a"),
        ] {
            tally.run(script, cmd!(sh, "sh -c {script}"))?;
            assert_eq!(tally.outcome(), (outcome, counts.to_owned()));
        }
        Ok(())
    }
}
