//! Appends events to a recording, defining each name and stack just before its first use.

use std::io::{self, Write};

use foldhash::HashMap;
use zstd::bulk::Compressor;

use super::alloc::AllocRun;
use super::wire::{FRAME_KINDS, FileTag, MAGIC, MAX_RATIO, Put, VERSION};
use crate::model::{
    AccessEvent, AllocChange, AllocEvent, CpuShortage, Dictionary, Event, FieldId, FrameId, Observation, Outcome,
    ProcessId, Request, RouteNameId, Sample, Saturation, ShortageCause, Sink, StackId, Thread, Time, UrlId,
};

/// A chunk is written when it reaches this size, or at [`Writer::flush`].
const CHUNK_TARGET: usize = 256 << 10;

pub struct Writer<W> {
    out: W,
    compressor: Compressor<'static>,
    chunk: Vec<u8>,
    body: Vec<u8>,
    frames: Numbering,
    stacks: Numbering,
    processes: Numbering,
    urls: Numbering,
    route_names: Numbering,
    fields: Numbering,
    /// Each thread's slot, and the request last written to it.
    contexts: HashMap<Thread, (u32, Request)>,
    time: Time,
    /// The `Heap` record that is being filled in `body`, and whose events it holds.
    run: Option<(Thread, Request, AllocRun)>,
}

/// The file's number, from 1, for each dictionary entry written so far.
#[derive(Default)]
struct Numbering {
    by_index: Vec<u32>,
    last: u32,
}

impl Numbering {
    fn get(&self, index: usize) -> Option<u32> {
        self.by_index.get(index).copied().filter(|&n| n != 0)
    }

    fn assign(&mut self, index: usize) -> u32 {
        if self.by_index.len() <= index {
            self.by_index.resize(index + 1, 0);
        }
        self.last += 1;
        self.by_index[index] = self.last;
        self.last
    }
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut compressor = Compressor::new(1)?;
        compressor.include_checksum(true)?;
        Ok(Self {
            out,
            compressor,
            chunk: Vec::new(),
            body: Vec::new(),
            frames: Numbering::default(),
            stacks: Numbering::default(),
            processes: Numbering::default(),
            urls: Numbering::default(),
            route_names: Numbering::default(),
            fields: Numbering::default(),
            contexts: HashMap::default(),
            time: Time::default(),
            run: None,
        })
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// Writes what has been accepted as a chunk that can be read whatever happens next.
    pub fn flush(&mut self) -> io::Result<()> {
        self.end_run();
        if !self.chunk.is_empty() {
            let mut packed = self.compressor.compress(&self.chunk)?;
            pad(&mut packed, self.chunk.len().div_ceil(MAX_RATIO as usize));
            self.chunk.clear();
            let length = (packed.len() as u32).to_le_bytes();
            self.out.write_all(&[&length[..], &packed].concat())?;
        }
        self.out.flush()
    }

    /// To be called when the dictionary is replaced, so that its ids may be reused.
    pub fn forget(&mut self) -> io::Result<()> {
        self.stacks = Numbering::default();
        // The file goes on numbering these, and those that are still in use are defined again.
        self.frames.by_index.clear();
        self.processes.by_index.clear();
        self.urls.by_index.clear();
        self.route_names.by_index.clear();
        self.contexts.clear();
        self.record(FileTag::Forget, |_| {})
    }

