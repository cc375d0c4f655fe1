//! Loads and attaches the BPF programs. Nothing is pinned, so all of it goes when phpbpf does.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use aya::maps::{Array, HashMap, Map, MapData, PerCpuArray, RingBuf};
use aya::programs::{PerfEvent, Program, RawTracePoint};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use profiler_common::extras::{ExtrasSettings, wanted};
use profiler_common::layout::Layout;
use profiler_common::maps::{Engine, FileKey, MAX_PROCESSES, Settings, UPROBE_SLOTS};
use profiler_common::waits::Wait;
use profiler_common::walk::outer_frames;
use profiler_common::wire::MAX_DEPTH;

use super::btf;
use super::clocks::{CLOCKS_PER_CPU, Clocks};
use crate::capture::ExtrasOptions;
use crate::capture::sources::alloc::{MAX_PROBES, Probed};
use crate::linux::{bpf_syscall, host, limits};
use crate::parallel::both;
use crate::php::versions;

pub static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/profiler.bpf.o"));

/// How many processes a `--pid` or a command can have at once, PHP or not.
const MAX_SELECTED: u32 = 16_384;

/// About a second of a traced process's calls.
const TRACING_RING: u32 = 32 << 20;

/// Wake-ups are followed first, so that no wait misses its own.
const WAIT_EVENTS: [&str; 2] = ["wakeup", "switch"];

/// Lets aya copy a type of `profiler_common`'s, which doesn't depend on aya.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: bytemuck's `Pod` promises all that aya's does.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

/// The maps through which user space steers the programs; `profiler-ebpf` describes each.
pub struct ProcessMaps {
    pub binaries: HashMap<MapData, Plain<FileKey>, Plain<Engine>>,
    pub engines: HashMap<MapData, u32, Plain<Engine>>,
    pub selected: HashMap<MapData, u32, u8>,
    pub ignored: HashMap<MapData, u64, u8>,
}

pub struct Programs {
    ebpf: Ebpf,
    clocks: Option<Clocks>,
    wall: bool,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
}

pub struct Needs {
    pub rate: u32,
    /// Waits are timed too.
    pub wall: bool,
    /// The stack of each is wanted, even if it is too short to be sampled.
    pub every_wait: bool,
    /// Requests are counted.
    pub counts: bool,
    pub hooks_everywhere: bool,
    pub depth: u32,
    pub selected_only: bool,
    /// How many processes may have their allocator traced at once. If any, nothing is sampled.
    pub traced: u32,
    pub extras: Option<ExtrasOptions>,
    /// URLs come with their queries.
    pub whole_urls: bool,
    pub native: bool,
}

pub struct Loaded {
    pub programs: Programs,
    pub tables: ProcessMaps,
    pub ring: RingBuf<MapData>,
    pub counters: PerCpuArray<MapData, u64>,
    pub probed: Option<Probed>,
    pub waits: HashMap<MapData, u32, Plain<Wait>>,
}

/// For `doctor`: whether the kernel accepts the programs and gives out a clock.
pub fn try_loading() -> Result<()> {
    Programs::load(&Needs {
        rate: 1,
        wall: false,
        every_wait: false,
        counts: false,
        hooks_everywhere: false,
        depth: MAX_DEPTH as u32,
        selected_only: true,
        traced: 0,
        extras: None,
        whole_urls: false,
        native: false,
    })?
    .programs
    .start_sampling()
}

