//! Reads any input, ours or another profiler's, gzipped or not. The content decides, never the name.

mod builder;
mod counts;
mod folded;
mod json_lines;
mod legacy_pprof;
mod lines;
mod phpspy;
mod pprof;
mod speedscope;
#[cfg(test)]
mod tests;
mod unreadable;

use std::io::{self, BufRead, BufReader, Read};

use flate2::read::MultiGzDecoder;

use self::builder::Import;
pub use self::builder::ImportError;
use super::wire::MAGIC;
use crate::model::{Dictionary, Sink, Text};
pub use counts::check_factors;

/// A format is recognised within this many bytes.
pub const HEAD: usize = 1 << 20;
/// Gzip packs up to a thousand to one, so a small file could otherwise keep a reader busy for hours.
const MAX_UNPACKED: u64 = 4 << 30;
const BEST_GZIP_RATIO: u64 = 1032;
const TOO_LARGE: &str = "it unpacks to over 4 GiB; if that is right, gunzip it first";
const GZIP: &[u8] = &[0x1f, 0x8b];

enum Kind {
    Recording,
    JsonLines,
    Phpspy,
    Folded,
    Pprof,
    LegacyPprof,
    Speedscope,
}

/// Feeds every event to `sink`. `name` stands for the subject where a file doesn't give one.
pub fn read(input: impl Read, name: &Text, names: &mut Dictionary, sink: &mut impl Sink) -> Result<(), ImportError> {
    let (kind, input) = recognise(input)?;
    let import = |names, sink| Import { subject: name.clone(), names, sink, name_bytes: 0 };
    match kind {
        Kind::Recording => Ok(super::read(input, names, sink)?),
        Kind::JsonLines => json_lines::read(input, &mut import(names, sink)),
        Kind::Phpspy => phpspy::read(input, &mut import(names, sink)),
        Kind::Folded => folded::read(input, &mut import(names, sink)),
        Kind::Pprof => pprof::read(input, &mut import(names, sink)),
        Kind::LegacyPprof => legacy_pprof::read(input, &mut import(names, sink)),
        Kind::Speedscope => speedscope::read(input, &mut import(names, sink)),
    }
}

/// Fails if input that begins with these [`HEAD`] bytes can't be read, however it goes on.
pub fn check_head(head: &[u8]) -> Result<(), ImportError> {
    if head.starts_with(GZIP) { Ok(()) } else { kind_of(head).map(drop) }
}

/// Fails if a file of `size` bytes unpacks to too many. That shows far sooner if nothing is parsed.
pub fn check_unpacked(mut input: impl Read, size: u64) -> Result<(), ImportError> {
    let mut magic = [0; GZIP.len()];
    if size.saturating_mul(BEST_GZIP_RATIO) < MAX_UNPACKED || input.read_exact(&mut magic).is_err() || magic != GZIP {
        return Ok(());
    }
    let mut unpacked = MultiGzDecoder::new(GZIP.chain(input)).take(MAX_UNPACKED);
    let mut head = Vec::new();
    let _ = unpacked.by_ref().take(HEAD as u64).read_to_end(&mut head);
    // Any other kind meets a lower limit first.
    if !matches!(kind_of(&head), Ok(Kind::JsonLines | Kind::Phpspy | Kind::Folded)) {
        return Ok(());
    }
    // Damage is reported when the file is read.
    let _ = io::copy(&mut unpacked, &mut io::BufWriter::with_capacity(1 << 20, io::sink()));
    if unpacked.limit() == 0 { Err(ImportError::File(TOO_LARGE.to_owned())) } else { Ok(()) }
}

fn recognise<'a>(input: impl Read + 'a) -> Result<(Kind, impl BufRead + 'a), ImportError> {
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

fn kind_of(head: &[u8]) -> Result<Kind, ImportError> {
    let refuse = |cause: &str| Err(ImportError::File(cause.to_owned()));
    let text = head.strip_prefix(lines::BOM).unwrap_or(head);
    match head {
        [] => refuse("it is empty; check that the profiler wrote to it"),
        _ if head.starts_with(MAGIC) => Ok(Kind::Recording),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => refuse("it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`"),
        _ if legacy_pprof::recognises(text) => Ok(Kind::LegacyPprof),
        _ if pprof::recognises(head) => Ok(Kind::Pprof),
        _ if json_lines::recognises(text) => Ok(Kind::JsonLines),
        _ if speedscope::recognises(text) => Ok(Kind::Speedscope),
        _ if let Some(objection) = unreadable::objection(text) => refuse(objection),
        _ if phpspy::recognises(text) => Ok(Kind::Phpspy),
        _ if folded::recognises(text) => Ok(Kind::Folded),
        _ => {
            let first = lines::of(text).enumerate().find(|(_, line)| !line.is_empty() && !lines::is_message(line));
            let (index, line) = first.unwrap_or_default();
            let formats =
                "phpbpf reads its own recordings, phpspy and reli traces, folded stacks, pprof and speedscope";
            Err(ImportError::Line(
                index as u64 + 1,
                format!("{} begins no known format; {formats}", lines::quote(line)),
            ))
        }
    }
}

struct Unpacked<R>(io::Take<R>);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            return Err(io::Error::other(TOO_LARGE));
        }
        self.0.read(buffer).map_err(|error| {
            io::Error::other(format!("its gzip data is cut or damaged ({error}); `zcat` prints what can be saved"))
        })
    }
}
