//! What every thread in the target is doing, once. It needs ptrace rights, and no BPF.

mod blocker;
mod descriptor;
mod sockets;
mod text;
mod thread;

use std::io::{self, Write};
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail};
use foldhash::{HashMap, HashSet};
use profiler_common::maps::{Engine, Opcache};
use serde::Serialize;

use self::sockets::Sockets;
pub use self::thread::DumpOptions;
use self::thread::{DumpedProcess, DumpedThread, ThreadOutcome};
use crate::linux::process;
use crate::linux::ptrace::Pauser;
use crate::linux::task::Task;
use crate::linux::user::GET_ACCESS;
use crate::model::Text;
use crate::model::words::count;
use crate::output::ListFormat;
use crate::php::remote::ThreadReader;
use crate::php::{Finder, Hints, Overrides, Refusal};
use crate::target::Target;
use crate::target::survey::{TargetProcess, survey};

/// A thread stops only once it has a CPU. On a saturated host that wait is most of the time, so many
/// are waited for at once.
const READERS_PER_CPU: usize = 16;

#[derive(Default, Serialize)]
pub struct Dump {
    /// The one that has been at it longest comes first.
    pub threads: Vec<DumpedThread>,
    /// Workers that are between requests.
    pub idle: u64,
    pub problems: Vec<Problem>,
}

/// Why a process or a thread is missing.
#[derive(Serialize)]
pub struct Problem {
    pub pid: u32,
    pub problem: String,
}

pub fn run(target: &Target, overrides: Overrides, options: &DumpOptions, format: ListFormat) -> Result<ExitCode> {
    let survey = survey(target, &mut Finder::new(overrides))?;
    let denied = count(survey.denied.len() as u64, "process");
    match (survey.members.is_empty(), survey.denied.is_empty()) {
        (true, true) => bail!("no PHP process matches ({}); `phpbpf ps` lists what is running", target.describe()),
        (true, false) => bail!("{denied} couldn't be looked into, and no other is PHP; {GET_ACCESS}"),
        (false, false) => log::warn!("{denied} couldn't be looked into; {GET_ACCESS}"),
        (false, true) => {}
    }

    let dump = take(&survey.members, options);

    for Problem { pid, problem } in &dump.problems {
        log::warn!("process {pid}: {problem}");
    }
    if !dump.problems.is_empty() && dump.threads.is_empty() && dump.idle == 0 {
        bail!("no process could be read; the warnings say why");
    }
    let text = match format {
        ListFormat::Text => dump.to_string(),
        ListFormat::Json => serde_json::to_string_pretty(&dump)? + "\n",
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn take(members: &[TargetProcess], options: &DumpOptions) -> Dump {
    let mut dump = Dump::default();
    let parents: HashSet<u32> = members.iter().filter_map(|member| process::parent_of(member.php.pid)).collect();
    let sockets = Sockets::default();
    let pauser = Pauser::default();
    let mut opcaches = HashMap::default();
    // Each reader holds a descriptor.
    for members in members.chunks(256) {
        let mut subjects = Vec::new();
        for member in members {
            let pid = member.php.pid;
            let parent = process::stat(pid).as_ref().and_then(process::forked_from);
            let mut own = Opcache::default();
            let opcache = parent.map_or(&mut own, |parent| opcaches.entry(parent).or_default());
            match subject(member, parents.contains(&pid), opcache) {
                Ok(subject) => subjects.push(subject),
                Err(_) if Task::of(pid).has_ended() => {}
                Err(refusal) => dump.problems.push(Problem { pid, problem: refusal.to_string() }),
            }
        }
        let tasks: Vec<_> = subjects.iter().flat_map(|s| tasks(s).into_iter().map(move |task| (s, task))).collect();
        for (pid, seen) in
            in_parallel(&tasks, |&(subject, task)| (task.pid, subject.look(task, options, &sockets, &pauser)))
        {
            match seen {
                Ok(ThreadOutcome::Busy(thread)) => dump.threads.push(*thread),
                Ok(ThreadOutcome::Idle) => dump.idle += 1,
                Ok(ThreadOutcome::Nothing) => {}
                Err(problem) => dump.problems.push(Problem { pid, problem }),
            }
        }
    }
    dump.threads.sort_by(|a, b| {
        let rank = |thread: &DumpedThread| (thread.request.is_some(), thread.age_seconds.unwrap_or(0.0));
        rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal).then(a.tid.cmp(&b.tid))
    });
    dump
}

/// `opcache` is what has been found among its siblings.
fn subject(member: &TargetProcess, is_parent: bool, opcache: &mut Opcache) -> Result<DumpedProcess, Refusal> {
    let TargetProcess { php, command_line, placement } = member;
    let known = Engine { opcache: *opcache, ..php.binary.engine(php.id)? };
    let mut reader = ThreadReader::new(php, &php.inspect(known, Hints::default())?.engine)?;
    if let Some(thread_pointer) = reader.a_thread_pointer() {
        reader.engine = php.inspect(known, Hints { thread_pointer: Some(thread_pointer), started: false })?.engine;
    }
    if reader.engine.opcache.size != 0 {
        *opcache = reader.engine.opcache;
    }
    let text = |text: &str| Some(Text::new(text).to_string()).filter(|text| !text.is_empty());
    Ok(DumpedProcess {
        values: php.binary.version.ok_or(Refusal::Unsupported)?.value_layout(),
        reader,
        pid: php.pid,
        version: php.binary.release.clone(),
        command: Text::new(command_line.without_secrets()).to_string(),
        container: text(placement.short_container()),
        container_name: text(&placement.container_name),
        is_master: command_line.0.starts_with("php-fpm: master") || is_parent && php.binary.sapi != "cli",
    })
}

/// The threads that can be running PHP.
fn tasks(DumpedProcess { reader, pid, .. }: &DumpedProcess) -> Vec<Task> {
    if !reader.engine.has(Engine::THREADED | Engine::EMBEDDED) {
        return vec![Task { pid: *pid, tid: *pid }];
    }
    Task::all(*pid).into_iter().filter(|task| reader.globals(task.tid).0 != 0).collect()
}

/// The results come in no particular order.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let drain = || std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).map(&work).collect();
    let cpus = std::thread::available_parallelism().map_or(1, NonZero::get);
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, drain).ok();
        let others: Vec<_> = (1..items.len().min(cpus * READERS_PER_CPU).min(128)).filter_map(spawn).collect();
        let mut results: Vec<R> = drain();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}
