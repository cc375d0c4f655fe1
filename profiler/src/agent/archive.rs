//! Rolling recordings in a directory, bounded by size and age.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::profile::Time;
use crate::report::{directory, output};
use crate::user;

/// A file holds at most this part of either bound, which is how much goes at a time.
const PARTS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub keep: Duration,
    pub max_disk: u64,
}

pub struct Archive {
    directory: PathBuf,
    retention: Retention,
    /// Locked, so that two agents don't delete each other's files.
    _lock: File,
    current: Option<(PathBuf, File)>,
    /// The size of all the files.
    pub size: u64,
    pub failures: u64,
    /// The last failure, so that a full disk is reported once.
    said: Option<String>,
}

impl Archive {
    pub fn open(directory: &Path, retention: Retention) -> Result<Self> {
        let cannot = || format!("cannot keep recordings in {}; choose another --dir", directory.display());
        if !directory.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(directory).with_context(cannot)?;
            let (uid, gid) = user::invoking().unzip();
            uid.map(|uid| lchown(directory, Some(uid), gid)).transpose().with_context(cannot)?;
        }
        tempfile::tempfile_in(directory).with_context(cannot)?;
        let lock = File::open(directory).with_context(cannot)?;
        ensure!(
            !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)),
            "another phpbpf keeps its recordings in {}; choose another --dir",
            directory.display()
        );
        Ok(Self {
            directory: directory.to_owned(),
            retention,
            _lock: lock,
            current: None,
            size: 0,
            failures: 0,
            said: None,
        })
    }

    /// Whether a file of this length and size should be the end of it.
    pub fn is_enough(&self, length: Duration, size: u64) -> bool {
        length >= self.retention.keep / PARTS || size >= self.retention.max_disk / u64::from(PARTS)
    }

    /// Starts a file.
    pub fn begin(&mut self, start: Time) {
        if self.current.take().is_some() {
            self.said = None;
        }
        self.make_room(0);
        let path = self.directory.join(directory::name_for(start));
        match output::create_recording(&path) {
            Ok(file) => self.current = Some((path, file)),
            Err(error) => self.fail(format!("{}", error.root_cause())),
        }
    }

    /// After a failure the file is left as it is, and can be read up to there.
    pub fn append(&mut self, bytes: &[u8]) {
        let length = bytes.len() as u64;
        if self.current.is_some() && self.size + length > self.retention.max_disk && !self.make_room(length) {
            return self.fail("there is no room within --max-disk".to_owned());
        }
        match self.current.as_mut().map(|(_, file)| file.write_all(bytes)) {
            Some(Ok(())) => self.size += length,
            Some(Err(error)) => self.fail(error.to_string()),
            None => {}
        }
    }

    /// Deletes what is too old, and then the oldest. False if there is no room even so.
    fn make_room(&mut self, needed: u64) -> bool {
        let mut entries = directory::list(&self.directory).unwrap_or_default();
        entries.retain(|entry| entry.start.is_some());
        self.size = entries.iter().map(|entry| entry.size).sum();
        let Retention { keep, max_disk } = self.retention;
        // With some to spare, or this would happen at every write.
        let wanted = needed.max(max_disk / u64::from(PARTS) / 2);
        for entry in entries.iter().filter(|entry| self.current.as_ref().is_none_or(|(path, _)| *path != entry.path)) {
            let is_old = entry.modified.elapsed().is_ok_and(|age| age > keep);
            if (is_old || self.size + wanted > max_disk) && fs::remove_file(&entry.path).is_ok() {
                self.size -= entry.size;
            }
        }
        self.size + needed <= max_disk
    }

    fn fail(&mut self, cause: String) {
        self.current = None;
        self.failures += 1;
        if self.said.as_ref() != Some(&cause) {
            log::warn!("cannot record in {}: {cause}; trying again with the next file", self.directory.display());
            self.said = Some(cause);
        }
    }
}
