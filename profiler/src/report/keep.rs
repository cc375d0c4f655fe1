//! What becomes of a snapshot that has just been taken: its file, and its reports.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Plan;
use crate::model::Unit;
use crate::output::file;
use crate::output::outcomes::Outcomes;
use crate::render::Format;
use crate::render::views::incident;
use crate::snapshot::file::{Snapshot, SnapshotInfo};
use crate::usage::UsageError;

impl Plan {
    /// Removes the first snapshot, which is written from memory and not drawn from events.
    pub fn take_snapshot(&mut self) -> Option<PathBuf> {
        self.take(Format::Snapshot)
    }

    /// Fails now if an output can't show a stack alone.
    pub fn expect_incident(&self) -> Result<(), UsageError> {
        match self.outputs.iter().find(|(_, format)| ![Format::Text, Format::Json].contains(format)) {
            Some((_, format)) => Err(UsageError(format!("--no-snapshot writes text or JSON, not {format}; change -o"))),
            None => Ok(()),
        }
    }

    /// From the second on, `app.phpsnap` becomes `app-2.phpsnap`.
    pub fn number(&mut self, number: u32) {
        for (path, format) in self.outputs.iter_mut().filter(|(path, _)| number > 1 && !file::is_stream(path)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let stem = format.extensions().iter().find_map(|extension| name.strip_suffix(extension)).unwrap_or(&name);
            path.set_file_name(format!("{stem}-{number}{}", &name[stem.len()..]));
        }
    }
}

/// Gives the size of the snapshot's file, which may be up to `disk_left`. If that can't be written, the reports still are.
pub fn deliver(snapshot: &Snapshot, mut plan: Plan, disk_left: u64) -> Result<u64> {
    log::info!("{}", incident::headline(&snapshot.taken));
    let saved = plan.take_snapshot().map(|path| save(snapshot, &path, disk_left)).transpose();
    let written: Vec<_> = plan.paths().iter().map(|path| path.display().to_string()).collect();
    let reported = if written.is_empty() && !plan.uses_stdout() { Ok(()) } else { plan.explain(snapshot).map(drop) };
    if reported.is_ok() && !written.is_empty() {
        log::info!("Wrote {}", written.join(", "));
    }
    let mut outcomes = Outcomes::default();
    let size = outcomes.keep(saved).flatten().unwrap_or(0);
    outcomes.keep(reported);
    outcomes.finish().map(|()| size)
}

/// Gives the file's size. Unless it is written whole, what was at `path` stays.
pub fn save(snapshot: &Snapshot, path: &Path, disk_left: u64) -> Result<u64> {
    let written = file::begin(path, file::PRIVATE).and_then(|(file, commit)| {
        let mut out = Rationed { spare: spare_on_disk(&file), file, written: 0, disk_left };
        snapshot.write(&mut out)?;
        commit.finish().map(|()| out.written)
    });
    let size = written.with_context(|| file::cannot_write(path))?;
    let taken = &snapshot.taken;
    let pause = match taken.pause.as_nanos() as u64 {
        0 => "with no pause".to_owned(),
        pause => format!("in a pause of {}", Unit::Nanoseconds.human(pause)),
    };
    let [stored, copied] = [size, snapshot.regions.size()].map(|bytes| Unit::Bytes.human(bytes));
    log::info!(
        "Wrote {} ({stored}): {copied} copied {pause}. It holds all the process's data, secrets too",
        path.display()
    );
    taken.flaws.iter().for_each(|flaw| log::warn!("{}", flaw.warning()));
    Ok(size)
}

pub fn deliver_incident(taken: &SnapshotInfo, plan: &Plan) -> Result<()> {
    let mut outcomes = Outcomes::default();
    for (path, format) in plan.files_first() {
        let render = if format == Format::Json { incident::write_json } else { incident::write_text };
        let written = file::write(path, plan.mode(format, true), |out| render(taken, out));
        if outcomes.keep(written).is_some() && !file::is_stream(path) {
            log::info!("Wrote {}: {}", path.display(), incident::headline(taken));
        }
    }
    outcomes.finish()
}

/// What a file may take. The application may need the same disk, so the last 1% of it, up to 64 MiB, is left alone.
fn spare_on_disk(file: &File) -> u64 {
    let is_regular = file.metadata().is_ok_and(|metadata| metadata.is_file());
    let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| is_regular && disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| {
        let [free, all] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        free.saturating_sub((all / 100).min(64 << 20))
    })
}

struct Rationed {
    file: File,
    written: u64,
    disk_left: u64,
    spare: u64,
}

impl Write for Rationed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.written + bytes.len() as u64 > self.disk_left {
            return Err(io::Error::other("the snapshots would take more than --max-disk; raise it"));
        }
        if self.written + bytes.len() as u64 > self.spare {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "it would fill the disk; free some, or change -o"));
        }
        self.file.write(bytes).inspect(|&length| self.written += length as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
