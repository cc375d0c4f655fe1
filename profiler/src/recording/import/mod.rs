//! Reads any input, ours or another profiler's, gzipped or not. The content decides, never the name.

mod folded;
mod json_lines;
mod lines;
mod phpspy;
mod pprof;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, BufReader, Read};

use flate2::read::MultiGzDecoder;

use super::wire::{MAGIC, MAX_DEPTH};
use crate::profile::{Capture, Dictionary, Event, Frame, FrameKind, Process, Sink, Text, Thread, Time};

/// A format is recognised within this many bytes.
pub const HEAD: usize = 1 << 20;
/// Gzip packs up to a thousand to one, so a small file could otherwise keep a reader busy for hours.
const MAX_UNPACKED: u64 = 4 << 30;
/// What the text and pprof readers let a dictionary grow to, in frames plus distinct call paths.
const MAX_ENTRIES: usize = 20_000_000;
const GZIP: &[u8] = &[0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {0}: {1}")]
    Line(u64, String),
    #[error("{0}")]
    File(String),
    #[error(transparent)]
    Recording(#[from] super::reader::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

enum Kind {
    Recording,
    JsonLines,
    Phpspy,
    Folded,
    Pprof,
}

/// Feeds every event to `sink`. `name` stands for the subject where a file doesn't give one.
pub fn read(input: impl Read, name: &Text, names: &mut Dictionary, sink: &mut impl Sink) -> Result<(), Error> {
    let (kind, input) = recognise(input)?;
    let mut import = Import { subject: name, names, sink };
    match kind {
        Kind::Recording => Ok(super::read(input, import.names, import.sink)?),
        Kind::JsonLines => json_lines::read(input, &mut import),
        Kind::Phpspy => phpspy::read(input, &mut import),
        Kind::Folded => folded::read(input, &mut import),
        Kind::Pprof => pprof::read(input, &mut import),
    }
}

/// Fails if input that begins with these [`HEAD`] bytes can't be read, however it goes on.
pub fn check_head(head: &[u8]) -> Result<(), Error> {
    if head.starts_with(GZIP) { Ok(()) } else { kind_of(head).map(drop) }
}

fn recognise<'a>(input: impl Read + 'a) -> Result<(Kind, impl BufRead + 'a), Error> {
    let mut input: Box<dyn Read + 'a> = Box::new(input);
    let mut head = Vec::new();
    input.by_ref().take(HEAD as u64).read_to_end(&mut head)?;
    if head.starts_with(GZIP) {
        let packed = io::Cursor::new(std::mem::take(&mut head)).chain(input);
        input = Box::new(Unpacked(MultiGzDecoder::new(packed).take(MAX_UNPACKED)));
        input.by_ref().take(HEAD as u64).read_to_end(&mut head)?;
    }
    Ok((kind_of(&head)?, BufReader::with_capacity(64 << 10, io::Cursor::new(head).chain(input))))
}

fn kind_of(head: &[u8]) -> Result<Kind, Error> {
    let refuse = |cause: &str| Err(Error::File(cause.to_owned()));
    let text = head.strip_prefix(lines::BOM).unwrap_or(head);
    match head {
        [] => refuse("it is empty; check that the profiler wrote to it"),
        _ if head.starts_with(MAGIC) => Ok(Kind::Recording),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => refuse("it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`"),
        _ if pprof::recognises(head) => Ok(Kind::Pprof),
        _ if json_lines::recognises(text) => Ok(Kind::JsonLines),
        _ if phpspy::recognises(text) => Ok(Kind::Phpspy),
        _ if folded::recognises(text) => Ok(Kind::Folded),
        _ => {
            let first = lines::of(text).enumerate().find(|(_, line)| !line.is_empty() && !lines::is_message(line));
            let (index, line) = first.unwrap_or_default();
            let formats = "phpbpf reads its own recordings, phpspy and reli traces, folded stacks and pprof";
            Err(Error::Line(index as u64 + 1, format!("{} begins no known format; {formats}", lines::quote(line))))
        }
    }
}

struct Unpacked<R>(io::Take<R>);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            return Err(io::Error::other("it unpacks to over 4 GiB; if that is right, gunzip it first"));
        }
        self.0.read(buffer).map_err(|error| {
            io::Error::other(format!("its gzip data is cut or damaged ({error}); `zcat` prints what can be saved"))
        })
    }
}

/// What the readers of other profilers' files share.
struct Import<'a, S> {
    subject: &'a Text,
    names: &'a mut Dictionary,
    sink: &'a mut S,
}

impl<S: Sink> Import<'_, S> {
    fn emit(&mut self, event: Event) -> Result<(), Error> {
        if self.names.frames.len() + self.names.stacks.len() > MAX_ENTRIES {
            return Err(Error::File("it has over 20 million distinct call paths; report on a part of it".to_owned()));
        }
        Ok(self.sink.accept(self.names, event)?)
    }

    fn start(&mut self, start: Time) -> Result<(), Error> {
        let capture =
            self.names.captures.intern(Capture { start, subject: self.subject.clone(), ..Capture::default() });
        self.emit(Event::Start(capture))
    }

    /// Pid 0 is a process that the file doesn't name.
    fn thread(&mut self, pid: u32) -> Thread {
        Thread { process: self.names.processes.intern(Process { pid, ..Process::default() }), tid: pid }
    }
}

fn check_depth(depth: usize) -> Result<(), String> {
    if depth > MAX_DEPTH.into() { Err(format!("a stack is over {MAX_DEPTH} frames deep")) } else { Ok(()) }
}

/// A frame whose kind has to be told from its name, and from its file if it has one.
fn frame(name: &[u8], file: &[u8]) -> Frame {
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
