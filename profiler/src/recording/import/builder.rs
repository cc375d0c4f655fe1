//! What the readers of other profilers' files share: the events that they make, their limits and their errors.

use std::io;
use std::io::Read;

use crate::model::{
    Capture, Dictionary, Event, Frame, FrameId, FrameKind, Metric, Process, Request, Sample, Sink, Site, StackId, Text,
    Thread, Time, Unit, Weight,
};
use crate::recording::wire::MAX_DEPTH;

/// Of a format that has to be held in memory, where its tables take more room than on disk.
pub const MAX_WHOLE: u64 = 128 << 20;

/// What other profilers' files may add to a dictionary. These bound the memory that a refusal takes.
pub const MAX_PATHS: usize = 20_000_000;

pub const MAX_FUNCTIONS: usize = 1_000_000;

pub const MAX_NAME_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("line {0}: {1}")]
    Line(u64, String),
    #[error("{0}")]
    File(String),
    #[error(transparent)]
    Recording(#[from] crate::recording::reader::ReadError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What the readers of other profilers' files share.
pub struct Import<'a> {
    pub subject: Text,
    pub names: &'a mut Dictionary,
    pub sink: &'a mut dyn Sink,
    pub name_bytes: usize,
}

impl Import<'_> {
    pub fn emit(&mut self, event: Event) -> Result<(), ImportError> {
        Ok(self.sink.accept(self.names, event)?)
    }

    /// One with no time and no request.
    pub fn sample(
        &mut self,
        thread: Thread,
        stack: StackId,
        metric: Metric,
        weight: Weight,
    ) -> Result<(), ImportError> {
        let Weight { value, count } = weight;
        self.emit(Event::Sample(Sample {
            time: Time(0),
            thread,
            request: Request::default(),
            stack,
            metric,
            value,
            count,
        }))
    }

    pub fn frame(&mut self, frame: Frame) -> Result<FrameId, ImportError> {
        let bytes = frame.name.len() + frame.file.len();
        let known = self.names.frames.len();
        let id = self.names.frames.intern(frame);
        if id.index() == known {
            self.name_bytes += bytes;
            if known >= MAX_FUNCTIONS {
                return Err(too_many("a million distinct functions"));
            }
            if self.name_bytes > MAX_NAME_BYTES {
                return Err(too_many("64 MiB of names"));
            }
        }
        Ok(id)
    }

    /// The stack on which `caller` has called `site`.
    pub fn call(&mut self, caller: StackId, site: Site) -> Result<StackId, ImportError> {
        let stack = self.names.stacks.push(caller, site);
        if stack.index() > MAX_PATHS { Err(too_many("20 million distinct call paths")) } else { Ok(stack) }
    }

    pub fn start(&mut self, start: Time) -> Result<(), ImportError> {
        let capture =
            self.names.captures.intern(Capture { start, subject: self.subject.clone(), ..Capture::default() });
        self.emit(Event::Start(capture))
    }

    /// Pid 0 is a process that the file doesn't name.
    pub fn thread(&mut self, pid: u32) -> Thread {
        Thread::new(self.names.processes.intern(Process { pid, ..Process::default() }), pid)
    }
}

pub fn too_many(what: &str) -> ImportError {
    ImportError::File(format!("it has over {what}; report on a part of it"))
}

/// `format` is what the file is, in words.
pub fn read_whole(input: impl Read, format: &str) -> Result<Vec<u8>, ImportError> {
    let mut file = Vec::new();
    if input.take(MAX_WHOLE + 1).read_to_end(&mut file)? as u64 > MAX_WHOLE {
        return Err(ImportError::File(format!("it is {format} with over 128 MiB of data; profile for a shorter time")));
    }
    Ok(file)
}

/// The factor that turns another profiler's unit into ours, if they measure the same thing.
pub fn scale(ours: Unit, theirs: &str) -> Option<u64> {
    match (ours, theirs) {
        (Unit::Nanoseconds, "nanoseconds") | (Unit::Bytes, "bytes") | (Unit::Count, "count") => Some(1),
        (Unit::Nanoseconds, "microseconds") => Some(1000),
        (Unit::Nanoseconds, "milliseconds") => Some(1_000_000),
        (Unit::Nanoseconds, "seconds") => Some(1_000_000_000),
        _ => None,
    }
}

pub fn check_depth(depth: usize) -> Result<(), String> {
    if depth > MAX_DEPTH.into() { Err(format!("a stack is over {MAX_DEPTH} frames deep")) } else { Ok(()) }
}

/// A frame whose kind has to be told from its name, and from its file if it has one.
pub fn frame(name: &[u8], file: &[u8]) -> Frame {
    let (kind, name, file): (_, _, &[u8]) = match (name, file) {
        _ if name.starts_with(b"<VM>::") => (FrameKind::Opcode, name, b""),
        (_, b"<internal>") => (FrameKind::Internal, name, b""),
        ([b'[', .., b']'], b"") => (FrameKind::Label, name, file),
        (b"<main>", [_, ..]) => (FrameKind::Script, file, file),
        ([b'/', ..], b"") if name.ends_with(b".php") => (FrameKind::Script, name, name),
        _ if name == file => (FrameKind::Script, name, file),
        _ => (FrameKind::Function, name, file),
    };
    Frame { kind, name: Text::new(name), file: Text::new(file), line: 0 }
}