impl Programs {
    /// Loads the programs and starts following processes.
    pub fn load(needs: &Needs) -> Result<Loaded> {
        let &Needs { rate, wall, hooks_everywhere, depth, selected_only, traced, native, ref extras, .. } = needs;
        host::require_capture()?;
        let cpus = host::online_cpus()?.len();
        limits::lift();
        limits::require_descriptors(cpus * CLOCKS_PER_CPU)?;
        let clocks = (traced == 0).then(|| Clocks::open(period(rate))).transpose()?;
        let verbose = log::log_enabled!(log::Level::Debug);
        let ring_size = if traced > 0 { TRACING_RING } else { ring_size(rate, cpus, native) };
        // aya reads the kernel's BTF too, wanted or not.
        let (kernel, mut loader) = both(btf::kernel_layout, EbpfLoader::new);
        let settings = Plain(Settings {
            period: period(rate),
            kernel: kernel?,
            pid_namespace: host::pid_namespace().unwrap_or(0),
            selected_only: selected_only.into(),
            depth,
            every_wait: needs.every_wait.into(),
            outer_frames: outer_frames(depth as usize) as u32,
            wake_at: (ring_size / 4).min(1 << 20),
            verbose: verbose.into(),
            hooks_everywhere: hooks_everywhere.into(),
            extras: extras.as_ref().map_or(0, ExtrasOptions::bits)
                | if needs.whole_urls { wanted::WHOLE_URL } else { 0 },
            native: native.into(),
            wall: needs.wall.into(),
        });
        for scratch in ["WORK", "NAME", "IDENTITY", "URL"] {
            loader.map_max_entries(scratch, if traced > 0 { 1 + UPROBE_SLOTS } else { 1 });
        }
        if native {
            loader.map_max_entries("MACHINE", host::possible_cpus()?).map_max_entries("SPACES", 4096);
        }
        let mut ebpf = loader
            .btf(None)
            .map_max_entries("PROBES", (traced * MAX_PROBES).max(1))
            .map_max_entries("TRACED", traced.max(1))
            .override_global("SETTINGS", &settings, true)
            .map_max_entries("WAITS", if wall { MAX_PROCESSES } else { 1 })
            .map_max_entries("EVENTS", ring_size)
            .map_max_entries("SELECTED", if selected_only { MAX_SELECTED } else { 1 })
            .load(OBJECT)
            .context(REFUSED)?;

        let mut layouts = Array::<_, Plain<Layout>>::try_from(ebpf.map_mut("LAYOUTS").context("no LAYOUTS map")?)?;
        for (index, layout) in (0..).zip(versions::layouts()) {
            layouts.set(index, Plain(layout), 0)?;
        }
        if let Some(asked) = extras {
            let mut extras_settings = Array::<_, Plain<ExtrasSettings>>::try_from(
                ebpf.map_mut("EXTRAS_SETTINGS").context("no EXTRAS_SETTINGS map")?,
            )?;
            for (index, layout) in (0..).zip(versions::value_layouts()) {
                extras_settings.set(index, Plain(asked.extras_settings(layout)), 0)?;
            }
        }
        let is_needed = |name: &str| match name {
            "on_exit" | "on_exec" | "on_fork" => true,
            "on_sample" => traced == 0,
            "on_wakeup" | "on_switch" => wall,
            "on_breakpoint" => needs.counts,
            _ => false,
        };
        let needed = ebpf.programs_mut().filter_map(|(name, program)| is_needed(name).then_some(program));
        verify_together(&mut needed.collect::<Vec<_>>())?;
        // Exits are followed before forks, so that no entry is made that would never be removed.
        for event in ["exit", "exec", "fork"] {
            tracepoint(&mut ebpf, event)?.attach(&format!("sched_process_{event}")).context(REFUSED)?;
        }
        let probed = (traced > 0).then(|| Probed::load(&mut ebpf)).transpose()?;

        let logger = verbose.then(|| EbpfLogger::init(&mut ebpf)).transpose()?;
        let tables = ProcessMaps {
            binaries: take(&mut ebpf, "BINARIES")?,
            engines: take(&mut ebpf, "ENGINES")?,
            selected: take(&mut ebpf, "SELECTED")?,
            ignored: take(&mut ebpf, "IGNORED")?,
        };
        let waits = take(&mut ebpf, "WAITS")?;
        let counters = take(&mut ebpf, "COUNTERS")?;
        let ring = take(&mut ebpf, "EVENTS")?;
        Ok(Loaded { programs: Self { ebpf, clocks, logger, wall }, tables, ring, counters, probed, waits })
    }

