//! What became of each output of a run. One that fails doesn't keep the others from being written.

use std::io;
use std::path::Path;

use anyhow::Result;

use super::file;

#[derive(Default)]
pub struct Outcomes {
    written: Vec<String>,
    failures: Vec<anyhow::Error>,
}

impl Outcomes {
    /// Of the writing of one output.
    pub fn add(&mut self, path: &Path, result: Result<()>) {
        if self.keep(result).is_some() && !file::is_stdout(path) {
            self.written.push(path.display().to_string());
        }
    }

    /// Keeps a failure for the end.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failures.push(error)).ok()
    }

    /// Gives the last failure, and logs the others. A closed pipe ends a run quietly, so it must hide none.
    pub fn finish(self) -> Result<()> {
        let (mut closed, mut failures): (Vec<_>, Vec<_>) = self.failures.into_iter().partition(is_closed_pipe);
        let Some(last) = failures.pop() else { return closed.pop().map_or(Ok(()), Err) };
        if !self.written.is_empty() {
            log::info!("Wrote {}", self.written.join(", "));
        }
        for failure in failures {
            log::error!("{failure:#}");
        }
        Err(last)
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
