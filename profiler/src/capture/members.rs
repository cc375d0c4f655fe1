//! Which of the processes that the programs report are in the target, and who they are.

use foldhash::HashMap;
use profiler_common::wire::Identity;

use crate::linux::placement::{Placement, Placements};
use crate::linux::process;
use crate::model::{Dictionary, Process, ProcessId, Text, Thread};
use crate::php::Binary;
use crate::php::versions::Version;
use crate::target::{CommandLine, Target, survey};

struct Member {
    id: ProcessId,
    version: Option<Version>,
    ended: bool,
}

pub struct Members {
    target: Target,
    by_pid: HashMap<u32, Member>,
    placements: Placements,
}

impl Members {
    pub fn new(target: Target) -> Self {
        Self { target, by_pid: HashMap::default(), placements: Placements::default() }
    }

    /// `None` outside the target.
    pub fn thread(&self, pid: u32, tid: u32) -> Option<Thread> {
        Some(Thread::new(self.by_pid.get(&pid)?.id, tid))
    }

    pub fn version(&self, pid: u32) -> Option<Version> {
        self.by_pid.get(&pid)?.version
    }

    /// Whether the process is in the target. `bytes` is what follows the record.
    pub fn identify(
        &mut self,
        identity: &Identity,
        bytes: &[u8],
        binary: Option<&Binary>,
        names: &mut Dictionary,
    ) -> bool {
        // A title can run on past the arguments, into what was the environment.
        let arguments = (identity.arguments as usize).saturating_sub(1).min(bytes.len());
        let end = memchr::memchr(0, &bytes[arguments..]).map_or(bytes.len(), |nul| arguments + nul);
        let command_line = CommandLine::new(&bytes[..end]);
        let placement = self.placements.of_seen(identity.pid, identity.parent, identity.cgroup);
        if !self.target.admits(&command_line, &placement) {
            self.by_pid.remove(&identity.pid);

            return false;
        }
        let name = identity.comm.split(|&byte| byte == 0).next().unwrap_or_default();
        self.insert(identity.pid, name, binary, &command_line, &placement, names);
        true
    }

    /// A process that was found in /proc, and may never run while it is profiled.
    pub fn add(&mut self, member: &survey::TargetProcess, names: &mut Dictionary) {
        let pid = member.php.pid;
        let binary = Some(&*member.php.binary);
        let name = process::stat(pid).map(|stat| stat.comm).unwrap_or_default();
        self.insert(pid, name.as_bytes(), binary, &member.command_line, &member.placement, names);
    }

    /// Gives the processes ids in a new dictionary.
    pub fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        // A process that has ended may have samples in the ring still, so it is dropped only the next time.
        self.by_pid.retain(|&pid, member| !std::mem::replace(&mut member.ended, !process::exists(pid)));
        for member in self.by_pid.values_mut() {
            member.id = names.processes.intern(old.processes[member.id].clone());
        }
    }

    fn insert(
        &mut self,
        pid: u32,
        name: &[u8],
        binary: Option<&Binary>,
        command_line: &CommandLine,
        placement: &Placement,
        names: &mut Dictionary,
    ) {
        let id = names.processes.intern(Process {
            pid,
            name: Text::new(name),
            php_version: Text::new(binary.map_or("", |binary| &binary.release)),
            pool: Text::new(command_line.pool()),
            container: Text::new(placement.short_container()),
            container_name: Text::new(&placement.container_name),
            pod: Text::new(&placement.pod),
        });
        self.by_pid.insert(pid, Member { id, version: binary.and_then(|binary| binary.version), ended: false });
    }
}