    fn record(&mut self, tag: FileTag, fill: impl FnOnce(&mut Put<'_>)) -> io::Result<()> {
        self.end_run();
        self.body.clear();
        fill(&mut Put(&mut self.body));
        Put(&mut self.chunk).number(tag as u8).bytes(&self.body);
        if self.chunk.len() >= CHUNK_TARGET {
            self.flush()?;
        }
        Ok(())
    }

    fn end_run(&mut self) {
        if self.run.take().is_some() {
            Put(&mut self.chunk).number(FileTag::Heap as u8).bytes(&self.body);
        }
    }

    fn sample(&mut self, tag: FileTag, names: &Dictionary, sample: Sample) -> io::Result<()> {
        let stack = self.stack(names, sample.stack)?;
        let context = self.context(names, sample.thread, sample.request)?;
        let before = self.time;
        // An earlier release skips any other tag, and must still have the right time.
        if matches!(tag, FileTag::Sample) {
            self.time = sample.time;
        }
        self.record(tag, |put| {
            put.number(sample.metric as u8).number(sample.value);
            put.number(context).delta(sample.time.0, before.0);
            put.number(stack);
            if sample.count != 1 {
                put.number(sample.count);
            }
        })
    }

    fn shortage(&mut self, names: &Dictionary, CpuShortage { start, end, cause }: CpuShortage) -> io::Result<()> {
        let rest: Vec<u64> = match cause {
            ShortageCause::Host { cpus } => vec![0, cpus.into()],
            ShortageCause::Quota { process, quota, micros } => {
                vec![1, (self.process(names, process)? - 1).into(), quota.into(), micros]
            }
        };
        let now = self.time;
        self.record(FileTag::ShortOfCpu, |put| {
            rest.into_iter().fold(put.delta(start.0, now.0).delta(end.0, start.0), Put::number);
        })
    }

    fn heap(&mut self, names: &Dictionary, event: AllocEvent) -> io::Result<()> {
        let AllocEvent { time, thread, request, change } = event;
        let stack = match change {
            AllocChange::Alloc { stack, .. } | AllocChange::Mark(stack) => self.stack(names, stack)?,
            _ => 0,
        };
        if self.run.as_ref().is_none_or(|run| (run.0, run.1) != (thread, request)) {
            self.end_run();
            let context = self.context(names, thread, request)?;
            self.body.clear();
            Put(&mut self.body).number(context);
        }
        let (.., run) = self.run.get_or_insert_with(|| (thread, request, AllocRun::default()));
        run.put(&mut Put(&mut self.body), &mut self.time, time, change, stack);
        if self.chunk.len() + self.body.len() >= CHUNK_TARGET { self.flush() } else { Ok(()) }
    }

    fn access(&mut self, names: &Dictionary, event: AccessEvent) -> io::Result<()> {
        let field = self.field(names, event.field)?;
        let context = self.context(names, event.thread, event.request)?;
        let (tag, rest) = match event.seen {
            Observation::Turn { uses, freed } => (FileTag::Turn, vec![uses, freed.into()]),
            Observation::Hits { stack, reads, writes } => {
                (FileTag::Hits, vec![self.stack(names, stack)?, reads, writes])
            }
        };
        let before = std::mem::replace(&mut self.time, event.time);
        self.record(tag, |put| {
            rest.into_iter().fold(put.number(context).delta(event.time.0, before.0).number(field - 1), Put::number);
        })
    }

    fn field(&mut self, names: &Dictionary, id: FieldId) -> io::Result<u32> {
        if let Some(number) = self.fields.get(id.index()) {
            return Ok(number);
        }
        let field = &names.fields[id];
        self.record(FileTag::Field, |put| {
            put.text(&field.class).text(&field.name).number(field.offset).number(field.size);
        })?;
        Ok(self.fields.assign(id.index()))
    }

    fn frame(&mut self, names: &Dictionary, id: FrameId) -> io::Result<u32> {
        if let Some(number) = self.frames.get(id.index()) {
            return Ok(number);
        }
        let frame = &names.frames[id];
        let kind = FRAME_KINDS.iter().position(|&kind| kind == frame.kind);
        self.record(FileTag::Frame, |put| {
            put.number(kind.unwrap_or(0) as u64).text(&frame.name);
            put.text(&frame.file).number(frame.line);
        })?;
        Ok(self.frames.assign(id.index()))
    }

    fn stack(&mut self, names: &Dictionary, mut id: StackId) -> io::Result<u32> {
        let mut unwritten = Vec::new();
        let mut number = loop {
            if let Some(number) = self.stacks.get(id.index()) {
                break number;
            }
            let Some((caller, site)) = names.stacks.pop(id) else {
                break 0;
            };
            unwritten.push((id, site));
            id = caller;
        };
        for (id, site) in unwritten.into_iter().rev() {
            let frame = self.frame(names, site.frame)?;
            // Most callers are the stack defined just before, which makes this zero.
            let back = self.stacks.last - number;
            self.record(FileTag::Stack, |put| {
                put.number(back).number(frame - 1).number(site.line);
            })?;
            number = self.stacks.assign(id.index());
        }
        Ok(number)
    }

    fn process(&mut self, names: &Dictionary, id: ProcessId) -> io::Result<u32> {
        if let Some(number) = self.processes.get(id.index()) {
            return Ok(number);
        }
        let process = &names.processes[id];
        self.record(FileTag::Process, |put| {
            put.number(process.pid).text(&process.name);
            put.text(&process.php_version).text(&process.pool);
            put.text(&process.container).text(&process.pod).text(&process.container_name);
        })?;
        Ok(self.processes.assign(id.index()))
    }

    fn url(&mut self, names: &Dictionary, id: Option<UrlId>) -> io::Result<u32> {
        let Some(id) = id else { return Ok(0) };
        if let Some(number) = self.urls.get(id.index()) {
            return Ok(number);
        }
        self.record(FileTag::Url, |put| {
            put.text(&names.urls[id]);
        })?;
        Ok(self.urls.assign(id.index()))
    }

    fn route_name(&mut self, names: &Dictionary, id: RouteNameId) -> io::Result<u32> {
        if let Some(number) = self.route_names.get(id.index()) {
            return Ok(number);
        }
        let name = &names.route_names[id];
        self.record(FileTag::RouteName, |put| {
            put.text(&name.host).text(&name.route).text(&name.family).number(name.follows_path);
        })?;
        Ok(self.route_names.assign(id.index()))
    }

    /// The slot that stands for this thread and request.
    fn context(&mut self, names: &Dictionary, thread: Thread, request: Request) -> io::Result<u32> {
        let slot = match self.contexts.get(&thread) {
            Some(&(slot, known)) if known == request => return Ok(slot),
            Some(&(slot, _)) => slot,
            None => self.contexts.len() as u32,
        };
        let process = self.process(names, thread.process)?;
        let url = self.url(names, request.url)?;
        let now = self.time;
        self.record(FileTag::Context, |put| {
            put.number(slot).number(process - 1).number(thread.tid);
            put.number(url).delta(request.start.0, now.0);
            if thread.lane != 0 {
                put.number(thread.lane);
            }
        })?;
        self.contexts.insert(thread, (slot, request));
        Ok(slot)
    }
}

/// A tight loop of allocations packs better than readers allow, so a frame that zstd skips makes up the length.
fn pad(packed: &mut Vec<u8>, length: usize) {
    const SKIPPABLE: u32 = 0x184d_2a50;
    if let Some(missing) = length.checked_sub(packed.len()) {
        packed.extend([SKIPPABLE, missing as u32].map(u32::to_le_bytes).as_flattened());
        packed.resize(packed.len() + missing, 0);
    }
}

impl<W: Write> Sink for Writer<W> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        match event {
            Event::Start(capture) => {
                let capture = &names.captures[capture];
                self.time = capture.start;
                self.record(FileTag::Start, |put| {
                    put.number(capture.start.0).text(&capture.host);
                    put.text(&capture.subject).number(capture.rate).number(capture.marks_waits);
                    put.number(capture.has_calls);
                    capture.routes.iter().fold(put.number(capture.routes.len() as u64), Put::text);
                    put.number(capture.has_command);
                })
            }
            Event::Sample(sample) => self.sample(FileTag::Sample, names, sample),
            Event::Repeated(sample) => self.sample(FileTag::Repeated, names, sample),
            Event::Alloc(event) => self.heap(names, event),
            Event::Access(event) => self.access(names, event),
            Event::Completed(completed) => {
                let context = self.context(names, completed.thread, completed.request)?;
                let Outcome { status, failure } = completed.outcome;
                if completed.outcome != Outcome::default() || completed.limit != 0 || completed.is_thinned {
                    self.record(FileTag::Outcome, |put| {
                        put.number(status.unwrap_or(0)).number(failure.map_or(0, |failure| failure as u8));
                        put.number(completed.limit);
                        if completed.is_thinned {
                            put.number(true);
                        }
                    })?;
                }
                self.record(FileTag::Served, |put| {
                    put.number(context).delta(completed.end.0, completed.request.start.0);
                    put.text(&completed.method.text()).number(completed.peak).number(completed.is_exact);
                    if let Some(responded) = completed.responded {
                        put.delta(responded.0, completed.request.start.0);
                    }
                })
            }
            Event::Responded(responded) => {
                let context = self.context(names, responded.thread, responded.request)?;
                self.record(FileTag::Responded, |put| {
                    put.number(context).delta(responded.time.0, responded.request.start.0);
                })
            }
            Event::Routed(routed) => {
                let name = self.route_name(names, routed.name)?;
                let context = self.context(names, routed.thread, routed.request)?;
                self.record(FileTag::Routed, |put| {
                    put.number(context).number(name - 1);
                })
            }
            Event::Traced(_) => Ok(()),
            Event::Saturated(Saturation { process, start, end, workers }) => {
                let process = self.process(names, process)?;
                let now = self.time;
                self.record(FileTag::Saturated, |put| {
                    put.number(process - 1).delta(start.0, now.0).delta(end.0, start.0).number(workers);
                })
            }
            Event::Counted(run) => {
                let context = self.context(names, run.thread, run.request)?;
                self.record(FileTag::Counted, |put| {
                    put.number(context).text(&run.method.text());
                })
            }
            Event::ScriptEnded(script) => {
                let context = self.context(names, script.thread, script.request)?;
                self.record(FileTag::ScriptEnded, |put| {
                    put.number(context).delta(script.end.0, script.request.start.0).number(script.peak);
                })
            }
            Event::InLoop(site) => {
                let frame = self.frame(names, site.frame)?;
                self.record(FileTag::InLoop, |put| {
                    put.number(frame - 1).number(site.line);
                })
            }
            Event::Configured(process, settings) => {
                let process = self.process(names, process)?;
                self.record(FileTag::Configured, |put| {
                    put.number(process - 1).number(settings.opcache as u8).number(settings.has_xdebug);
                })
            }
            Event::ShortOfCpu(shortage) => self.shortage(names, shortage),
            Event::Lost(loss, n) => self.record(FileTag::Lost, |put| {
                put.number(loss as u8).number(n);
            }),
            Event::End { time, cut } => {
                self.record(FileTag::End, |put| {
                    put.number(time.0).number(cut);
                })?;
                self.flush()
            }
        }
    }
}
