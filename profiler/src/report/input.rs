//! What a report is drawn from. It can be read more than once.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::Context;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::model::{Capture, Dictionary, Event, Loss, Sink, Text, Time};
use crate::recording::import;
use crate::snapshot::file::{MAGIC, Snapshot};
use crate::usage::UsageError;

type Replay = dyn Fn(&mut Dictionary, &mut dyn Sink) -> anyhow::Result<()>;

enum Content {
    File(File),
    Events(Box<Replay>),
}

pub struct Input {
    content: Content,
    pub name: Text,
    /// It is expected to stop short, so that is no cause for a warning.
    pub(super) may_be_growing: bool,
    /// It is one of a directory's files, so damage in it is a loss and no error.
    pub(super) is_one_of_many: bool,
    damage: Cell<Option<Damage>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Damage {
    Part,
    Whole,
}

impl Input {
    /// `-` is stdin. What can't be rewound is copied to a temporary file.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let (file, name) = if path.as_os_str() == "-" {
            if io::stdin().is_terminal() {
                return Err(UsageError("stdin is a terminal; name a file, or pipe one in".to_owned()).into());
            }
            (io::stdin().as_fd().try_clone_to_owned().map(File::from), Text::new("stdin"))
        } else {
            (File::open(path), Text::new(path.as_os_str().as_encoded_bytes()))
        };
        let file = file.map_err(anyhow::Error::from).and_then(rewindable).and_then(within_limit);
        Ok(Self::from_file(file.with_context(|| format!("cannot read {name}"))?, &*name))
    }

    pub fn refuse_stdin_twice(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<(), UsageError> {
        match paths.into_iter().filter(|path| path.as_ref().as_os_str() == "-").count() {
            0 | 1 => Ok(()),
            _ => Err(UsageError("stdin can be only one of the inputs; save the other to a file".to_owned())),
        }
    }

    /// `file` is a regular file, and is read from its start.
    pub fn from_file(file: File, name: impl AsRef<str>) -> Self {
        Self::new(Content::File(file), name.as_ref())
    }

    /// `replay` feeds its sink the same events each time.
    pub fn from_events(
        name: &str,
        replay: impl Fn(&mut Dictionary, &mut dyn Sink) -> anyhow::Result<()> + 'static,
    ) -> Self {
        Self::new(Content::Events(Box::new(replay)), name)
    }

    fn new(content: Content, name: &str) -> Self {
        Self { content, name: Text::new(name), may_be_growing: false, is_one_of_many: false, damage: Cell::new(None) }
    }

    fn file(&self) -> Option<&File> {
        if let Content::File(file) = &self.content { Some(file) } else { None }
    }

    /// Stands for a directory's file that can't be opened, so that reports count it.
    pub(super) fn left_out(path: &Path, cause: &anyhow::Error) -> io::Result<Self> {
        let name = Text::new(path.as_os_str().as_encoded_bytes());
        log::warn!("{name} is left out: {}", cause.root_cause());
        let empty = memfd_create("empty", MemfdFlags::CLOEXEC)?;
        let damage = Cell::new(Some(Damage::Whole));
        Ok(Self { content: Content::File(empty.into()), name, may_be_growing: false, is_one_of_many: true, damage })
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        fs::metadata(path)
            .map(identity)
            .is_ok_and(|other| self.file().and_then(|file| file.metadata().ok()).map(identity) == Some(other))
    }

    /// Whether a replay has found nothing but damage.
    pub(super) fn is_unreadable(&self) -> bool {
        self.damage.get() == Some(Damage::Whole)
    }

    pub(super) fn is_snapshot(&self) -> bool {
        let mut head = [0; MAGIC.len()];
        self.file().is_some_and(|file| file.read_exact_at(&mut head, 0).is_ok()) && &head == MAGIC
    }

    pub(super) fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let mut file = self.file().context("only a file can be a snapshot")?;
        let read = file.rewind().map_err(anyhow::Error::from).and_then(|()| Ok(Snapshot::read(file)?));
        read.with_context(|| format!("cannot read {}", self.name))
    }

    pub fn replay(
        &self,
        names: &mut Dictionary,
        mut visit: impl FnMut(&Dictionary, Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // Kept apart, so that a failure to write is not blamed on the input.
        let mut failure = None;
        let mut progress = Progress::default();
        let mut sink = |names: &Dictionary, event| {
            progress.add_event(names, event);
            visit(names, event).map_err(|error| {
                failure = Some(error);
                io::Error::other("stopped")
            })
        };
        let read = match &self.content {
            Content::File(file) => read_file(file, &self.name, names, &mut sink),
            Content::Events(replay) => replay(names, &mut sink),
        };
        match (failure, read) {
            (Some(failure), _) => Err(failure),
            (None, Err(error)) if self.is_one_of_many => {
                self.warn_of_damage(&error, &progress);
                progress.ending(names).into_iter().try_for_each(|event| visit(names, event))
            }
            (None, read) => read.with_context(|| format!("cannot read {}", self.name)),
        }
    }

    /// Once, however often it is replayed.
    fn warn_of_damage(&self, error: &anyhow::Error, progress: &Progress) {
        let (damage, outcome) = match progress.has_begun {
            true => (Damage::Part, "is used only in part"),
            false => (Damage::Whole, "is left out"),
        };
        if self.damage.replace(Some(damage)).is_none() {
            log::warn!("{} {outcome}: {error}", self.name);
        }
    }
}

/// How far a replay has come.
#[derive(Default)]
struct Progress {
    has_begun: bool,
    /// The time of the latest event, while a capture is open.
    time: Option<Time>,
}

impl Progress {
    fn add_event(&mut self, names: &Dictionary, event: Event) {
        self.has_begun = true;
        self.time = match event {
            Event::Start(capture) => Some(names.captures[capture].start),
            Event::Sample(sample) => Some(sample.time),
            Event::Alloc(event) => Some(event.time),
            Event::Access(event) => Some(event.time),
            Event::End { .. } => None,
            _ => self.time,
        };
    }

    /// The events that count the damage, and leave the stream whole.
    fn ending(&self, names: &mut Dictionary) -> Vec<Event> {
        let mut events = Vec::new();
        if self.time.is_none() {
            events.push(Event::Start(names.captures.intern(Capture::default())));
        }
        events.push(Event::Lost(Loss::DamagedFile, 1));
        events.push(Event::End { time: self.time.unwrap_or_default(), cut: false });
        events
    }
}

fn read_file(mut file: &File, name: &Text, names: &mut Dictionary, sink: &mut impl Sink) -> anyhow::Result<()> {
    file.rewind()?;
    Ok(import::read(file, name, names, sink)?)
}

fn rewindable(mut file: File) -> anyhow::Result<File> {
    if file.metadata()?.is_file() && file.stream_position()? == 0 {
        return Ok(file);
    }
    // An endless stream of something else is refused before it fills the disk.
    let mut head = Vec::new();
    Read::by_ref(&mut file).take(import::HEAD as u64).read_to_end(&mut head)?;
    if !head.starts_with(MAGIC) {
        import::check_head(&head)?;
    }
    let mut copy = tempfile::tempfile().context("cannot make a temporary copy; set TMPDIR")?;
    io::copy(&mut head.chain(file), &mut copy)?;
    Ok(copy)
}

fn within_limit(mut file: File) -> anyhow::Result<File> {
    file.rewind()?;
    import::check_unpacked(&file, file.metadata()?.len())?;
    Ok(file)
}