    pub fn start_sampling(&mut self) -> Result<()> {
        for event in WAIT_EVENTS.iter().filter(|_| self.wall) {
            tracepoint(&mut self.ebpf, event)?.attach(&format!("sched_{event}")).context(REFUSED)?;
        }
        let program = sampler(&mut self.ebpf)?.fd()?.as_fd().try_clone_to_owned()?;
        self.clocks.as_mut().context("no clocks")?.run(program).context(REFUSED)
    }

    /// Samples the CPUs that have come online, and says how many have.
    pub fn follow_hotplug(&mut self) -> Result<u64> {
        self.clocks.as_mut().map_or(Ok(0), Clocks::follow_hotplug)
    }

    /// Has the programs send each name again when they next meet it.
    pub fn forget_names(&self) -> Result<()> {
        // In this order, nothing that is cached afterwards has escaped being sent.
        for name in ["SENT", "CACHE"] {
            let Some(Map::Array(array)) = self.ebpf.map(name) else { bail!("no {name} map") };
            bpf_syscall::clear_array(array)?;
        }
        Ok(())
    }

    pub fn stop_sampling(&mut self) -> Result<()> {
        self.clocks = None;
        sampler(&mut self.ebpf)?.unload()?;
        for event in WAIT_EVENTS.iter().filter(|_| self.wall) {
            tracepoint(&mut self.ebpf, event)?.unload()?;
        }
        Ok(())
    }

    /// One of the programs for [`Hooks`](crate::capture::tracker::hooks::Hooks).
    pub fn for_hook(&mut self, name: &str) -> Result<OwnedFd> {
        let program = program(&mut self.ebpf, name)?;
        verify(program)?;
        Ok(program.fd()?.as_fd().try_clone_to_owned()?)
    }

    pub fn take_map<T: TryFrom<Map, Error = aya::maps::MapError>>(&mut self, name: &str) -> Result<T> {
        take(&mut self.ebpf, name)
    }

    pub fn run_time(&self) -> Duration {
        self.ebpf.programs().filter_map(|(_, program)| program.info().ok()).map(|info| info.run_time()).sum()
    }

    pub fn flush_diagnostics(&mut self) {
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
    }
}

const REFUSED: &str = "the kernel refused the BPF programs; `phpbpf doctor` checks the usual causes";

/// Has the kernel check and compile a program, unless it has.
fn verify(program: &mut Program) -> Result<()> {
    match program {
        Program::PerfEvent(program) if program.fd().is_err() => program.load().context(REFUSED),
        Program::RawTracePoint(program) if program.fd().is_err() => program.load().context(REFUSED),
        _ => Ok(()),
    }
}

/// The verifier takes a third of the time to attach, and can work on several programs at once.
fn verify_together(programs: &mut [&mut Program]) -> Result<()> {
    let Some((first, rest)) = programs.split_first_mut() else { return Ok(()) };
    let (first, rest) = both(|| verify(first), || verify_together(rest));
    first.and(rest)
}

fn program<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Program> {
    ebpf.program_mut(name).with_context(|| format!("no {name} program"))
}

fn tracepoint<'a>(ebpf: &'a mut Ebpf, event: &str) -> Result<&'a mut RawTracePoint> {
    Ok(program(ebpf, &format!("on_{event}"))?.try_into()?)
}

/// In nanoseconds.
pub fn period(rate: u32) -> u64 {
    1_000_000_000 / u64::from(rate.max(1))
}

fn sampler(ebpf: &mut Ebpf) -> Result<&mut PerfEvent> {
    Ok(program(ebpf, "on_sample")?.try_into()?)
}

pub fn take<T: TryFrom<Map, Error = aya::maps::MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf.take_map(name).with_context(|| format!("no {name} map"))?.try_into()?)
}

/// Room for a second of deep stacks from every CPU, within bounds.
fn ring_size(rate: u32, cpus: usize, native: bool) -> u32 {
    let (sample, least, most) = if native { (16 << 10, 8 << 20, 64 << 20) } else { (1024, 1 << 20, 8 << 20) };
    (u64::from(rate) * cpus as u64 * sample).clamp(least, most).next_power_of_two() as u32
}
