//! Loads and attaches the BPF programs. Nothing is pinned, so all of it goes when phpbpf does.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use aya::maps::{Array, Map, MapError};
use aya::programs::{PerfEvent, Program, RawTracePoint};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use bytemuck::{Pod, Zeroable};
use profiler_common::key::Key;
use profiler_common::lookup::Step;
use profiler_common::maps::{SHARED_SLOTS, Settings};
use profiler_common::marks::Mark;
use profiler_common::walk::outer_frames;

use super::btf;
use super::clocks::{CLOCKS_PER_CPU, Clocks};
use super::uprobes::UprobePrograms;
use crate::linux::{bpf_syscall, host, limits, refusals};
use crate::parallel::both;
use crate::php::versions;

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/profiler.bpf.o"));

/// How many processes a `--pid` or a command can have at once, PHP or not.
const MAX_SELECTED: u32 = 16_384;

/// Exits are followed before forks, so that no entry is made that would never be removed.
const LIFECYCLE: [Tracepoint; 3] =
    [("on_exit", "sched_process_exit"), ("on_exec", "sched_process_exec"), ("on_fork", "sched_process_fork")];

const SAMPLER: &str = "on_sample";

/// A program, and the kernel's tracepoint that runs it.
pub type Tracepoint = (&'static str, &'static str);

/// Lets aya copy a type of `profiler_common`'s, which doesn't depend on aya.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: bytemuck's `Pod` promises all that aya's does.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

