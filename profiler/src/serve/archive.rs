//! Rolling recordings in a directory, bounded by size and age.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::linux::user;
use crate::model::{Capture, Dictionary, Event, Loss, Sink, Time};
use crate::output::file;
use crate::recording::Writer;
use crate::report::directory;

/// A file holds at most this part of either bound, which is how much goes at a time.
const PARTS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub keep: Duration,
    pub max_disk: u64,
}

/// A stretch of the capture.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    pub start: Time,
    pub length: Duration,
    pub samples: u64,
}

pub struct Archive {
    directory: PathBuf,
    retention: Retention,
    /// Locked, so that two agents don't delete each other's files.
    _lock: File,
    /// There is none after a failure.
    current: Option<(PathBuf, File)>,
    /// What couldn't be written, until a file says so.
    gap: Option<Stretch>,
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
            gap: None,
            size: 0,
            failures: 0,
            said: None,
        })
    }

    /// Whether a file of this length and size should be the end of it.
    pub fn is_enough(&self, length: Duration, size: u64) -> bool {
        length >= self.retention.keep / PARTS || size >= self.retention.max_disk / u64::from(PARTS)
    }

    /// Starts a file with these bytes.
    pub fn begin(&mut self, start: Time, head: &[u8]) {
        if self.current.take().is_some() {
            self.said = None;
        }
        self.current = self.create(start, head);
    }

    /// `bytes` hold `span`. After a failure the file is left as it is, and can be read up to there.
    pub fn append(&mut self, bytes: &[u8], span: Stretch) {
        let length = bytes.len() as u64;
        if self.current.is_some() && self.size + length > self.retention.max_disk && !self.make_room(length) {
            self.fail("there is no room within --max-disk".to_owned());
        }
        if self.current.as_ref().is_some_and(|(_, file)| file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)) {
            self.fail("the file that was being written has been deleted".to_owned());
        }
        match self.current.as_mut().map(|(_, file)| file.write_all(bytes)) {
            Some(Ok(())) => self.size += length,
            Some(Err(error)) => self.fail(error.to_string()),
            None => {}
        }
        if self.current.is_none() && (span.samples > 0 || !span.length.is_zero()) {
            let gap = self.gap.get_or_insert(Stretch { start: span.start, ..Stretch::default() });
            gap.length += span.length;
            gap.samples += span.samples;
        }
    }

    /// Tries to write a recording that holds only the counts of what was lost. True if it has, so that the disk can be
    /// written again and a file should begin.
    pub fn close_gap(&mut self, capture: &Capture) -> io::Result<bool> {
        let Some(gap) = self.gap else { return Ok(false) };
        let bytes = gap.recording(capture)?;
        // It has the name of the file that failed only if that holds no sample.
        if self.create(gap.start, &bytes).is_none() {
            return Ok(false);
        }
        self.gap = None;
        Ok(true)
    }

    /// The file appears only if all of `head` could be written.
    fn create(&mut self, start: Time, head: &[u8]) -> Option<(PathBuf, File)> {
        self.make_room(head.len() as u64);
        let path = self.directory.join(directory::name_for(start));
        let created = file::begin(&path, file::PRIVATE).and_then(|(mut file, commit)| {
            file.write_all(head)?;
            commit.finish().map(|()| file)
        });
        let file = created.map_err(|error| self.fail(error.to_string())).ok()?;
        self.size += head.len() as u64;
        Some((path, file))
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
            log::warn!("cannot record in {}: {cause}; trying again twice a second", self.directory.display());
            self.said = Some(cause);
        }
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        if let Some(gap) = self.gap {
            let seconds = gap.length.as_secs_f64();
            log::warn!("the last {seconds:.1}s are missing from {}, and no file says so", self.directory.display());
        }
    }
}

impl Stretch {
    /// It has no length, so that costs a second stay those of the time that was recorded.
    fn recording(self, capture: &Capture) -> io::Result<Vec<u8>> {
        let mut names = Dictionary::default();
        let capture = names.captures.intern(Capture { start: self.start, ..capture.clone() });
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes)?;
        for event in [
            Event::Start(capture),
            Event::Lost(Loss::UnwrittenTime, self.length.as_micros() as u64),
            Event::Lost(Loss::Unwritten, self.samples),
            Event::End { time: self.start, cut: false },
        ] {
            writer.accept(&names, event)?;
        }
        Ok(bytes)
    }
}
