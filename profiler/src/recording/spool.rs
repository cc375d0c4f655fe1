//! Where a recording goes as it is made: to the output that was asked for, and to a file to draw reports from.

use std::env;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::output::background::BackgroundWriter;
use crate::output::file::{self, GrowingFile};
use crate::output::outcomes::Outcomes;

/// How much of a recording is kept in memory if the temporary directory has no room for it.
const MAX_IN_MEMORY: u64 = 256 << 20;

/// Writing to it never fails. A destination that does is left as it is, and the other goes on.
#[derive(Default)]
pub struct Spool {
    /// The recording that was asked for, until it fails.
    asked: Option<RequestedFile>,
    /// What reports are drawn from, unless that is the file that was asked for.
    copy: Option<File>,
    has_reports: bool,
    is_copy_in_memory: bool,
    is_copy_full: bool,
    /// The bytes so far.
    length: u64,
    failures: Vec<anyhow::Error>,
}

struct RequestedFile {
    path: PathBuf,
    out: Destination,
    growing: GrowingFile,
}

enum Destination {
    File(File),
    /// A pipe or a device.
    Stream(BackgroundWriter),
}

impl Spool {
    pub fn open(path: Option<&Path>, has_reports: bool) -> Result<Self> {
        let asked = path.map(RequestedFile::open).transpose()?;
        let needs_copy = has_reports && path.is_none_or(file::is_stream);
        let copy = needs_copy.then(tempfile::tempfile).transpose();
        let copy = copy.context("can't make a temporary file; set TMPDIR to a writable directory")?;
        Ok(Self { asked, copy, has_reports, ..Self::default() })
    }

    pub fn stream(&mut self) -> Option<&mut BackgroundWriter> {
        match &mut self.asked.as_mut()?.out {
            Destination::Stream(stream) => Some(stream),
            Destination::File(_) => None,
        }
    }

    /// Whether nothing takes what is written any more.
    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty() && self.asked.is_none() && (self.copy.is_none() || self.is_copy_full)
    }

    /// As [`GrowingFile::review`].
    pub fn review(&mut self, has_seen_php: bool, has_data: bool) {
        self.attempt(|asked| asked.growing.review(has_seen_php, has_data));
    }

    /// Waits until a stream's reader has everything.
    pub fn drain(&mut self) {
        self.attempt(|asked| match &mut asked.out {
            Destination::Stream(stream) => stream.finish(),
            Destination::File(_) => Ok(()),
        });
    }

    /// Puts the recording in its place, and gives what reports can be drawn from.
    pub fn finish(mut self, outcomes: &mut Outcomes) -> Option<File> {
        self.attempt(|asked| asked.growing.place());
        for failure in self.failures {
            outcomes.keep::<()>(Err(failure));
        }
        let mut source = self.copy;
        if let Some(RequestedFile { path, out, .. }) = self.asked {
            outcomes.add(&path, Ok(()));
            if let Destination::File(file) = out {
                source = Some(file);
            }
        }
        source
    }

    fn extend_copy(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(mut copy) = self.copy.take() else { return Ok(()) };
        let is_too_large = self.is_copy_in_memory && self.length > MAX_IN_MEMORY;
        let mut written = if is_too_large { Err(io::ErrorKind::StorageFull.into()) } else { copy.write_all(bytes) };
        if written.is_err()
            && let Ok(moved) = self.copy_in_memory(&copy)
        {
            copy = moved;
            written = copy.write_all(bytes);
        }
        self.copy = Some(copy);
        written
    }

    fn copy_in_memory(&mut self, file: &File) -> io::Result<File> {
        if self.length > MAX_IN_MEMORY {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.is_copy_in_memory = true;
        copy_of(file, self.length, memfd_create("recording", MemfdFlags::CLOEXEC)?.into())
    }

    /// Does something to the recording that was asked for, and gives that up if it fails.
    fn attempt(&mut self, action: impl FnOnce(&mut RequestedFile) -> io::Result<()>) {
        let Some(Err(error)) = self.asked.as_mut().map(action) else { return };
        let Some(RequestedFile { path, out, growing }) = self.asked.take() else { return };
        let rest = if growing.is_placed() { "; what was written before can still be read" } else { "" };
        self.failures.push(anyhow::Error::from(error).context(format!("{}{rest}", file::cannot_write(&path))));
        if self.has_reports
            && let Destination::File(file) = out
        {
            let copy = tempfile::tempfile().and_then(|copy| copy_of(&file, self.length, copy));
            let copy = copy.or_else(|_| self.copy_in_memory(&file));
            self.is_copy_full = copy.is_err();
            // With no room for a copy, the reports show what the file holds.
            self.copy = Some(copy.unwrap_or(file));
        }
        if !self.has_failed() {
            log::warn!("{}; the other outputs go on", file::cannot_write(&path));
        }
    }
}

impl RequestedFile {
    fn open(path: &Path) -> Result<Self> {
        let (file, growing) = GrowingFile::begin(path)?;
        let out = match file::is_stream(path) {
            true => Destination::Stream(BackgroundWriter::new(file)?),
            false => Destination::File(file),
        };
        Ok(Self { path: path.to_owned(), out, growing })
    }

    fn out(&mut self) -> &mut dyn Write {
        match &mut self.out {
            Destination::File(file) => file,
            Destination::Stream(stream) => stream,
        }
    }
}

/// Puts its first `length` bytes in `copy`.
fn copy_of(mut file: &File, length: u64, mut copy: File) -> io::Result<File> {
    file.rewind()?;
    io::copy(&mut file.take(length), &mut copy)?;
    Ok(copy)
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|asked| asked.out().write_all(bytes));
        if !self.is_copy_full
            && let Err(error) = self.extend_copy(bytes)
        {
            self.is_copy_full = true;
            let place = file::cannot_write(&env::temp_dir());
            let cause = format!("{place}, so the reports end early; set TMPDIR to a directory with room");
            self.failures.push(anyhow::Error::from(error).context(cause));
        }
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|asked| asked.out().flush());
        Ok(())
    }
}
