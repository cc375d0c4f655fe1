//! The keys and values of the BPF maps, and the programs' read-only settings.

use bytemuck::{Pod, Zeroable};

/// How many PHP processes can be followed at once.
pub const MAX_PROCESSES: u32 = 8192;
/// How many programs on uprobes or sockets can be under way on a CPU at once, each having preempted the last.
pub const SHARED_SLOTS: u32 = 4;
/// How many PHP versions the `LAYOUTS` map has room for.
pub const MAX_LAYOUTS: u32 = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    /// Between samples, in nanoseconds.
    pub period: u64,
    /// Send a [`NativeStack`](crate::native::NativeStack) with each CPU sample.
    pub native: u32,
    /// Waits are followed.
    pub wall: u32,
    pub kernel: KernelLayout,
    /// The inode of the pid namespace in which pids are to be given, or 0 for the initial one.
    pub pid_namespace: u32,
    /// Follow only the processes in the `SELECTED` map.
    pub selected_only: u32,
    pub depth: u32,
    /// User space is woken once the ring buffer holds this many bytes.
    pub wake_at: u32,
    pub verbose: u32,
    /// Every PHP that starts needs hooks, not only the servers.
    pub hooks_everywhere: u32,
    /// Bits of [`wanted`](crate::extras::wanted).
    pub extras: u32,
    /// Only jobs are requests, and those of a server are not.
    pub jobs_only: u32,
    /// The frames kept from the outer end of a stack that is deeper than `depth`.
    pub outer_frames: u32,
    /// Calls to other servers are followed.
    pub io: u32,
    /// Jobs are to be counted, so user space must hear of a worker at once.
    pub counts_jobs: u32,
    pub padding: u32,
}

/// Offsets in the running kernel's structures, from its BTF.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct KernelLayout {
    pub task_flags: u32,
    pub task_state: u32,
    pub task_stack: u32,
    pub task_files: u32,
    pub task_mm: u32,
    pub task_tid: u32,
    pub task_comm: u32,
    pub task_leader: u32,
    pub task_parent: u32,
    pub task_pid_struct: u32,
    pub task_signal: u32,
    pub task_run_time: u32,
    pub task_sleeps: u32,
    pub task_fs: u32,
    pub fs_sequence: u32,
    pub task_exit_code: u32,
    pub task_start_time: u32,
    pub task_thread_pointer: u32,
    pub signal_live: u32,
    pub signal_cpu_timer: u32,
    pub signal_cpu_time: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub namespace_inode: u32,
    pub mm_start_code: u32,
    pub mm_exec_vm: u32,
    pub mm_arg_start: u32,
    pub mm_arg_end: u32,
    pub mm_env_end: u32,
    pub mm_exe_file: u32,
    pub files_table: u32,
    pub table_files: u32,
    pub file_inode: u32,
    pub inode_mode: u32,
    pub inode_number: u32,
    pub inode_size: u32,
    pub inode_mtime: u32,
    pub file_private: u32,
    pub socket_sock: u32,
    pub sock_family: u32,
    pub sock_type: u32,
    pub sock_port: u32,
    pub sock_ipv4: u32,
    pub sock_backlog: u32,
    /// These five are 0 in a kernel that has IPv6 or unix sockets only as a module, or not at all.
    pub sock_ipv6: u32,
    pub unix_peer: u32,
    pub unix_address: u32,
    pub address_length: u32,
    pub address_name: u32,
    /// Where a task's user registers are on its kernel stack; 0 if `bpf_task_pt_regs` can say.
    pub stack_registers: u32,
}

/// Identifies an executable. The device is left out: on overlayfs, `stat` and the kernel disagree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct FileKey {
    pub inode: u64,
    pub size: u64,
    pub mtime: i64,
}

/// Where a process keeps its PHP. In `BINARIES`, addresses are relative to the start of the code;
/// in `ENGINES` they are absolute. An address that is unknown is 0 in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Engine {
    /// `executor_globals`; under [`Engine::THREADED`], its offset in a thread's TSRM storage.
    pub executor: u64,
    /// `sapi_globals`, likewise.
    pub sapi: u64,
    /// `core_globals`, likewise.
    pub core: u64,
    /// `zend_flf_functions`.
    pub frameless: u64,
    /// `execute_ex`, the interpreter's loop.
    pub interpreter: u64,
    /// `php_request_startup` and `zend_mm_shutdown`. In a host that may keep a script running from one request to
    /// the next, the start is `sapi_activate`.
    pub request_start: u64,
    pub request_end: u64,
    /// `zend_throw_exception_internal`.
    pub throw: u64,
    /// `GC_G(gc_active)` and `GC_G(gc_runs)`, in a process whose collector is watched.
    pub collecting: u64,
    pub collections: u64,
    /// `sapi_send_headers`, in a process that has a breakpoint there.
    pub headers: u64,
    /// `sapi_deactivate`, likewise. It ends a request that its script outlives.
    pub worker_end: u64,
    /// Non-zero if there was no room for those beside the two breakpoints at a request's ends.
    pub lacks_register: u64,
    /// User space's number for the watchpoints that count its jobs, or 0.
    pub job_watches: u64,
    /// User space's number for its breakpoints, or 0.
    pub hooks: u64,
    pub interpreter_size: u32,
    /// An index into `LAYOUTS`.
    pub layout: u32,
    /// A number that user space gives to the binary, and gets back in each [`Identity`](crate::wire::Identity).
    pub binary: u32,
    pub flags: u32,
    pub tls: TlsPath,
    pub opcache: Opcache,
}

