//! What the programs remember of a thread, and how they ask user space about its process.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, LruHashMap};
use profiler_common::maps::{Counter, Engine, MAX_PROCESSES};
use profiler_common::response::{Death, Errors};
use profiler_common::wire::{Notice, Tag};

use crate::kernel::Task;
use crate::last_send::LastSend;
use crate::maps::{BINARIES, ENGINES, WAITS, count, send_now};

pub const SECOND: u64 = 1_000_000_000;

#[repr(C)]
pub struct Thread {
    /// Unique to this thread until it execs.
    pub first_seen: u64,
    /// The hash in the last `Identity` sent.
    pub identity: u64,
    pub next_identity_check: u64,
    /// Non-zero if that identity is outside the target.
    pub ignored: u64,
    /// The hash of the last `Url` sent, or 0, and the epoch of the request that it was read in.
    pub url: u64,
    pub request: u64,
    /// Of a request that has no time of its own: the timer that it set, and the latest time at which it can have begun.
    pub request_timer: u64,
    pub request_seen: u64,
    /// Its count of sleeps when that request was last seen, if another could have the same timer; else 0.
    pub request_sleeps: u64,
    /// Likewise one more than the version of its working directory, once that request's script has been seen.
    pub request_directory: u64,
    /// Non-zero from a request's reported start, or the first sight of its script, until its reported end.
    pub has_begun: u32,
    /// Non-zero from the reported end of a request that its script outlives, until the next one's start.
    pub has_ended: u32,
    /// Non-zero while user space has its request's start and URL from a hook, and will hear when its headers are sent.
    pub is_counted: u32,
    /// Of that request: what PHP had noted of errors before it, and its status and death as its headers were sent.
    pub errors_before: Errors,
    pub status: u16,
    pub death: Death,
    /// Its `memory_limit` then, or 0.
    pub memory_limit: u64,
    /// When a sample next reads its request's route, and how long after the last that is.
    pub next_route: u64,
    pub route_interval: u64,
    /// The start of the job that it is in, unless that is in a Fiber; else 0.
    pub job_start: u64,
    /// Non-zero if that job began as a function that accepts jobs returned.
    pub is_job_accepted: u32,
    /// Non-zero once a job of its own has been counted.
    pub has_jobs: u32,
    pub next_sighting: u64,
    /// How often the watchpoints for jobs have fired since `hits_since`.
    pub hits: u32,
    pub hits_since: u64,
    /// The `zend_mm_heap` that it last used.
    pub heap: u64,
    /// Under an allocation trace: until when the last reading of its globals can be used again.
    pub prepared_until: u64,
    /// The last of the random numbers that its allocations have drawn.
    pub draw: u64,
    /// Where the `posix_memalign` that it is in will put its block.
    pub result_at: u64,
    /// When the cycle collector started, while it runs.
    pub collecting_since: u64,
    next_notice: u64,
    /// The amount of code in the process when user space was last asked if it is PHP.
    executable_pages: u64,
    /// Samples since then, which are a loss if the answer is yes.
    pub missed: u64,
    pub last_send: LastSend,
}

/// By tid. An entry that is evicted is simply made again.
#[map]
static THREADS: LruHashMap<u32, Thread> = LruHashMap::with_max_entries(MAX_PROCESSES, 0);

/// All zeros. A new entry is too large for the stack.
#[map]
static BLANK: Array<Thread> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn forget(tid: u32) {
    let _ = THREADS.remove(tid);
    let _ = WAITS.remove(tid);
}

#[inline(always)]
pub fn send_notice(pid: u32, thread_pointer: u64) -> bool {
    send_now(bytemuck::bytes_of(&Notice { tag: Tag::Notice, pid, thread_pointer }))
}

impl Thread {
    /// The current thread.
    #[inline(always)]
    pub fn get(tid: u32, now: u64) -> Option<&'static mut Self> {
        Self::existing(tid).or_else(|| {
            add_thread(tid, now);
            Self::existing(tid)
        })
    }

    /// The current thread, if it has been seen.
    #[inline(always)]
    pub fn existing(tid: u32) -> Option<&'static mut Self> {
        // SAFETY: only the thread itself writes to its entry.
        THREADS.get_ptr_mut(tid).map(|thread| unsafe { &mut *thread })
    }

    /// When to do again what matters most while a thread is young: the wait doubles, up to a second.
    #[inline(always)]
    pub fn backed_off(&self, now: u64) -> u64 {
        now + now.wrapping_sub(self.first_seen).min(SECOND)
    }

    /// Asks user space to look at the process, unless it has just been asked.
    #[inline(always)]
    pub fn ask(&mut self, pid: u32, now: u64) {
        if now >= self.next_notice {
            self.next_notice = self.backed_off(now);
            send_notice(pid, Task::current().thread_pointer());
        }
    }

    /// The PHP in the thread's process, if it is known to have one.
    #[inline(always)]
    pub fn engine(&mut self, pid: u32, now: u64) -> Option<&'static Engine> {
        // SAFETY: a value that user space replaces stays readable, and every address in it is checked on use.
        let find = || unsafe { ENGINES.get(pid) };
        let engine = find().or_else(|| {
            self.adopt(pid, now);
            find()
        })?;
        if engine.has(Engine::PENDING) {
            self.missed += 1;
            self.ask(pid, now);
        }
        if !engine.has(Engine::READY) {
            return None;
        }
        Some(engine)
    }

    /// Enters the process in `ENGINES` if its executable is PHP. If not, PHP may yet be in a library.
    #[inline(always)]
    fn adopt(&mut self, pid: u32, now: u64) {
        let task = Task::current();
        let Some(mm) = task.mm().filter(|_| !task.is_exiting()) else { return };
        if adopt_executable(pid) != 0 {
            return;
        }
        let pages = mm.executable_pages();
        if pages != self.executable_pages && now >= self.next_notice {
            self.executable_pages = pages;
            self.missed = 0;
            self.ask(pid, now);
        }
        self.missed += 1;
    }
}

/// Apart from its callers, since on Linux 5.10 their stack and the walk's must fit in 512 bytes together.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn add_thread(tid: u32, now: u64) -> u32 {
    // The hook that removes the entry may have run already, and the tid will be another's.
    if Task::current().is_exiting() {
        return 0;
    }
    let Some(blank) = BLANK.get(0) else { return 0 };
    let _ = THREADS.insert(tid, blank, 0);
    Thread::existing(tid).map(|thread| thread.first_seen = now).is_some().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn adopt_executable(pid: u32) -> u32 {
    let Some(mm) = Task::current().mm() else { return 0 };
    // SAFETY: the value is only copied.
    let Some(&(mut engine)) = (unsafe { BINARIES.get(mm.executable()) }) else { return 0 };
    // In the middle of an exec, the new executable has no address yet.
    let start_code = mm.start_code();
    if !engine.has(Engine::READY | Engine::PENDING) || start_code == 0 {
        return 0;
    }
    engine.relocate(start_code);
    #[allow(clippy::needless_borrows_for_generic_args, reason = "a copy would take scarce stack")]
    if ENGINES.insert(pid, &engine, aya_ebpf::bindings::BPF_NOEXIST.into()).is_err() && ENGINES.get_ptr(pid).is_none() {
        count(Counter::TableFull, 1);
    }
    1
}
