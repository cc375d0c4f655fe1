//! The threads whose calls are being counted, and their debug registers.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use aya::maps::{HashMap as BpfMap, MapData};
use foldhash::HashMap;
use profiler_common::function_calls::CountedThread;
use profiler_common::maps::Engine;
use profiler_common::values::at;

use crate::bpf::programs::{BpfConfig, Plain, Programs};
use crate::linux::debug_registers::{self, Condition};
use crate::linux::memory::Memory;
use crate::linux::perf;
use crate::linux::ptrace::PtraceHandle;
use crate::linux::task::Task;
use crate::linux::thread_pointers::thread_pointers;
use crate::model::{Loss, Losses};
use crate::php::PhpProcess;

const PROGRAMS: [&str; 3] = ["on_frame_change", "on_counted_headers", "on_counted_end"];
const MAX_THREADS: u32 = 4096;
/// About a second of one thread's calls.
const RING_SIZE: u32 = 16 << 20;
/// The program visits a call's nearest frames one by one, and none of them may be cut.
const LEAST_DEPTH: u32 = 16;

pub struct Watchpoints {
    programs: [OwnedFd; 3],
    /// Breakpoints are set at the headers and the end of a request too.
    marks_requests: bool,
    counted: BpfMap<MapData, u32, Plain<CountedThread>>,
    processes: HashMap<u32, Watched>,
    /// How often a watchpoint has fired without running its program.
    pub missed: u64,
}

struct Watched {
    php: PhpProcess,
    engine: Engine,
    /// By tid, the watchpoint first.
    threads: HashMap<u32, Vec<OwnedFd>>,
}

impl Watchpoints {
    pub fn require(config: &mut BpfConfig) {
        config.perf_programs.extend(PROGRAMS);
        config.ring_size = RING_SIZE;
        config.map_sizes.push(("COUNTED", MAX_THREADS));
        config.settings.depth = config.settings.depth.max(LEAST_DEPTH);
    }

    pub fn new(programs: &mut Programs, marks_requests: bool) -> Result<Self> {
        let [on_change, on_headers, on_end] = PROGRAMS.map(|name| programs.descriptor(name));
        Ok(Self {
            programs: [on_change?, on_headers?, on_end?],
            marks_requests,
            counted: programs.take_map("COUNTED")?,
            processes: HashMap::default(),
            missed: 0,
        })
    }

    /// The process must be seized. `main_pointer` is the thread pointer of its main thread, if that is known.
    pub fn attach(
        &mut self,
        ptrace: &PtraceHandle,
        php: &PhpProcess,
        engine: Engine,
        main_pointer: Option<u64>,
    ) -> Result<()> {
        self.processes.insert(php.pid, Watched { php: php.clone(), engine, threads: HashMap::default() });
        let added = self.add_threads(ptrace, php.pid, main_pointer)?;
        ensure!(added > 0, "none of its threads was found to run PHP");
        Ok(())
    }

    /// Under ZTS. Each has run for a moment uncounted.
    pub fn add_new_threads(&mut self, ptrace: &PtraceHandle, losses: &mut Losses) {
        let threaded = self.processes.iter().filter(|(_, watched)| watched.php.binary.threaded);
        for pid in threaded.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            if self.add_threads(ptrace, pid, None).is_ok_and(|added| added > 0) {
                losses.add(Loss::Unwatched, 1);
            }
        }
    }

    pub fn detach(&mut self, ptrace: &PtraceHandle, pid: u32) {
        let Some(watched) = self.processes.remove(&pid) else { return };
        for (tid, events) in watched.threads {
            events.iter().for_each(|event| drop(perf::set_enabled(event, false)));
            let fired = events.first().and_then(perf::count).unwrap_or(0);
            let hits = self.counted.get(&tid, 0).map_or(fired, |counted| counted.0.hits);
            self.missed += fired.saturating_sub(hits);
            let _ = self.counted.remove(&tid);
        }
        ptrace.remove_probes(pid);
    }

    /// Gives how many there were that had no watchpoint.
    fn add_threads(&mut self, ptrace: &PtraceHandle, pid: u32, main_pointer: Option<u64>) -> Result<usize> {
        let Some(Watched { php, engine, threads }) = self.processes.get_mut(&pid) else { return Ok(0) };
        let layout = php.binary.version.context("its version is unknown")?.layout();
        let unwatched = || {
            let mut pointers: HashMap<_, _> = thread_pointers(pid).into_iter().collect();
            pointers.extend(main_pointer.map(|pointer| (pid, pointer)));
            pointers.into_iter().filter(|(tid, _)| !threads.contains_key(tid)).collect()
        };
        let executors: Vec<_> = php.executors(engine, &Memory::open(pid)?, unwatched).collect();
        for &(tid, executor) in &executors {
            let address = at(executor, layout.eg_frame);
            self.counted.insert(
                tid,
                Plain(CountedThread::new(address, layout.frame_caller, layout.call_generator)),
                0,
            )?;
            let boundaries = ["sapi_send_headers", "zend_mm_shutdown"]
                .map(|name| php.function(name).filter(|_| self.marks_requests).map(Condition::Execute));
            let conditions = [Some(Condition::Write { address, length: 8 })].into_iter().chain(boundaries);
            let events = threads.entry(tid).or_default();
            for (condition, program) in conditions.zip(&self.programs) {
                match condition.map(|condition| debug_registers::run(tid, condition, program)).transpose() {
                    Ok(event) => events.extend(event),
                    Err(_) if (Task { pid, tid }).has_ended() => {}
                    Err(error) => return Err(error.into()),
                }
            }
            ptrace.guard_events(pid, &events.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        }
        Ok(executors.len())
    }
}
