//! Rolling recordings in a directory, bounded by size and age.

pub mod logs;
mod store;
mod upkeep;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::store::{PARTS, Store};
pub use self::store::{Retention, own_files};
use super::lock;
use crate::linux::user;
use crate::model::{Capture, Dictionary, Event, Loss, Sink, Time};
use crate::recording::Writer;
use crate::report::directory;

/// A stretch of the capture.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    pub start: Time,
    pub length: Duration,
    pub samples: u64,
}

pub struct Archive {
    pub directory: PathBuf,
    retention: Retention,
    store: Arc<Mutex<Store>>,
    upkeep: SyncSender<()>,
    /// Locked, so that two agents don't delete each other's files.
    _lock: File,
    /// There is none after a failure.
    current: Option<File>,
    /// What couldn't be written, until a file says so.
    gap: Option<Stretch>,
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
        let handle = File::open(directory).with_context(cannot)?;
        ensure!(
            !matches!(handle.try_lock(), Err(fs::TryLockError::WouldBlock)),
            "another phpbpf keeps its recordings in {}; choose another --dir",
            directory.display()
        );
        let store = Arc::new(Mutex::new(Store { directory: directory.to_owned(), retention, current: None, size: 0 }));
        Ok(Self {
            directory: directory.to_owned(),
            retention,
            upkeep: upkeep::start(Arc::clone(&store))?,
            store,
            _lock: handle,
            current: None,
            gap: None,
            failures: 0,
            said: None,
        })
    }

    /// Of all the files.
    pub fn size(&self) -> u64 {
        lock(&self.store).size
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
        // If it has been called already, that will do.
        let _ = self.upkeep.try_send(());
    }

    /// `bytes` hold `span`. After a failure the file is left as it is, and can be read up to there.
    pub fn append(&mut self, bytes: &[u8], span: Stretch) {
        let length = bytes.len() as u64;
        if self.current.is_some() && !lock(&self.store).has_room(length) {
            self.fail("there is no room within --max-disk".to_owned());
        }
        if self.current.as_ref().is_some_and(|file| file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)) {
            self.fail("the file that was being written has been deleted".to_owned());
        }
        match self.current.as_mut().map(|file| file.write_all(bytes)) {
            Some(Ok(())) => lock(&self.store).size += length,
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
    fn create(&mut self, start: Time, head: &[u8]) -> Option<File> {
        let path = self.directory.join(directory::name_for(start));
        let mut store = lock(&self.store);
        store.current = Some(path.clone());
        store.make_room(head.len() as u64);
        let created = store::write(&path, head, None).inspect(|_| store.size += head.len() as u64);
        drop(store);
        created.map_err(|error| self.fail(error.to_string())).ok()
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
