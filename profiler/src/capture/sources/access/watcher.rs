//! Moves the watchpoints from turn to turn.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Result, ensure};
use aya::maps::{Array, MapData};
use profiler_common::access::{Instance, Watch};
use profiler_common::layout::OBJECT_CLASS;
use profiler_common::values::at;
use tokio::time::Instant;

use super::turn::TurnHits;
use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source, TICK};
use crate::linux::ptrace::PtraceEvent;
use crate::target::survey::TargetProcess;

use super::picker::ObjectPicker;
use crate::bpf::programs::Plain;
use crate::linux::debug_registers::{self, Condition};
use crate::linux::perf;
use crate::linux::task::Task;
use crate::model::{AccessEvent, Event, Field, Sink, Time};
use crate::php::objects::ObjectFilter;

/// For uses, accesses and writes.
const PROGRAMS: [&str; 3] = ["on_use", "on_access", "on_write"];

/// The longest that a turn lasts, and the wait after a search that found nothing.
const TURN: Duration = Duration::from_millis(4);
/// How often processes are looked for while there are none.
const EAGER: Duration = Duration::from_millis(20);
/// When the user is told that nothing has matched so far.
const PATIENCE: Duration = Duration::from_secs(3);

/// Its leader is the last, and so is closed last: members that outlive a disabled leader start again on their own.
#[derive(Default)]
struct Group(Vec<OwnedFd>);

impl Group {
    fn leader(&self) -> Option<&OwnedFd> {
        self.0.last()
    }

    fn set_enabled(&self, is_enabled: bool) -> io::Result<()> {
        self.leader().map_or(Ok(()), |leader| perf::set_enabled(leader, is_enabled))
    }
}

struct Turn {
    task: Task,
    field: Field,
    started: Instant,
    /// One group, so that all start and stop between the same two traps. Half of a write would pass for a read.
    watchpoints: Group,
}

pub struct AccessSource {
    /// As in [`PROGRAMS`].
    programs: Vec<OwnedFd>,
    watched: Array<MapData, Plain<Watch>>,
    hits: TurnHits,
    picker: ObjectPicker,
    turn: Option<Turn>,
    /// The last turn's object is worth another.
    stay: bool,
    due: Instant,
    next_survey: Instant,
    warn_at: Option<Instant>,
    /// Why watchpoints can't be set.
    failure: Option<String>,
}

impl Source for AccessSource {
    type Options = ObjectFilter;

    fn require(_: &ObjectFilter, requirements: &mut Requirements) -> Result<()> {
        // There a watchpoint fires before the access, and the programs rely on its coming after.
        ensure!(cfg!(target_arch = "x86_64"), "-e access works only on x86-64; profile the same code there");
        requirements.bpf.perf_programs.extend(PROGRAMS);
        Ok(())
    }

    fn attach(wanted: ObjectFilter, _: &[TargetProcess], Context { programs, .. }: &mut Context) -> Result<Self> {
        // If none can be set at all, the first turn says so.
        ensure!(
            one_write_fires_both().unwrap_or(true),
            "this machine fires only one of two watchpoints on an address, as emulators do, so writes would pass for \
             reads; profile the same code on a real or hardware-virtualised one"
        );
        let now = Instant::now();
        Ok(Self {
            programs: PROGRAMS.iter().map(|name| programs.descriptor(name)).collect::<Result<_>>()?,
            watched: programs.take_map("WATCHED")?,
            hits: TurnHits::default(),
            picker: ObjectPicker::new(wanted),
            turn: None,
            stay: false,
            due: now,
            next_survey: now,
            warn_at: Some(now + PATIENCE),
            failure: None,
        })
    }

    fn start(&mut self, _: &[TargetProcess], _: u64, _: &mut Context) -> Result<()> {
        log::info!("Code runs far slower while an object that it uses is watched, which is up to half of the time");
        Ok(())
    }

    fn due_in(&self) -> Option<Duration> {
        Some(self.due.duration_since(Instant::now()))
    }

