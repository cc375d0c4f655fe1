//! A directory of recordings, such as `serve --dir` keeps.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, civil, tz};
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
}

pub fn name_for(start: Time) -> String {
    Timestamp::from_microsecond(start.0 as i64).unwrap_or_default().strftime(NAME).to_string()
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
        Some(RecordingFile { path, size: metadata.len(), modified: metadata.modified().ok()?, start: start_of(name) })
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by(|a, b| a.path.cmp(&b.path));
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
    let newest = entries.iter().rfind(|entry| entry.start.is_some()).map(|entry| entry.path.clone());
    let clock = |time: Time| SystemTime::UNIX_EPOCH + Duration::from_micros(time.0);
    entries.retain(|entry| {
        // The newest isn't written to while PHP is idle.
        let is_over = |since| entry.modified + SLACK < clock(since) && Some(&entry.path) != newest.as_ref();
        let is_ahead = |(start, until): (Time, Time)| start.since(until) > SLACK;
        entry.start.is_none()
            || !(selection.since.is_some_and(is_over) || entry.start.zip(selection.until).is_some_and(is_ahead))
    });
    ensure!(!entries.is_empty(), "no recording in {directory} is of that time; widen --since and --until");

    // A week has two thousand files.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let mut inputs = Vec::new();
    for entry in entries {
        match Input::open(&entry.path) {
            Ok(mut input) => {
                input.may_be_growing = Some(&entry.path) == newest.as_ref();
                input.is_one_of_many = true;
                inputs.push(input);
            }
            // It has just been pruned.
            Err(_) if matches!(entry.path.try_exists(), Ok(false)) => {}
            Err(error) => inputs.push(Input::left_out(&entry.path, &error)?),
        }
    }
    Ok(inputs)
}
