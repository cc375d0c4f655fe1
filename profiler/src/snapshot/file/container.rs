//! The .phpsnap file, which docs/snapshot.md describes.

use std::io::{self, BufReader, Read, Write};

use procfs::Current;

use super::header::Header;
use super::{Region, Regions, Snapshot};
use crate::model::Unit;

pub const MAGIC: &[u8; 8] = b"PHPSNAP\0";
const VERSION: u32 = 1;
/// A heap is mostly pointers and padding, which the fastest level shrinks nearly as well as any.
const LEVEL: i32 = 1;
const MAX_HEADER: u32 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a heap snapshot; `phpbpf heap` takes one")]
    Foreign,
    #[error("it is a snapshot of format {0}, and this phpbpf reads format {VERSION}; upgrade phpbpf")]
    Newer(u32),
    #[error("the snapshot is cut short; copy it again, or take another")]
    Cut,
    #[error("the snapshot is damaged ({0}); copy it again, or take another")]
    Damaged(String),
    #[error("the snapshot needs {} of memory, which this machine lacks; open it on another", Unit::Bytes.human(*.0))]
    TooLarge(u64),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Cut,
            _ if error.raw_os_error().is_some() => Self::Io(error),
            _ => Self::Damaged(error.to_string()),
        }
    }
}

impl Snapshot {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(MAGIC)?;
        out.write_all(&VERSION.to_le_bytes())?;
        let mut out = zstd::Encoder::new(out, LEVEL)?;
        out.include_checksum(true)?;
        let header = serde_json::to_vec(&Header::of(self))?;
        out.write_all(&(header.len() as u32).to_le_bytes())?;
        out.write_all(&header)?;
        let blocks = self.sites.iter().flat_map(|sites| &sites.blocks);
        let blocks: Vec<_> = blocks.map(|&(address, stack)| [address, stack.index() as u64]).collect();
        out.write_all(bytemuck::cast_slice(&blocks))?;
        self.regions.iter().try_for_each(|region| out.write_all(&region.bytes))?;
        out.finish()?.flush()
    }

    /// Reads from the file's first byte.
    pub fn read(mut input: impl Read) -> Result<Self, Unreadable> {
        if next(&mut input, MAGIC.len() as u64).ok().is_none_or(|magic| magic != MAGIC) {
            return Err(Unreadable::Foreign);
        }
        let version = next_u32(&mut input)?;
        if version != VERSION {
            return Err(Unreadable::Newer(version));
        }
        let mut input = zstd::Decoder::with_buffer(BufReader::with_capacity(256 << 10, input))?.single_frame();
        let length = next_u32(&mut input)?;
        if length > MAX_HEADER {
            return Err(Unreadable::Damaged("its header is too long".into()));
        }
        let header = serde_json::from_slice(&next(&mut input, length.into())?);
        let header: Header = header.map_err(|error| Unreadable::Damaged(format!("its header: {error}")))?;

        // A few kilobytes can expand to more than the machine has.
        let size = header.size().ok_or_else(|| Unreadable::Damaged("its regions overlap".into()))?;
        if procfs::Meminfo::current().is_ok_and(|memory| size > memory.mem_total + memory.swap_total) {
            return Err(Unreadable::TooLarge(size));
        }
        let blocks = next(&mut input, header.blocks_size())?;
        let regions = header.regions.iter().map(|&(start, size)| Ok(Region { start, bytes: next(&mut input, size)? }));
        let regions = Regions::new(regions.collect::<Result<_, Unreadable>>()?);
        // The checksum is compared at the frame's end.
        if input.read(&mut [0])? != 0 {
            return Err(Unreadable::Damaged("it holds more than its header says".into()));
        }
        header.into_snapshot(regions, &blocks).map_err(|what| Unreadable::Damaged(what.into()))
    }
}

/// Memory is touched only as the bytes arrive, so a false length costs none.
fn next(input: &mut impl Read, length: u64) -> Result<Vec<u8>, Unreadable> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).map_err(|_| Unreadable::TooLarge(length))?;
    input.take(length).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == length { Ok(bytes) } else { Err(Unreadable::Cut) }
}

fn next_u32(input: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes))
}