    /// Ends the turn if it is over, and begins the next if that is due.
    fn act(&mut self, _: Option<PtraceEvent>, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        if self.hits.is_over || Instant::now() >= self.due {
            self.end_turn(context.decoder.now(), context, sink)?;
        }
        let now = Instant::now();
        if self.turn.is_some() || now < self.due {
            return Ok(());
        }
        if now >= self.next_survey {
            let members = context.find_members();
            self.picker.add_members(&members, context);
            self.next_survey = now + if self.picker.has_threads() { TICK } else { EAGER };
        }
        if let Some(complaint) = self.warn_at.take_if(|at| now >= *at).and_then(|_| self.picker.complaint()) {
            log::warn!("so far, {complaint}");
        }
        if let Some((task, instance, field)) = self.picker.next(std::mem::take(&mut self.stay)) {
            match self.arm(task.tid, instance, &field) {
                Ok(watchpoints) => {
                    self.hits = TurnHits::of(task.pid, task.tid);
                    self.turn = Some(Turn { task, field, started: Instant::now(), watchpoints });
                }
                // The error depends on how far it had got: ESRCH, or ENODEV for a group whose leader went with it.
                Err(_) if task.has_ended() => {}
                Err(error) => log::warn!(
                    "{}",
                    self.failure
                        .insert(format!("can't set three hardware watchpoints in process {}: {error}", task.pid))
                ),
            }
        }
        self.due = Instant::now() + TURN;
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.failure.is_some()
    }

    fn finish(&mut self, end: Time, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        self.end_turn(end, context, sink)
    }

    fn refusal(&self, other: Option<String>) -> Option<String> {
        other.or_else(|| self.failure.clone()).or_else(|| self.picker.complaint())
    }
}

impl Decode for AccessSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        self.hits.decode(record, decoder);
    }
}

impl AccessSource {
    /// Takes the watchpoints away, and emits what they saw.
    fn end_turn(&mut self, time: Time, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        let Some(Turn { task, field, started, watchpoints }) = self.turn.take() else { return Ok(()) };
        watchpoints.set_enabled(false).or_else(|error| if task.has_ended() { Ok(()) } else { Err(error) })?;
        drop(watchpoints);
        context.drain(&mut self.hits, sink)?;
        let hits = std::mem::take(&mut self.hits);
        self.stay = hits.uses > 0 && !hits.freed;
        // A turn in which PHP was slowed down is followed by a rest as long as itself.
        let rest = if hits.has_trapped { started.elapsed().min(TICK) } else { Duration::ZERO };
        self.due = Instant::now() + rest;

        let Some(thread) = context.decoder.members.thread(task.pid, task.tid) else { return Ok(()) };
        let field = context.decoder.names.fields.intern(field);
        for (request, seen) in hits.seen() {
            context.decoder.emit(Event::Access(AccessEvent { time, thread, request, field, seen }));
        }
        Ok(())
    }

    fn arm(&mut self, tid: u32, instance: Instance, field: &Field) -> io::Result<Group> {
        let address = at(instance.address, field.offset);
        let length = field.size;
        let conditions = [
            Condition::ReadOrWrite { address: at(instance.address, OBJECT_CLASS), length: 8 },
            Condition::ReadOrWrite { address, length },
            Condition::Write { address, length },
        ];
        let mut watchpoints = Group::default();
        for (condition, program) in conditions.into_iter().zip(&self.programs) {
            let event = debug_registers::take_in_group(tid, condition, watchpoints.leader())?;
            watchpoints.0.insert(0, perf::run_program(event, program.as_raw_fd())?);
        }
        let watch = Watch { instance, ..bytemuck::Zeroable::zeroed() };
        self.watched.set(0, Plain(watch), 0).map_err(io::Error::other)?;
        watchpoints.set_enabled(true).map(|()| watchpoints)
    }
}

/// Tries it on a byte of phpbpf's own.
fn one_write_fires_both() -> io::Result<bool> {
    let mut byte = 0u8;
    let address = (&raw const byte).addr() as u64;
    let open = |condition| debug_registers::take(0, condition).map(File::from);
    let watchpoints =
        [open(Condition::ReadOrWrite { address, length: 1 })?, open(Condition::Write { address, length: 1 })?];
    // SAFETY: it is a local variable.
    unsafe { (&raw mut byte).write_volatile(1) };
    watchpoints.into_iter().try_fold(true, |so_far, mut watchpoint| {
        let mut count = [0; 8];
        watchpoint.read_exact(&mut count).map(|()| so_far && count != [0; 8])
    })
}