impl Engine {
    /// The rest is filled in. Without this, a `BINARIES` entry only says that the file has been examined.
    pub const READY: u32 = 1;
    /// ZTS: each thread has its own globals.
    pub const THREADED: u32 = 1 << 1;
    /// PHP is a library, so the main thread needn't be the one that runs it.
    pub const EMBEDDED: u32 = 1 << 2;
    /// User space has looked at the running process: [`Engine::opcache`] and `JIT` can be relied on.
    pub const INSPECTED: u32 = 1 << 3;
    /// Code in opcache may be, or is, run by the JIT.
    pub const JIT: u32 = 1 << 4;
    /// It is PHP, but its globals can only be found while it runs.
    pub const PENDING: u32 = 1 << 5;
    /// `sapi` is known. Under `THREADED`, 0 is a valid offset.
    pub const HAS_SAPI: u32 = 1 << 6;

    /// The SAPI is php-fpm or php-cgi.
    pub const FASTCGI: u32 = 1 << 7;
    /// The SAPI is mod_php.
    pub const APACHE: u32 = 1 << 8;
    /// The SAPI is lsphp.
    pub const LITESPEED: u32 = 1 << 9;

    /// The SAPI is php-fpm.
    pub const FPM: u32 = 1 << 12;

    /// The VM is the tail-call one, which passes its opline from handler to handler as an argument.
    pub const TAIL_CALLS: u32 = 1 << 10;
    /// The VM keeps its opline in no fixed place, and seldom saves it.
    pub const HIDES_OPLINE: u32 = 1 << 11;

    #[inline(always)]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// Whether one watchpoint marks both ends of a request, which leaves a debug register for `headers`.
    #[inline(always)]
    pub fn watches_requests(&self) -> bool {
        self.headers != 0 && self.lacks_register != 0
    }

    /// Moves the addresses that lie in the binary.
    #[inline(always)]
    pub fn relocate(&mut self, by: u64) {
        let moved = |address: u64| if address == 0 { 0 } else { address.wrapping_add(by) };
        if !self.has(Self::THREADED) {
            self.executor = moved(self.executor);
            self.sapi = moved(self.sapi);
            self.core = moved(self.core);
        }
        self.request_start = moved(self.request_start);
        self.request_end = moved(self.request_end);
        self.throw = moved(self.throw);
        self.frameless = moved(self.frameless);
        self.interpreter = moved(self.interpreter);
    }
}

/// The way from a thread pointer to the thread's `tsrm_tls_entry`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct TlsPath {
    /// A pointer to the thread's table of pthread keys lies this far from the thread pointer.
    pub first: i32,
    /// The entry's address lies this far into the table.
    pub second: i32,
}

/// opcache's shared memory. What is compiled into it stays put until opcache restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Opcache {
    pub start: u64,
    pub size: u64,
    /// The same in all processes that share the memory, and in no other.
    pub id: u64,
    /// `zend_accel_shared_globals`, which counts the restarts.
    pub globals: u64,
    /// The value of its `start_time`. It differs if PHP has been unloaded and loaded again.
    pub start_time: u64,
    pub start_time_offset: u64,
    /// The address of two words that end the JIT's buffer, or 0: how far it is filled, and how far it
    /// was before any PHP was compiled.
    pub jit_positions: u64,
}

impl Opcache {
    /// The offsets of `oom_restarts`, `hash_restarts` and `manual_restarts`.
    pub const RESTARTS: [u32; 3] = [24, 32, 40];
}

/// Indexes into the per-CPU `COUNTERS` map.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Counter {
    RingFull,
    TableFull,
    AllocCall,
    Request,
    Socket,
    Route,
    FunctionCall,
    /// No loss: a selected process has started an executable that is known to be PHP.
    PhpStart,
    /// Nor this: a request that wasn't seen to start has sent its headers.
    Headers,
}

impl Counter {
    pub const ALL: [Self; 9] = [
        Self::RingFull,
        Self::TableFull,
        Self::AllocCall,
        Self::Request,
        Self::Socket,
        Self::Route,
        Self::FunctionCall,
        Self::PhpStart,
        Self::Headers,
    ];
}
