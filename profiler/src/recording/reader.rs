//! Replays a recording. The file is untrusted, and may have been cut at any byte.

use std::io::{self, Read};

use foldhash::HashMap;
use zstd::bulk::Decompressor;

use super::alloc::AllocRun;
use super::wire::{FRAME_KINDS, FileTag, Get, MAGIC, MAX_CHUNK, MAX_DEPTH, MAX_RATIO, VERSION};
use crate::model::{
    AccessEvent, AllocEvent, Capture, CompletedRequest, CountedRun, CpuShortage, Dictionary, Event, Failure, Field,
    FieldId, Frame, FrameId, FrameKind, Loss, Method, Metric, Observation, OpcacheState, Outcome, Process, ProcessId,
    Request, Responded, RouteName, RouteNameId, Routed, Sample, Saturation, ScriptEnd, Settings, ShortageCause, Sink,
    Site, StackId, Thread, Time, UrlId,
};

/// Past this allowance, a file must keep to [`MAX_RATIO`].
const FREELY_UNPACKED: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a phpbpf recording")]
    NotARecording,
    #[error("it has format version {0}, and this phpbpf reads up to {VERSION}; upgrade phpbpf")]
    TooNew(u16),
    #[error("it is damaged at byte {offset}: {what}; `head -c {offset}` keeps the part that can be read")]
    Damaged { offset: u64, what: &'static str },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Feeds every event to `sink`, adding what they refer to to `names`, which may be shared by several files.
///
/// A file that stops short ends with a `cut` [`Event::End`]. Damage before its end is an error.
pub fn read(mut input: impl Read, names: &mut Dictionary, sink: &mut impl Sink) -> Result<(), ReadError> {
    let mut packed = Vec::new();
    let mut offset = (MAGIC.len() + 2) as u64;
    read_up_to(&mut input, offset, &mut packed)?;
    match packed.strip_prefix(MAGIC) {
        Some(&[low, high]) if u16::from_le_bytes([low, high]) > VERSION => {
            return Err(ReadError::TooNew(u16::from_le_bytes([low, high])));
        }
        Some(_) => {}
        None => return Err(ReadError::NotARecording),
    }

    let mut decoder = Decoder::new();
    let mut decompressor = Decompressor::new()?;
    let mut chunk = Vec::with_capacity(MAX_CHUNK);
    let mut unpacked = 0;
    loop {
        let damaged = |what| ReadError::Damaged { offset, what };
        read_up_to(&mut input, 4, &mut packed)?;
        let length = match packed[..].try_into().map(u32::from_le_bytes) {
            // After a crash, a file system can leave zeros where the last writes should be.
            Ok(0) if only_zeros_remain(&mut input)? => break,
            Ok(length) if length as usize > MAX_CHUNK => return Err(damaged("a chunk is over 4 MiB")),
            Ok(length) => u64::from(length),
            Err(_) => break,
        };
        if read_up_to(&mut input, length, &mut packed)? < length {
            break;
        }
        chunk.clear();
        if length == 0 || decompressor.decompress_to_buffer(&packed, &mut chunk).is_err() {
            // The zeros that a crash leaves can start inside a chunk, whose checksum is at its end.
            if packed.ends_with(&[0; 4]) && only_zeros_remain(&mut input)? {
                break;
            }
            return Err(damaged("a chunk fails its checksum"));
        }
        unpacked += chunk.len() as u64;
        if unpacked > FREELY_UNPACKED + MAX_RATIO * (offset + length) {
            return Err(damaged("it unpacks to over 500 times its size"));
        }
        let mut records = Get(&chunk);
        while !records.0.is_empty() {
            let malformed = || damaged("a record is malformed");
            let (tag, mut body) = records.number().zip(records.bytes().map(Get)).ok_or_else(malformed)?;
            // A later version's record is skipped.
            let Some(tag) = FileTag::from_repr(tag) else { continue };
            if let Some(event) = decoder.record(tag, &mut body, names).ok_or_else(malformed)? {
                sink.accept(names, event)?;
            } else if matches!(tag, FileTag::Heap) {
                decoder.alloc_events(&mut body, names, sink).ok_or_else(malformed)??;
            }
        }
        offset += 4 + length;
    }

    if decoder.state == State::Unstarted {
        let capture = names.captures.intern(Capture::default());
        sink.accept(names, Event::Start(capture))?;
    }
    if decoder.state != State::Ended {
        let time = decoder.time;
        sink.accept(names, Event::End { time, cut: true })?;
    }
    Ok(())
}

fn read_up_to(input: &mut impl Read, length: u64, buffer: &mut Vec<u8>) -> io::Result<u64> {
    buffer.clear();
    Ok(input.take(length).read_to_end(buffer)? as u64)
}

fn only_zeros_remain(input: &mut impl Read) -> io::Result<bool> {
    let mut rest = Vec::new();
    let length = read_up_to(input, MAX_CHUNK as u64, &mut rest)?;
    Ok(length < MAX_CHUNK as u64 && rest.iter().all(|&byte| byte == 0))
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Unstarted,
    Started,
    Ended,
}

/// Maps the file's numbers to the dictionary's ids.
#[derive(Default)]
struct Decoder {
    state: State,
    time: Time,
    frames: Vec<FrameId>,
    /// With each one's depth.
    stacks: Vec<(StackId, u16)>,
    processes: Vec<ProcessId>,
    urls: Vec<Option<UrlId>>,
    route_names: Vec<RouteNameId>,
    /// Of the next request to be served.
    outcome: Outcome,
    limit: u64,
    is_thinned: bool,
    fields: Vec<FieldId>,
    contexts: Vec<(Thread, Request)>,
    /// How many block numbers each thread's trace has used.
    blocks: HashMap<Thread, u64>,
}

impl Decoder {
    fn new() -> Self {
        Self { stacks: vec![(StackId::EMPTY, 0)], urls: vec![None], ..Self::default() }
    }

    /// Feeds `sink` the events of a `Heap` record: `None` if it is malformed.
    fn alloc_events(&mut self, get: &mut Get<'_>, names: &Dictionary, sink: &mut impl Sink) -> Option<io::Result<()>> {
        let (thread, request) = get.entry(&self.contexts)?;
        let mut run = AllocRun::default();
        let used = self.blocks.entry(thread).or_default();
        while !get.0.is_empty() {
            let change = run.get(get, &mut self.time, used, &self.stacks)?;
            if let Err(error) =
                sink.accept(names, Event::Alloc(AllocEvent { time: self.time, thread, request, change }))
            {
                return Some(Err(error));
            }
        }
        Some(Ok(()))
    }

    /// As [`Self::record`]. A cause that a later version knows gives no event.
    fn shortage(&self, get: &mut Get<'_>) -> Option<Option<Event>> {
        let start = Time(get.delta(self.time.0)?);
        let end = Time(get.delta(start.0)?);
        let cause = match get.number::<u64>()? {
            0 => ShortageCause::Host { cpus: get.number()? },
            1 => ShortageCause::Quota {
                process: get.entry(&self.processes)?,
                quota: get.number()?,
                micros: get.number()?,
            },
            _ => return Some(None),
        };
        Some(Some(Event::ShortOfCpu(CpuShortage { start, end, cause })))
    }

    /// Reads one record: `None` if it is malformed, else its event, if it has just one.
    #[inline]
    fn record(&mut self, tag: FileTag, get: &mut Get<'_>, names: &mut Dictionary) -> Option<Option<Event>> {
        if matches!(tag, FileTag::Start) == (self.state == State::Started) {
            return None;
        }
        match tag {
            FileTag::Start => {
                let capture = Capture {
                    start: Time(get.number()?),
                    host: get.text()?,
                    subject: get.text()?,
                    rate: get.number()?,
                    marks_waits: get.number::<u8>().is_some_and(|flag| flag != 0),
                    has_calls: get.number::<u8>().is_some_and(|flag| flag != 0),
                    routes: (0..get.number().unwrap_or(0u16)).map(|_| get.text()).collect::<Option<_>>()?,
                    has_command: get.number::<u8>().is_some_and(|flag| flag != 0),
                };
                self.state = State::Started;
                self.time = capture.start;
                return Some(Some(Event::Start(names.captures.intern(capture))));
            }
            FileTag::End => {
                self.state = State::Ended;
                let time = Time(get.number()?);
                let cut = get.number::<u8>()? != 0;
                return Some(Some(Event::End { time, cut }));
            }
            FileTag::Sample | FileTag::Repeated => {
                let metric = Metric::from_repr(get.number()?);
                let value = get.number()?;
                let (thread, request) = get.entry(&self.contexts)?;
                let time = Time(get.delta(self.time.0)?);
                let stack = get.entry(&self.stacks)?.0;
                let count = if get.0.is_empty() { 1 } else { get.number()? };
                let sample = metric.map(|metric| Sample { time, thread, request, stack, metric, value, count });
                if matches!(tag, FileTag::Repeated) {
                    return Some(sample.map(Event::Repeated));
                }
                self.time = time;
                return Some(sample.map(Event::Sample));
            }
            FileTag::Counted => {
                let (thread, request) = get.entry(&self.contexts)?;
                return Some(Some(Event::Counted(CountedRun { thread, request, method: Method::new(get.bytes()?) })));
            }
            FileTag::ScriptEnded => {
                let (thread, request) = get.entry(&self.contexts)?;
                let end = Time(get.delta(request.start.0)?);
                return Some(Some(Event::ScriptEnded(ScriptEnd { thread, request, end, peak: get.number()? })));
            }
            FileTag::InLoop => {
                return Some(Some(Event::InLoop(Site { frame: get.entry(&self.frames)?, line: get.number()? })));
            }
            FileTag::Configured => {
                let process = get.entry(&self.processes)?;
                let opcache = OpcacheState::from_repr(get.number()?).unwrap_or_default();
                let settings = Settings { opcache, has_xdebug: get.number::<u8>()? != 0 };
                return Some(Some(Event::Configured(process, settings)));
            }
            FileTag::ShortOfCpu => return self.shortage(get),
            FileTag::Served => {
                let (thread, request) = get.entry(&self.contexts)?;
                let end = Time(get.delta(request.start.0)?);
                let method = Method::new(get.bytes()?);
                let peak = get.number()?;
                let is_exact = get.number::<u8>()? != 0;
                let responded = get.delta(request.start.0).map(Time);
                return Some(Some(Event::Completed(CompletedRequest {
                    thread,
                    request,
                    end,
                    responded,
                    method,
                    peak,
                    limit: std::mem::take(&mut self.limit),
                    outcome: std::mem::take(&mut self.outcome),
                    is_exact,
                    is_thinned: std::mem::take(&mut self.is_thinned),
                })));
            }
            FileTag::Responded => {
                let (thread, request) = get.entry(&self.contexts)?;
                let time = Time(get.delta(request.start.0)?);
                return Some(Some(Event::Responded(Responded { thread, request, time })));
            }
            FileTag::Routed => {
                let (thread, request) = get.entry(&self.contexts)?;
                return Some(Some(Event::Routed(Routed { thread, request, name: get.entry(&self.route_names)? })));
            }
            FileTag::Saturated => {
                let process = get.entry(&self.processes)?;
                let start = Time(get.delta(self.time.0)?);
                let end = Time(get.delta(start.0)?);
                return Some(Some(Event::Saturated(Saturation { process, start, end, workers: get.number()? })));
            }
            FileTag::Outcome => {
                let status = Some(get.number()?).filter(|&status| status != 0);
                self.outcome = Outcome { status, failure: Failure::from_repr(get.number()?) };
                self.limit = get.number().unwrap_or(0);
                self.is_thinned = get.number::<u8>().is_some_and(|flag| flag != 0);
            }
            FileTag::RouteName => self.route_names.push(names.route_names.intern(RouteName {
                host: get.text()?,
                route: get.text()?,
                family: get.text()?,
                follows_path: get.number::<u8>()? != 0,
            })),
            FileTag::Turn | FileTag::Hits => {
                let (thread, request) = get.entry(&self.contexts)?;
                self.time = Time(get.delta(self.time.0)?);
                let field = get.entry(&self.fields)?;
                let seen = match tag {
                    FileTag::Turn => Observation::Turn { uses: get.number()?, freed: get.number::<u8>()? != 0 },
                    _ => Observation::Hits {
                        stack: get.entry(&self.stacks)?.0,
                        reads: get.number()?,
                        writes: get.number()?,
                    },
                };
                return Some(Some(Event::Access(AccessEvent { time: self.time, thread, request, field, seen })));
            }
            FileTag::Lost => {
                let loss = Loss::from_repr(get.number()?).unwrap_or(Loss::Other);
                return Some(Some(Event::Lost(loss, get.number()?)));
            }
            FileTag::Frame => self.frames.push(names.frames.intern(Frame {
                kind: (FRAME_KINDS.get(get.number::<usize>()?).copied()).unwrap_or(FrameKind::Label),
                name: get.text()?,
                file: get.text()?,
                line: get.number()?,
            })),
            FileTag::Stack => {
                let (caller, depth) = *self.stacks.iter().nth_back(get.number()?)?;
                let site = Site { frame: get.entry(&self.frames)?, line: get.number()? };
                if depth >= MAX_DEPTH {
                    return None;
                }
                self.stacks.push((names.stacks.push(caller, site), depth + 1));
            }
            FileTag::Process => self.processes.push(names.processes.intern(Process {
                pid: get.number()?,
                name: get.text()?,
                php_version: get.text()?,
                pool: get.text()?,
                container: get.text()?,
                pod: get.text()?,
                container_name: get.text().unwrap_or_default(),
            })),
            FileTag::Field => self.fields.push(names.fields.intern(Field {
                class: get.text()?,
                name: get.text()?,
                offset: get.number()?,
                size: get.number()?,
            })),
            FileTag::Url => self.urls.push(Some(names.urls.intern(get.text()?))),
            FileTag::Context => {
                let slot: usize = get.number()?;
                let mut thread = Thread::new(get.entry(&self.processes)?, get.number()?);
                let request = Request::new(get.entry(&self.urls)?, Time(get.delta(self.time.0)?));
                thread.lane = get.number().unwrap_or(0);
                if slot == self.contexts.len() {
                    self.contexts.push((thread, request));
                }
                *self.contexts.get_mut(slot)? = (thread, request);
            }
            FileTag::Heap => {}
            FileTag::Forget => {
                self.stacks.truncate(1);
                self.contexts.clear();
            }
        }
        Some(None)
    }
}
