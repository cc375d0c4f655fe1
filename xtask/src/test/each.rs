//! Runs `php::` tests in a process each, since one that needs what the build lacks ends its process.

use std::process::{Command, Output};
use std::sync::{Mutex, mpsc};
use std::{iter, thread};

use anyhow::{Context, Result};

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
    /// Each command runs the test that is named beside it.
    pub fn run(&mut self, tests: Vec<(&str, Command)>, at_once: usize) -> Result<()> {
        let waiting = Mutex::new(tests.into_iter());
        let next = || waiting.lock().ok()?.next();
        let (sender, results) = mpsc::channel();
        thread::scope(|scope| {
            for sender in vec![sender; at_once] {
                scope.spawn(move || {
                    iter::from_fn(next).try_for_each(|(name, mut command)| sender.send((name, command.output())).ok())
                });
            }
            for (name, output) in results {
                self.add(name, &output.with_context(|| format!("can't start {name}"))?);
            }
            Ok(())
        })
    }

    fn add(&mut self, name: &str, output: &Output) {
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        match output.status.code() {
            Some(0) => {
                self.passed += 1;
                println!("test {name} ... ok");
            }
            Some(NOT_APPLICABLE) => {
                self.not_applicable += 1;
                println!("test {name} ... n/a, {}", stdout.lines().last().unwrap_or_default());
            }
            _ => {
                self.failed += 1;
                println!("test {name} ... FAILED\n{stdout}{stderr}");
            }
        }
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
        for (scripts, outcome, counts) in [
            (&["exit 77"][..], Outcome::NotApplicable, "0 passed, 0 failed, 1 n/a"),
            (&["exit 77", "exit 0"], Outcome::Pass, "1 passed, 0 failed, 1 n/a"),
            (&["exit 77", "exit 0", "exit 101"], Outcome::Fail, "1 passed, 1 failed, 1 n/a"),
        ] {
            let tests = scripts.iter().map(|&script| (script, cmd!(sh, "sh -c {script}").into())).collect();
            let mut tally = Tally::default();
            tally.run(tests, 2)?;
            assert_eq!(tally.outcome(), (outcome, counts.to_owned()));
        }
        Ok(())
    }
}
