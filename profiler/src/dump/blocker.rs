//! What a system call is waiting for.

use serde::Serialize;

use super::descriptor::{self, OpenFile};
use super::sockets::Sockets;
use crate::linux::memory::Memory;
use crate::linux::task::{SystemCall, Task};
use crate::php::request::Private;

/// How many descriptors or children are looked at.
const MAX_OBJECTS: usize = 32;
const MAX_PATH: usize = 4096;

#[derive(Serialize)]
pub struct Blocker {
    pub syscall: String,
    pub objects: Vec<OpenFile>,
}

/// What a call's arguments name.
#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    Descriptor,
    /// A descriptor, and a lock on its file.
    Lock,
    /// A descriptor, then a `sockaddr` and its length.
    Address,
    /// An array of `pollfd` and its length.
    PollList,
    /// A limit, then three `fd_set`s.
    Sets,
    Epoll,
    /// A pid in this argument, which is not positive for any child.
    Child(usize),
    /// A path in this argument.
    Path(usize),
}

macro_rules! calls {
    ($number:expr; $($($name:ident)+ => $takes:expr,)*) => {
        match $number {
            $($(libc::$name => Some((stringify!($name), $takes)),)+)*
            _ => None,
        }
    };
}

fn lookup(number: i64) -> Option<(&'static str, Takes)> {
    #[cfg(target_arch = "x86_64")]
    if let Some(known) = calls! { number;
        SYS_poll => Takes::PollList,
        SYS_select => Takes::Sets,
        SYS_epoll_wait => Takes::Epoll,
        SYS_open SYS_stat SYS_lstat SYS_access SYS_unlink SYS_rename SYS_mkdir SYS_readlink => Takes::Path(0),
        SYS_pause SYS_vfork => Takes::Nothing,
    } {
        return Some(known);
    }
    calls! { number;
        SYS_read SYS_readv SYS_pread64 SYS_write SYS_writev SYS_pwrite64 SYS_recvfrom SYS_recvmsg SYS_sendto
        SYS_sendmsg SYS_accept SYS_accept4 SYS_fsync SYS_fdatasync SYS_ftruncate SYS_getdents64 SYS_ioctl
        SYS_fstat SYS_close SYS_copy_file_range => Takes::Descriptor,
        SYS_flock SYS_fcntl => Takes::Lock,
        SYS_connect => Takes::Address,
        SYS_ppoll => Takes::PollList,
        SYS_pselect6 => Takes::Sets,
        SYS_epoll_pwait SYS_epoll_pwait2 => Takes::Epoll,
        SYS_wait4 => Takes::Child(0),
        SYS_waitid => Takes::Child(1),
        SYS_openat SYS_newfstatat SYS_statx SYS_faccessat SYS_unlinkat SYS_mkdirat SYS_readlinkat => Takes::Path(1),
        SYS_nanosleep SYS_clock_nanosleep SYS_futex SYS_semop SYS_semtimedop SYS_msgrcv SYS_msgsnd SYS_rt_sigsuspend
        SYS_rt_sigtimedwait SYS_io_uring_enter SYS_clone SYS_clone3 SYS_mmap SYS_munmap
        SYS_restart_syscall => Takes::Nothing,
    }
}

impl Blocker {
    /// The thread must still be in the call.
    pub fn of(task: Task, &SystemCall { number, arguments }: &SystemCall, memory: &Memory, private: &Private) -> Self {
        let Some((name, takes)) = lookup(number) else {
            return Self { syscall: format!("system call {number}"), objects: Vec::new() };
        };
        let first = arguments[0] as i32;
        let all = |descriptors: Vec<i32>| -> Vec<OpenFile> {
            let open = descriptors.into_iter().filter(|&fd| fd >= 0).take(MAX_OBJECTS);
            open.filter_map(|fd| descriptor::describe(task, fd, private)).collect()
        };
        let objects = match takes {
            Takes::Nothing => Vec::new(),
            Takes::Descriptor => all(vec![first]),
            Takes::Lock => descriptor::lock(task, first, private).into_iter().collect(),
            Takes::Address => {
                let mut address = vec![0; (arguments[2] as u32 as usize).min(size_of::<libc::sockaddr_un>())];
                let mut objects = all(vec![first]);
                if memory.read(arguments[1], &mut address).is_some() {
                    objects.iter_mut().for_each(|object| object.connects_to(&address, private));
                }
                objects
            }
            // A `pollfd` is a word that starts with the descriptor.
            Takes::PollList => all(memory
                .words(arguments[0], arguments[1].min(1024) as usize)
                .iter()
                .map(|&word| word as i32)
                .collect()),
            Takes::Sets => all(in_sets(memory, first, &arguments[1..4])),
            Takes::Epoll => all(in_epoll(task, first)),
            Takes::Child(index) => descriptor::children(task, arguments[index] as i32).take(MAX_OBJECTS).collect(),
            Takes::Path(index) => memory
                .c_string(arguments[index], MAX_PATH)
                .map(|path| OpenFile::file(&path, private))
                .into_iter()
                .collect(),
        };
        Self { syscall: name.trim_start_matches("SYS_").to_owned(), objects }
    }

    /// The kernel's tables of sockets are slow to read, so this is left until the thread may have moved on.
    pub fn add_peers(&mut self, pid: u32, sockets: &Sockets) {
        self.objects.iter_mut().for_each(|object| object.add_peer(pid, sockets));
    }
}

fn in_sets(memory: &Memory, limit: i32, sets: &[u64]) -> Vec<i32> {
    let limit = limit.clamp(0, 1 << 16);
    let sets: Vec<_> = sets.iter().map(|&set| memory.words(set, (limit as usize).div_ceil(64))).collect();
    let has = |set: &Vec<u64>, fd: i32| set.get(fd as usize / 64).is_some_and(|word| word >> (fd % 64) & 1 != 0);
    (0..limit).filter(|&fd| sets.iter().any(|set| has(set, fd))).collect()
}

fn in_epoll(task: Task, epoll: i32) -> Vec<i32> {
    let info = task.file(&format!("fdinfo/{epoll}")).unwrap_or_default();
    info.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok()).collect()
}
