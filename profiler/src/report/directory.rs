//! A directory of recordings, such as `serve --dir` keeps.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use jiff::{civil, tz};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Input, Plan};
use crate::analysis::select::Selection;
use crate::model::Time;

const NAME: &str = "serve-%Y%m%dT%H%M%S%.3fZ.pbpf";
/// How far a sample's time may lie outside those of its file.
const SLACK: Duration = Duration::from_secs(5);

pub struct RecordingFile {
    pub path: PathBuf,
    pub size: u64,
    pub modified: SystemTime,
    /// Only the files that `serve` has named have one.
    pub start: Option<Time>,
    /// It is the last of those, and may still be growing.
    pub is_newest: bool,
}

impl RecordingFile {
    /// Whether it can hold anything of that time.
    pub fn touches(&self, since: Option<Time>, until: Option<Time>) -> bool {
        // The newest isn't written to while PHP is idle.
        let is_over = |since| self.last_write().plus(SLACK) < since && !self.is_newest;
        let is_outside =
            |start: Time| since.is_some_and(is_over) || until.is_some_and(|until| start.since(until) > SLACK);
        !self.start.is_some_and(is_outside)
    }

    pub fn last_write(&self) -> Time {
        Time(0).plus(self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }

    /// `None` if it has just been deleted. Damage in it is a loss, and no error.
    pub fn open(&self) -> io::Result<Option<Input>> {
        match Input::open(&self.path) {
            Ok(mut input) => {
                input.may_be_growing = self.is_newest;
                input.is_one_of_many = true;
                Ok(Some(input))
            }
            Err(_) if matches!(self.path.try_exists(), Ok(false)) => Ok(None),
            Err(error) => Input::left_out(&self.path, &error).map(Some),
        }
    }
}

pub fn name_for(start: Time) -> String {
    start.timestamp().unwrap_or_default().strftime(NAME).to_string()
}

fn start_of(name: &str) -> Option<Time> {
    let start = civil::DateTime::strptime(NAME, name).ok()?.to_zoned_datetime(tz::TimeZone::UTC).ok()?;
    Some(Time(start.timestamp().as_microsecond().try_into().ok()?))
}

/// The oldest first.
pub fn list(directory: &Path) -> io::Result<Vec<RecordingFile>> {
    let entries = fs::read_dir(directory)?.filter_map(|entry| {
        let (entry, path) = entry.ok().map(|entry| (entry.file_name(), entry.path()))?;
        let name = entry.to_str().filter(|name| name.ends_with(".pbpf"))?;
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let modified = metadata.modified().ok()?;
        Some(RecordingFile { path, size: metadata.len(), modified, start: start_of(name), is_newest: false })
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    if let Some(newest) = entries.iter_mut().rfind(|entry| entry.start.is_some()) {
        newest.is_newest = true;
    }
    Ok(entries)
}

impl Plan {
    /// A directory stands for its recordings.
    pub fn open_inputs(&self, paths: &[PathBuf]) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for path in paths {
            match path.is_dir() && path.as_os_str() != "-" {
                true => inputs.extend(open(path, &self.query.selection)?),
                false => inputs.push(Input::open(path)?),
            }
        }
        Ok(inputs)
    }
}

/// Leaves out the files that lie outside `--since` and `--until`.
fn open(directory: &Path, selection: &Selection) -> Result<Vec<Input>> {
    let mut entries = list(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let directory = directory.display();
    ensure!(!entries.is_empty(), "the directory {directory} has no recordings; `phpbpf serve --dir` writes them");
    entries.retain(|entry| entry.touches(selection.since, selection.until));
    ensure!(!entries.is_empty(), "no recording in {directory} is of that time; widen --since and --until");

    // A week has two thousand files.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    Ok(entries.iter().filter_map(|entry| entry.open().transpose()).collect::<Result<_, _>>()?)
}
