//! The kernel's structures. Rust has no CO-RE, so their offsets come from user space.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::{bpf_get_current_pid_tgid, bpf_get_current_task, bpf_probe_read_kernel};
use bytemuck::Pod;
use profiler_common::maps::FileKey;

use crate::maps::setting;

/// `PF_EXITING`
const EXITING: u32 = 4;
/// `MAX_PID_NS_LEVEL` is 32, but nobody nests that deep.
const PID_LEVELS: u32 = 8;
/// `sizeof(struct upid)`, which is a number and a namespace.
const UPID_SIZE: u32 = 16;

/// A field of a kernel structure, or zero.
#[inline(always)]
pub fn field<T: Pod>(base: u64, offset: u32) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    let address = base.wrapping_add(offset.into());
    // SAFETY: the helper fills all of `value`, with zeros if it fails, and any bytes are a valid `T`.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as *const _);
        value.assume_init()
    }
}

/// The address of a `task_struct`.
#[derive(Clone, Copy)]
pub struct Task(pub u64);

/// The address of an `mm_struct`.
#[derive(Clone, Copy)]
pub struct Mm(u64);

/// The current pid and tid, as user space knows them; 0 for the idle task and for one that it can't see.
#[inline(always)]
pub fn current_ids() -> (u32, u32) {
    if setting!(pid_namespace) != 0 {
        return (Task::current().pid(), Task::current().tid());
    }
    // SAFETY: the helper has no preconditions.
    let ids = unsafe { bpf_get_current_pid_tgid() };
    ((ids >> 32) as u32, ids as u32)
}

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no preconditions.
        Self(unsafe { bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        if setting!(pid_namespace) == 0 { field(self.0, setting!(kernel.task_tid)) } else { tid_in_namespace(self.0) }
    }

    #[inline(always)]
    pub fn pid(self) -> u32 {
        self.leader().tid()
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(field(self.0, setting!(kernel.task_leader)))
    }

    #[inline(always)]
    pub fn parent(self) -> Self {
        Self(field(self.0, setting!(kernel.task_parent)))
    }

    /// When the process started, in nanoseconds of `CLOCK_MONOTONIC`.
    #[inline(always)]
    pub fn started(self) -> u64 {
        field(self.leader().0, setting!(kernel.task_start_time))
    }

    /// The main thread's name; other threads can have their own.
    #[inline(always)]
    pub fn process_name(self) -> [u8; 16] {
        field(self.leader().0, setting!(kernel.task_comm))
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        field::<u32>(self.0, setting!(kernel.task_flags)) & EXITING != 0
    }

    /// 0 for a task that can run.
    #[inline(always)]
    pub fn state(self) -> u32 {
        field(self.0, setting!(kernel.task_state))
    }

    /// The address of one of its open files.
    #[inline(always)]
    pub fn file(self, descriptor: u32) -> u64 {
        let table = field(field(self.0, setting!(kernel.task_files)), setting!(kernel.files_table));
        field(field(table, setting!(kernel.table_files)), descriptor.wrapping_mul(8))
    }

    /// For a task that is exiting.
    #[inline(always)]
    pub fn was_last_thread(self) -> bool {
        field::<u32>(field(self.0, setting!(kernel.task_signal)), setting!(kernel.signal_live)) == 0
    }

    /// Of one that is ending, as `wait` gives it.
    #[inline(always)]
    pub fn exit_code(self) -> u32 {
        field(self.0, setting!(kernel.task_exit_code))
    }

    /// When the process's `ITIMER_PROF` expires, in its CPU time; 0 if it isn't set.
    #[inline(always)]
    pub fn cpu_timer(self) -> u64 {
        let offset = setting!(kernel.signal_cpu_timer);
        if offset == 0 { 0 } else { field(field(self.0, setting!(kernel.task_signal)), offset) }
    }

    /// The process's user and system time, as its timers count it: by whole ticks, on most kernels.
    #[inline(always)]
    pub fn timed_cpu(self) -> u64 {
        let signal = field(self.0, setting!(kernel.task_signal));
        let offset = setting!(kernel.signal_cpu_time);
        field::<u64>(signal, offset).wrapping_add(field(signal, offset + 8))
    }

    /// Its time on a CPU, up to the last switch or tick.
    #[inline(always)]
    pub fn run_time(self) -> u64 {
        field(self.0, setting!(kernel.task_run_time))
    }

    /// How often it has given up the CPU.
    #[inline(always)]
    pub fn sleeps(self) -> u64 {
        field(self.0, setting!(kernel.task_sleeps))
    }

    /// A number that grows whenever its working directory is set.
    #[inline(always)]
    pub fn directory_version(self) -> u32 {
        field(field(self.0, setting!(kernel.task_fs)), setting!(kernel.fs_sequence))
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        field(self.0, setting!(kernel.task_thread_pointer))
    }

    /// None for a kernel thread.
    #[inline(always)]
    pub fn mm(self) -> Option<Mm> {
        let mm = field(self.0, setting!(kernel.task_mm));
        (mm != 0).then_some(Mm(mm))
    }
}

impl Mm {
    #[inline(always)]
    pub fn start_code(self) -> u64 {
        field(self.0, setting!(kernel.mm_start_code))
    }

    /// It grows when a library is loaded.
    #[inline(always)]
    pub fn executable_pages(self) -> u64 {
        field(self.0, setting!(kernel.mm_exec_vm))
    }

    /// The address and length of the arguments.
    #[inline(always)]
    pub fn command_line(self) -> (u64, u64) {
        let start = field(self.0, setting!(kernel.mm_arg_start));
        (start, field::<u64>(self.0, setting!(kernel.mm_arg_end)).wrapping_sub(start))
    }

    /// The address at which the environment, which follows the arguments, ends.
    #[inline(always)]
    pub fn environment_end(self) -> u64 {
        field(self.0, setting!(kernel.mm_env_end))
    }

    #[inline(always)]
    pub fn executable(self) -> FileKey {
        let inode = field(field(self.0, setting!(kernel.mm_exe_file)), setting!(kernel.file_inode));
        FileKey {
            inode: field(inode, setting!(kernel.inode_number)),
            size: field(inode, setting!(kernel.inode_size)),
            mtime: field(inode, setting!(kernel.inode_mtime)),
        }
    }
}

/// As `pid_nr_ns`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn tid_in_namespace(task: u64) -> u32 {
    let pid: u64 = field(task, setting!(kernel.task_pid_struct));
    let deepest: u32 = field(pid, setting!(kernel.pid_level));
    for level in (0..PID_LEVELS).take_while(|&level| level <= deepest) {
        let upid = setting!(kernel.pid_numbers) + level * UPID_SIZE;
        if field::<u32>(field(pid, upid + 8), setting!(kernel.namespace_inode)) == setting!(pid_namespace) {
            return field(pid, upid);
        }
    }
    0
}

/// The `st_mode` of an open file.
#[inline(always)]
pub fn mode_of(file: u64) -> u32 {
    field::<u16>(field(file, setting!(kernel.file_inode)), setting!(kernel.inode_mode)).into()
}
