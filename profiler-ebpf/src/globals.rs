//! Reads the current thread's PHP globals, and sets up a walk from them.

use profiler_common::hash::mix;
use profiler_common::layout::*;
use profiler_common::maps::{Engine, Opcache};
use profiler_common::phase;
use profiler_common::values::{SG_COOKIE, SG_QUERY, SG_SCRIPT};
use profiler_common::walk::Trust;
use profiler_common::wire::{Ending, Phase};
use profiler_common::words::Words;

use crate::kernel::Task;
use crate::maps::{ENGINES, LAYOUTS, SAMPLE_SLOT};
use crate::registers::Registers;
use crate::user;
use crate::work::{Sapi, WORK, Work};

/// What [`prepare_walk`] found, as bits.
pub mod status {
    /// The sample is filled in, and the walk is ready to start.
    pub const CAN_WALK: u32 = 1;
    /// User space should look at the process.
    pub const NEEDS_INSPECTION: u32 = 2;
    /// The thread is in a request.
    pub const IN_REQUEST: u32 = 4;
}

/// Fills in the slot's phase, request and `Walk::start`. Its pid, tid and time are set already.
/// `epoch` is unique to the thread until it execs.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn prepare_walk(slot: u32, epoch: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    // SAFETY: a value that user space replaces stays readable, and every address in it is checked on use.
    let engine = unsafe { ENGINES.get(work.record.header.pid) };
    work.record.header.phase = Phase::Outside;
    let Some(engine) = engine.filter(|engine| engine.has(Engine::READY)) else { return 0 };
    let Some(layout) = LAYOUTS.get(engine.layout) else { return 0 };
    work.walk.layout = *layout;
    work.layout = engine.layout;
    work.begin_at(0);
    work.record.header.request_time = 0;
    work.sapi.method = 0;
    work.walk.start.trust = Trust { process: epoch, ..Trust::default() };
    work.prepared_until = 0;

    let Globals { executor, sapi, .. } = Globals::of(engine);
    work.executor = executor;
    if executor == 0 {
        let doubt = if engine.has(Engine::INSPECTED) { 0 } else { status::NEEDS_INSPECTION };
        return doubt | stackless(work, Phase::Outside);
    }
    // Nothing before `bailout` is needed, and `flags` is the last that is.
    let from = layout.eg_bailout;
    let copied = user::read(executor + u64::from(from), work.globals.bytes_mut((layout.eg_active + 2 - from) as usize));
    let eg = &work.globals;
    if !copied || u32::from(eg.u8(layout.eg_exception_op + OPLINE_OPCODE - from)) != OPCODE_HANDLE_EXCEPTION {
        // Either PHP hasn't set these up yet, or they aren't where the layout says.
        let has_run = user::word(executor + u64::from(EG_NULL_TYPE)) as u32 == TYPE_NULL;
        // A library can be loaded again elsewhere, and a pthread key can differ from the last process's.
        let moved = if engine.has(Engine::EMBEDDED | Engine::THREADED) { status::NEEDS_INSPECTION } else { 0 };
        return if has_run { status::NEEDS_INSPECTION } else { moved | stackless(work, before_any_request(work)) };
    }

    let registers = Registers::current();
    let frame = eg.u64(layout.eg_frame - from);
    let bailout = eg.u64(0);
    let active = eg.u8(layout.eg_active - from) != 0;
    let in_shutdown = is_in_shutdown(layout, eg, from);
    work.walk.start.opline_before_exception = eg.u64(layout.eg_opline_before_exception - from);

    let has_thrown = phase::has_thrown(eg.u32(layout.eg_object_count - from), work.walk.start.opline_before_exception);

    let is_main = work.record.header.tid == work.record.header.pid;
    if !phase::owns_globals(engine, is_main, bailout, registers.sp(), active && !in_shutdown && frame == 0) {
        return stackless(work, Phase::Outside);
    }

    let is_script = sapi == 0 || read_request(work, sapi, engine.flags, epoch);
    let is_between_requests = !is_script && work.sapi.has_started == 0;
    let shared = if frame != 0 || active { opcache_epoch(work, &engine.opcache) } else { 0 };
    let trust = &mut work.walk.start.trust;
    trust.shared = shared;
    trust.shared_start = engine.opcache.start;
    trust.shared_size = engine.opcache.size;
    if frame == 0 {
        let phase = phase::without_frame(active, in_shutdown || has_thrown, is_script);
        let phase = phase.unwrap_or_else(|| before_any_request(work));
        return stackless(work, phase) | if active { status::IN_REQUEST } else { 0 };
    }

    work.record.header.phase = if in_shutdown { Phase::Shutdown } else { Phase::Running };
    let interpreting = registers.ip().wrapping_sub(engine.interpreter) < engine.interpreter_size.into();
    let maybe_jit = if engine.has(Engine::JIT) && !interpreting { has_compiled(&engine.opcache) } else { Some(false) };
    let inspected = engine.has(Engine::INSPECTED) && (shared != 0 || engine.opcache.size == 0) && maybe_jit.is_some();

    let start = &mut work.walk.start;
    start.frame = frame;
    start.live_opline = registers.opline(engine.has(Engine::TAIL_CALLS));
    start.is_opline_hidden = (engine.flags & Engine::HIDES_OPLINE).into();
    start.exception_op = executor + u64::from(layout.eg_exception_op);
    start.frameless = engine.frameless;
    start.maybe_jit = maybe_jit.unwrap_or(true).into();
    start.repetitive = (slot != SAMPLE_SLOT).into();
    work.is_jit_settled = u32::from(!engine.has(Engine::JIT) || start.maybe_jit != 0);
    work.has_tail_calls = engine.has(Engine::TAIL_CALLS).into();
    let in_request = if is_between_requests { 0 } else { status::IN_REQUEST };
    status::CAN_WALK | in_request | if inspected { 0 } else { status::NEEDS_INSPECTION }
}

