//! The log of each recording's requests. That of one which has ended is kept beside it, as its *index*.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashMap;

use crate::analysis::history::{RequestLog, RequestLogger};
use crate::model::Dictionary;
use crate::recording::index;
use crate::report::Input;
use crate::report::directory::RecordingFile;

pub fn index_path(recording: &Path) -> PathBuf {
    recording.with_file_name(format!(".{}.index", recording.file_stem().unwrap_or_default().display()))
}

/// With their sizes.
pub fn indexes(directory: &Path) -> HashMap<PathBuf, u64> {
    let is_index = |name: &str| name.starts_with(".serve-") && name.ends_with(".index");
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_index));
    entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.len()))).collect()
}

/// From its index, or else from the recording itself.
pub fn log_of_file(file: &RecordingFile) -> Result<RequestLog> {
    match File::open(index_path(&file.path)).ok().and_then(index::decode) {
        Some(log) => Ok(log),
        None => file.open()?.as_ref().map_or_else(|| Ok(RequestLog::default()), log_of),
    }
}

pub fn log_of(input: &Input) -> Result<RequestLog> {
    let mut names = Dictionary::default();
    let mut logger = RequestLogger::default();
    input.replay(&mut names, |names, event| {
        logger.add_event(names, event);
        Ok(())
    })?;
    Ok(logger.finish(&names))
}
