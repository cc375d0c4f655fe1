//! All of a snapshot but its memory, as the file has it in JSON.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::layouts::NamedOffsets;
use super::{AllocationSites, Cause, Flaw, Layouts, Regions, Roots, Snapshot, SnapshotInfo, StackEntry};
use crate::model::{Frame, FrameKind, Process, Site, StackId, Text, Time};

/// An address and the number of a stack.
const BLOCK_SIZE: usize = 16;
/// A frame's kind is stored as its position here.
const KINDS: [FrameKind; 4] = [FrameKind::Label, FrameKind::Function, FrameKind::Script, FrameKind::Internal];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pid: u32,
    tid: u32,
    name: String,
    php_version: String,
    threaded: bool,
    pool: String,
    container: String,
    #[serde(default)]
    container_name: String,
    pod: String,
    host: String,
    time_us: u64,
    cause: Cause,
    url: String,
    stack: Vec<(StoredFrame, u32)>,
    pause_us: u64,
    flaws: Vec<Flaw>,
    layouts: NamedOffsets,
    roots: Roots,
    sites: Option<StoredSites>,
    /// Each one's address and size.
    pub regions: Vec<(u64, u64)>,
}

/// Its kind, name, file and line.
#[derive(Serialize, Deserialize)]
struct StoredFrame(usize, String, String, u32);

#[derive(Serialize, Deserialize)]
struct StoredSites {
    frames: Vec<StoredFrame>,
    /// Each one's caller, frame and line. They are numbered from 1, since 0 is the empty stack.
    stacks: Vec<(usize, usize, u32)>,
    blocks: u32,
}

impl Header {
    pub fn of(Snapshot { taken, layouts, roots, regions, sites }: &Snapshot) -> Self {
        let process = &taken.process;
        Self {
            pid: process.pid,
            tid: taken.tid,
            name: process.name.to_string(),
            php_version: process.php_version.to_string(),
            threaded: taken.threaded,
            pool: process.pool.to_string(),
            container: process.container.to_string(),
            container_name: process.container_name.to_string(),
            pod: process.pod.to_string(),
            host: taken.host.to_string(),
            time_us: taken.time.0,
            cause: taken.cause,
            url: taken.url.to_string(),
            stack: taken.stack.iter().map(|call| (StoredFrame::of(&call.frame), call.line)).collect(),
            pause_us: taken.pause.as_micros() as u64,
            flaws: taken.flaws.clone(),
            layouts: layouts.named(),
            roots: roots.clone(),
            sites: sites.as_ref().map(StoredSites::of),
            regions: regions.iter().map(|region| (region.start, region.bytes.len() as u64)).collect(),
        }
    }

    pub fn blocks_size(&self) -> u64 {
        self.sites.as_ref().map_or(0, |sites| u64::from(sites.blocks) * BLOCK_SIZE as u64)
    }

    /// Of what follows the header. `None` unless the regions are in order and apart.
    pub fn size(&self) -> Option<u64> {
        self.regions.iter().try_fold(0, |end, &(start, size)| start.checked_add(size).filter(|_| start >= end))?;
        self.regions.iter().map(|&(_, size)| size).sum::<u64>().checked_add(self.blocks_size())
    }

    /// The error says what is wrong with it.
    pub fn into_snapshot(self, regions: Regions, blocks: &[u8]) -> Result<Snapshot, &'static str> {
        if [self.roots.executor, self.roots.heap].iter().any(|&root| regions.bytes(root, 8).is_none()) {
            return Err("it lacks PHP's globals or its heap");
        }
        let [name, php_version, pool, container, pod, host, url] =
            [self.name, self.php_version, self.pool, self.container, self.pod, self.host, self.url].map(Text::new);
        let container_name = Text::new(self.container_name);
        let taken = SnapshotInfo {
            process: Process { pid: self.pid, name, php_version, pool, container, container_name, pod },
            tid: self.tid,
            threaded: self.threaded,
            host,
            time: Time(self.time_us),
            cause: self.cause,
            url,
            stack: self.stack.into_iter().map(|(frame, line)| StackEntry { frame: frame.into(), line }).collect(),
            pause: Duration::from_micros(self.pause_us),
            flaws: self.flaws,
        };
        let layouts = Layouts::from_named(&self.layouts).ok_or("its offsets are missing")?;
        let sites = self.sites.map(|sites| sites.with_blocks(blocks).ok_or("its allocation sites don't add up"));
        Ok(Snapshot { taken, layouts, roots: self.roots, regions, sites: sites.transpose()? })
    }
}

impl StoredFrame {
    fn of(frame: &Frame) -> Self {
        let kind = KINDS.iter().position(|&kind| kind == frame.kind).unwrap_or(0);
        Self(kind, frame.name.to_string(), frame.file.to_string(), frame.line)
    }
}

impl From<StoredFrame> for Frame {
    fn from(StoredFrame(kind, name, file, line): StoredFrame) -> Self {
        let kind = KINDS.get(kind).copied().unwrap_or(FrameKind::Label);
        Self { kind, name: Text::new(name), file: Text::new(file), line }
    }
}

impl StoredSites {
    fn of(AllocationSites { dictionary, blocks }: &AllocationSites) -> Self {
        let stacks = dictionary.stacks.iter().map(|(_, caller, site)| (caller.index(), site.frame.index(), site.line));
        Self {
            frames: dictionary.frames.iter().map(|(_, frame)| StoredFrame::of(frame)).collect(),
            stacks: stacks.collect(),
            blocks: blocks.len() as u32,
        }
    }

    fn with_blocks(self, blocks: &[u8]) -> Option<AllocationSites> {
        let mut sites = AllocationSites::default();
        let frames: Vec<_> =
            self.frames.into_iter().map(|frame| sites.dictionary.frames.intern(frame.into())).collect();
        let mut stacks = vec![StackId::EMPTY];
        for (caller, frame, line) in self.stacks {
            stacks.push(sites.dictionary.stacks.push(*stacks.get(caller)?, Site { frame: *frames.get(frame)?, line }));
        }
        let blocks = blocks.chunks_exact(BLOCK_SIZE).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
        sites.blocks =
            blocks.map(|[address, stack]| Some((address, *stacks.get(stack as usize)?))).collect::<Option<_>>()?;
        sites.blocks.is_sorted().then_some(sites)
    }
}
