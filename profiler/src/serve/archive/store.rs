//! The directory's files, bounded by size and age. Whoever writes one holds this.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::logs::{index_path, indexes};
use crate::output::file;
use crate::report::directory::{self, RecordingFile};

/// A file holds at most this part of either bound, which is how much goes at a time.
pub const PARTS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub keep: Duration,
    pub max_disk: u64,
    /// A request that takes longer is never thinned.
    pub slower_than: Duration,
}

pub struct Store {
    pub directory: PathBuf,
    pub retention: Retention,
    /// The file that is being written.
    pub current: Option<PathBuf>,
    /// Of all the recordings and their indexes.
    pub size: u64,
}

impl Store {
    /// Deletes what is too old, and then the oldest. False if there is no room even so.
    pub fn make_room(&mut self, needed: u64) -> bool {
        let files = own_files(&self.directory);
        let mut indexes = indexes(&self.directory);
        let sizes: Vec<_> =
            files.iter().map(|file| file.size + indexes.remove(&index_path(&file.path)).unwrap_or(0)).collect();
        // Somebody has deleted their recordings.
        indexes.into_keys().for_each(|orphan| drop(fs::remove_file(orphan)));
        self.size = sizes.iter().sum();

        let Retention { keep, max_disk, .. } = self.retention;
        // With some to spare, or this would happen at every write.
        let wanted = needed.max(max_disk / u64::from(PARTS) / 2);
        for (file, size) in files.iter().zip(sizes).filter(|(file, _)| self.current.as_ref() != Some(&file.path)) {
            let is_old = file.modified.elapsed().is_ok_and(|age| age > keep);
            if (is_old || self.size + wanted > max_disk) && fs::remove_file(&file.path).is_ok() {
                let _ = fs::remove_file(index_path(&file.path));
                self.size -= size;
            }
        }
        self.size + needed <= max_disk
    }

    pub fn has_room(&mut self, needed: u64) -> bool {
        self.size + needed <= self.retention.max_disk || self.make_room(needed)
    }

    /// Replaces a recording that has ended, or its index, unless that recording has gone.
    pub fn replace(&mut self, path: &Path, bytes: &[u8], recording: &RecordingFile) -> io::Result<()> {
        let before = fs::metadata(path).map_or(0, |metadata| metadata.len());
        let growth = (bytes.len() as u64).saturating_sub(before);
        if self.has_room(growth) && recording.path.exists() {
            write(path, bytes, Some(recording.modified))?;
            self.size = (self.size + bytes.len() as u64).saturating_sub(before);
        }
        Ok(())
    }
}

/// Those that `serve` has named, the oldest first.
pub fn own_files(directory: &Path) -> Vec<RecordingFile> {
    let mut files = directory::list(directory).unwrap_or_default();
    files.retain(|file| file.start.is_some());
    files
}

/// The file appears only if all of `bytes` could be written.
pub fn write(path: &Path, bytes: &[u8], modified: Option<SystemTime>) -> io::Result<File> {
    let (mut file, commit) = file::begin(path, file::PRIVATE)?;
    file.write_all(bytes)?;
    if let Some(modified) = modified {
        // A recording's last write is its end.
        file.set_modified(modified)?;
    }
    commit.finish().map(|()| file)
}
