//! What the kernel says of a thread in /proc, and the proof that it has not run.

use std::fs;

use procfs::FromRead;
use procfs::process::{Stat, StatFlags};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    /// One of `libc::SYS_*`.
    pub number: i64,
    pub arguments: [u64; 6],
}

/// Those of a thread's user-mode registers that a walk needs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Registers {
    pub sp: u64,
    pub ip: u64,
    /// The one in which the VM keeps its opline; 0 where that isn't known.
    pub opline: u64,
    /// The one in which the tail-call VM passes it.
    pub tail_call_opline: u64,
    /// Those in which a C function gets its arguments; 0 where they aren't known.
    pub arguments: [u64; 6],
}

impl From<&libc::user_regs_struct> for Registers {
    #[cfg(target_arch = "x86_64")]
    fn from(all: &libc::user_regs_struct) -> Self {
        let arguments = [all.rdi, all.rsi, all.rdx, all.rcx, all.r8, all.r9];
        Self { sp: all.rsp, ip: all.rip, opline: all.r15, tail_call_opline: all.r13, arguments }
    }

    #[cfg(target_arch = "aarch64")]
    fn from(all: &libc::user_regs_struct) -> Self {
        let arguments = std::array::from_fn(|index| all.regs[index]);
        Self { sp: all.sp, ip: all.pc, opline: all.regs[28], tail_call_opline: all.regs[21], arguments }
    }
}

/// A thread that is off the CPU, and not waiting for it.
#[derive(Clone, Copy, Debug)]
pub struct Blocked {
    pub call: Option<SystemCall>,
    pub registers: Registers,
    pub switches: u64,
}

impl Task {
    /// A process's main thread. Any other thread's files can be reached in this way too.
    pub fn of(pid: u32) -> Self {
        Self { pid, tid: pid }
    }

    /// The threads of a process, in order.
    pub fn all(pid: u32) -> Vec<Self> {
        let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let mut tids: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        tids.sort_unstable();
        tids.into_iter().map(|tid| Self { pid, tid }).collect()
    }

    pub fn file(self, name: &str) -> Option<String> {
        let bytes = fs::read(format!("/proc/{}/task/{}/{name}", self.pid, self.tid)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// How many times it has left the CPU, willingly or not.
    pub fn switches(self) -> Option<u64> {
        let status = self.file("status")?;
        let count = |name| field(&status, name)?.parse::<u64>().ok();
        Some(count("voluntary_ctxt_switches:")? + count("nonvoluntary_ctxt_switches:")?)
    }

    /// The letter that `ps` shows.
    pub fn state(self) -> Option<char> {
        field(&self.file("status")?, "State:")?.chars().next()
    }

    /// On a CPU, or waiting for one.
    pub fn is_running(self) -> bool {
        self.file("syscall").is_some_and(|text| text.starts_with("running"))
    }

    /// Or is ending. One that was killed refuses ptrace at once, but is a zombie only when its memory is freed.
    pub fn has_ended(self) -> bool {
        let is_killed = |status: String| {
            let signals = ["SigPnd:", "ShdPnd:"].map(|name| u64::from_str_radix(field(&status, name)?, 16).ok());
            signals.into_iter().flatten().any(|pending| pending & 1 << (libc::SIGKILL - 1) != 0)
        };
        let flags = || Stat::from_read(self.file("stat")?.as_bytes()).ok().map(|stat| stat.flags);
        let ending = (StatFlags::PF_SIGNALED | StatFlags::PF_EXITING).bits();
        self.file("status").is_none_or(is_killed) || flags().is_none_or(|flags| flags & ending != 0)
    }

    /// Who has it under ptrace.
    pub fn tracer(self) -> Option<u32> {
        // The kernel names the tracer's thread.
        let tid = field(&self.file("status")?, "TracerPid:")?.parse().ok().filter(|&tid| tid != 0)?;
        let process = Self::of(tid).file("status").and_then(|status| field(&status, "Tgid:")?.parse().ok());
        process.or(Some(tid))
    }

    /// Its id in its own pid namespace.
    pub fn inner_tid(self) -> Option<u32> {
        field(&self.file("status")?, "NSpid:").map_or(Some(self.tid), |ids| ids.rsplit('\t').next()?.parse().ok())
    }

    /// What `read` gives, if the thread was blocked all the while.
    ///
    /// The kernel's `task_current_syscall` answers only for a thread that is off the CPU. To run between
    /// two such answers the thread would have to leave the CPU again, which is counted.
    pub fn while_asleep<T>(self, read: impl FnOnce(&Blocked) -> T) -> Option<T> {
        let switches = self.switches()?;
        let result = read(&parse_blocked(&self.file("syscall")?, switches)?);
        parse_blocked(&self.file("syscall")?, switches)?;
        (self.switches()? == switches).then_some(result)
    }
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

/// The text is `running`, or `-1 SP PC`, or a call's number, its six arguments, SP and PC.
fn parse_blocked(text: &str, switches: u64) -> Option<Blocked> {
    let mut words = text.split_whitespace();
    let number: i64 = words.next()?.parse().ok()?;
    let words: Vec<u64> = words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let (arguments, &[sp, ip]) = words.split_last_chunk()?;
    let call = arguments.try_into().ok().map(|arguments| SystemCall { number, arguments });
    Some(Blocked { call, registers: Registers { sp, ip, ..Registers::default() }, switches })
}