/// What a capture loads.
pub struct BpfConfig {
    /// With a `period`, each CPU gets the sampler's clocks.
    pub settings: Settings,
    /// They are attached in this order when the capture starts.
    pub tracepoints: Vec<Tracepoint>,
    /// These follow if the kernel has them all, and else the older ones do.
    pub newer_tracepoints: Vec<Tracepoint>,
    pub older_tracepoints: Vec<Tracepoint>,
    /// Those that will be [attached](Programs::descriptor) to perf events.
    pub perf_programs: Vec<&'static str>,
    pub uprobes: bool,
    /// The maps that need more than the one entry that they are built with.
    pub map_sizes: Vec<(&'static str, u32)>,
    /// In bytes, a power of two.
    pub ring_size: u32,
    /// The contents of the maps of these names.
    pub peeks: Vec<Key>,
    pub marks: Vec<Mark>,
    pub steps: Vec<Step>,
}

impl BpfConfig {
    /// Only what follows processes. `selected_only` is as in [`Settings`].
    pub fn new(depth: u32, selected_only: bool) -> Self {
        Self {
            settings: Settings {
                depth,
                outer_frames: outer_frames(depth as usize) as u32,
                selected_only: selected_only.into(),
                ..Settings::zeroed()
            },
            tracepoints: Vec::new(),
            newer_tracepoints: Vec::new(),
            older_tracepoints: Vec::new(),
            perf_programs: Vec::new(),
            uprobes: false,
            map_sizes: Vec::from_iter(selected_only.then_some(("SELECTED", MAX_SELECTED))),
            ring_size: 1 << 20,
            peeks: Vec::new(),
            marks: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// For programs that can interrupt one another, and so can't walk in the sampler's working memory.
    pub fn add_shared_slots(&mut self) {
        let maps = ["WORK", "NAME", "IDENTITY", "URL", "LOOKUP", "FACT", "ROUTE", "JOB"];
        self.map_sizes.extend(maps.map(|scratch| (scratch, 1 + SHARED_SLOTS)));
    }

    /// `has` says whether the kernel has a tracepoint.
    fn tracepoints_given(&self, has: impl Fn(&str) -> bool) -> Vec<Tracepoint> {
        let has_newer = self.newer_tracepoints.iter().all(|&(_, tracepoint)| has(tracepoint));
        [&self.tracepoints[..], if has_newer { &self.newer_tracepoints } else { &self.older_tracepoints }].concat()
    }
}

pub struct Programs {
    ebpf: Ebpf,
    clocks: Option<Clocks>,
    tracepoints: Vec<Tracepoint>,
    /// Until they are taken.
    pub uprobes: Option<UprobePrograms>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
}

impl Programs {
    /// Loads the programs and starts following processes.
    pub fn load(config: &BpfConfig) -> Result<Self> {
        host::require_capture()?;
        limits::lift();
        limits::require_descriptors(host::online_cpus()?.len() * CLOCKS_PER_CPU)?;
        let period = config.settings.period;
        let clocks = (period != 0).then(|| Clocks::open(period)).transpose()?;
        let verbose = log::log_enabled!(log::Level::Debug);
        // aya reads the kernel's BTF too, wanted or not.
        let read_kernel = || {
            let btf = btf::open()?;
            anyhow::Ok((btf::kernel_layout(&btf)?, config.tracepoints_given(|name| btf::has_tracepoint(&btf, name))))
        };
        let (kernel, mut loader) = both(read_kernel, EbpfLoader::new);
        let (kernel, tracepoints) = kernel?;
        let settings = Plain(Settings {
            kernel,
            pid_namespace: host::pid_namespace().unwrap_or(0),
            wake_at: (config.ring_size / 4).min(1 << 20),
            verbose: verbose.into(),
            ..config.settings
        });
        loader.btf(None).override_global("SETTINGS", &settings, true).map_max_entries("EVENTS", config.ring_size);
        for &(map, size) in &config.map_sizes {
            loader.map_max_entries(map, size);
        }
        let mut ebpf = loader.load(OBJECT).with_context(refused)?;
        fill(&mut ebpf, "LAYOUTS", versions::layouts())?;
        fill(&mut ebpf, "VALUE_LAYOUTS", versions::value_layouts())?;
        fill(&mut ebpf, "PEEKS", config.peeks.iter().copied())?;
        fill(&mut ebpf, "MARKS", config.marks.iter().copied())?;
        fill(&mut ebpf, "STEPS", config.steps.iter().copied())?;

        let mut names = config.perf_programs.clone();
        names.extend(LIFECYCLE.iter().chain(&tracepoints).map(|&(program, _)| program));
        names.extend(clocks.is_some().then_some(SAMPLER));
        let needed = ebpf.programs_mut().filter(|(name, _)| names.contains(name));
        verify_together(&mut needed.map(|(_, program)| program).collect::<Vec<_>>())?;
        attach(&mut ebpf, &LIFECYCLE)?;
        let uprobes = config.uprobes.then(|| UprobePrograms::load(OBJECT, &ebpf)).transpose()?;
        let logger = verbose.then(|| EbpfLogger::init(&mut ebpf)).transpose()?;
        Ok(Self { ebpf, clocks, tracepoints, uprobes, logger })
    }

    /// Attaches the tracepoints and the sampler.
    pub fn start(&mut self) -> Result<()> {
        attach(&mut self.ebpf, &self.tracepoints)?;
        let Some(clocks) = &mut self.clocks else { return Ok(()) };
        clocks.run(descriptor(&self.ebpf, SAMPLER)?).with_context(refused)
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

    /// Undoes [`Self::start`].
    pub fn stop(&mut self) -> Result<()> {
        if self.clocks.take().is_some() {
            <&mut PerfEvent>::try_from(program(&mut self.ebpf, SAMPLER)?)?.unload()?;
        }
        for (name, _) in &self.tracepoints {
            <&mut RawTracePoint>::try_from(program(&mut self.ebpf, name)?)?.unload()?;
        }
        Ok(())
    }

    /// Of one of [`BpfConfig::perf_programs`].
    pub fn descriptor(&self, name: &str) -> Result<OwnedFd> {
        descriptor(&self.ebpf, name)
    }

    pub fn take_map<T: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<T> {
        Ok(self.ebpf.take_map(name).with_context(|| format!("no {name} map"))?.try_into()?)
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

fn refused() -> String {
    let cause = refusals::explain().unwrap_or_else(|| "SELinux or AppArmor may be denying them".to_owned());
    format!("the kernel refused the BPF programs; {cause}")
}

/// Has the kernel check and compile a program.
fn verify(program: &mut Program) -> Result<()> {
    match program {
        Program::PerfEvent(program) => program.load().with_context(refused),
        Program::RawTracePoint(program) => program.load().with_context(refused),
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

fn descriptor(ebpf: &Ebpf, name: &str) -> Result<OwnedFd> {
    let program = ebpf.program(name).with_context(|| format!("no {name} program"))?;
    Ok(program.fd()?.as_fd().try_clone_to_owned()?)
}

fn attach(ebpf: &mut Ebpf, tracepoints: &[Tracepoint]) -> Result<()> {
    for (name, tracepoint) in tracepoints {
        <&mut RawTracePoint>::try_from(program(ebpf, name)?)?.attach(tracepoint).with_context(refused)?;
    }
    Ok(())
}

fn fill<T: Pod>(ebpf: &mut Ebpf, name: &str, values: impl IntoIterator<Item = T>) -> Result<()> {
    let mut array = Array::try_from(ebpf.map_mut(name).with_context(|| format!("no {name} map"))?)?;
    for (index, value) in (0..).zip(values) {
        array.set(index, Plain(value), 0)?;
    }
    Ok(())
}