/// Does what [`prepare_walk`] does, with one read, in a slot that it has filled in for this thread and request.
/// Returns 0 if that isn't enough.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn prepare_again(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let layout = &work.walk.layout;
    let from = layout.eg_frame;
    let eg = &mut work.globals;
    let copied = user::read(work.executor + u64::from(from), eg.bytes_mut((layout.eg_active + 2 - from) as usize));
    let frame = eg.u64(0);
    let in_shutdown = is_in_shutdown(layout, eg, from);
    if !copied || frame == 0 || work.is_jit_settled == 0 {
        return 0;
    }
    work.walk.start.opline_before_exception = eg.u64(layout.eg_opline_before_exception - from);
    work.record.header.phase = if in_shutdown { Phase::Shutdown } else { Phase::Running };
    work.walk.start.live_opline = Registers::current().opline(work.has_tail_calls != 0);
    work.begin_at(frame);
    1
}

/// `eg` is a copy of the executor's globals, from the offset `from` on.
#[inline(always)]
fn is_in_shutdown(layout: &Layout, eg: &Words<256>, from: u32) -> bool {
    layout.eg_flags != 0 && u32::from(eg.u8(layout.eg_flags - from)) & EG_IN_SHUTDOWN != 0
}

/// Fills in the slot's request, and says whether it is a command-line script's.
///
/// It reads around `SG(request_info).current_user`, where a watchpoint may be.
#[inline(always)]
fn read_request(work: &mut Work, sapi: u64, engine_flags: u32, epoch: u64) -> bool {
    let sg = &mut work.globals;
    user::read(sapi, sg.bytes_mut(SG_URI as usize + 8));
    work.sapi = Sapi {
        context: sg.u64(SG_CONTEXT),
        method: sg.u64(SG_METHOD),
        uri: sg.u64(SG_URI),
        script: sg.u64(SG_SCRIPT),
        query: sg.u64(SG_QUERY),
        cookie: sg.u64(SG_COOKIE),
        engine_flags,
        has_started: 0,
    };

    let layout = &work.walk.layout;
    let from = SG_CURRENT_USER + 8;
    user::read(sapi + u64::from(from), sg.bytes_mut((layout.sg_request_time + 8 - from) as usize));
    let request_time = sg.u64(layout.sg_request_time - from);
    let is_script = sg.u32(layout.sg_argc - from) != 0;
    work.sapi.has_started = sg.u8(layout.sg_request_time - SG_STARTED_TO_TIME - from).into();
    work.record.header.request_time = request_time;
    if request_time != 0 {
        work.walk.start.trust.request = mix(mix(epoch, request_time), work.sapi.context);
    }
    is_script
}

/// The addresses of a thread's globals; 0 for those that it lacks.
pub struct Globals {
    pub executor: u64,
    pub sapi: u64,
    /// Under ZTS, where the addresses of all are listed.
    storage: u64,
}

impl Globals {
    /// The current thread's.
    #[inline(always)]
    pub fn of(engine: &Engine) -> Self {
        if !engine.has(Engine::THREADED) {
            return Self { executor: engine.executor, sapi: engine.sapi, storage: 0 };
        }
        let keys = user::word(Task::current().thread_pointer().wrapping_add_signed(engine.tls.first.into()));
        let entry = if keys == 0 { 0 } else { user::word(keys.wrapping_add_signed(engine.tls.second.into())) };
        if entry == 0 {
            return Self { executor: 0, sapi: 0, storage: 0 };
        }
        let storage = user::word(entry);
        let sapi = if engine.has(Engine::HAS_SAPI) { user::word(storage.wrapping_add(engine.sapi)) } else { 0 };
        Self { executor: user::word(storage.wrapping_add(engine.executor)), sapi, storage }
    }

    #[inline(always)]
    pub fn core(&self, engine: &Engine) -> u64 {
        if engine.has(Engine::THREADED) && engine.core != 0 {
            user::word(self.storage.wrapping_add(engine.core))
        } else {
            engine.core
        }
    }
}

#[inline(always)]
fn before_any_request(work: &Work) -> Phase {
    // Globals that are gone look like globals that aren't there yet.
    if Task::current().is_exiting() {
        return Phase::Shutdown;
    }
    // PHP starts on the main thread. Another can find it gone, when its host has unloaded it.
    if work.record.header.tid != work.record.header.pid {
        return Phase::Outside;
    }
    phase::before_any_request(work.record.header.time.wrapping_sub(Task::current().started()))
}

#[inline(always)]
fn stackless(work: &mut Work, phase: Phase) -> u32 {
    work.record.header.phase = phase;
    work.walk.ending = Ending::Root;
    status::CAN_WALK
}

/// A number that changes when opcache restarts; 0 if its memory can't be vouched for.
#[inline(always)]
fn opcache_epoch(work: &mut Work, opcache: &Opcache) -> u64 {
    let at = opcache.start_time_offset as u32;
    if opcache.size == 0
        || !user::read(opcache.globals, work.globals.bytes_mut(at as usize + 8))
        || work.globals.u64(at) != opcache.start_time
    {
        return 0;
    }
    mix(opcache.id, Opcache::RESTARTS.iter().fold(0, |sum, &offset| work.globals.u64(offset).wrapping_add(sum)))
}

/// Whether the JIT has compiled anything, if that can be read. `opcache.jit=off` leaves it a buffer.
#[inline(always)]
fn has_compiled(opcache: &Opcache) -> Option<bool> {
    let mut positions = [0u64; 2];
    user::read(opcache.jit_positions, bytemuck::bytes_of_mut(&mut positions)).then_some(positions[0] != positions[1])
}
