//! One thread. All that is said of it is read within one stretch of time in which it doesn't run.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use profiler_common::values::ValueLayout;
use profiler_common::wire::Phase;
use serde::Serialize;

use super::blocker::Blocker;
use super::sockets::Sockets;
use crate::linux::process;
use crate::linux::ptrace::{self, Pauser};
use crate::linux::task::{Registers, SystemCall, Task};
use crate::model::{FrameKind, Time};
use crate::php::remote::{self, ThreadReader, ThreadState};
use crate::php::request::Private;
use crate::php::values::{Value, Values};

/// For a thread that keeps waking, or that another tracer holds for a moment.
const PATIENCE: Duration = Duration::from_secs(1);

/// A process in the target.
pub struct DumpedProcess {
    pub reader: ThreadReader,
    pub values: ValueLayout,
    pub pid: u32,
    pub version: String,
    pub command: String,
    pub container: Option<String>,
    pub container_name: Option<String>,
    /// It forks the workers, and is not one.
    pub is_master: bool,
}

pub enum ThreadOutcome {
    Busy(Box<DumpedThread>),
    Idle,
    /// It has ended, or isn't a worker.
    Nothing,
}

#[derive(Serialize)]
pub struct DumpedThread {
    pub pid: u32,
    pub tid: u32,
    pub version: String,
    pub command: String,
    pub container: Option<String>,
    pub container_name: Option<String>,
    pub state: Activity,
    pub request: Option<DumpedRequest>,
    /// Of the request, or else of the process.
    pub age_seconds: Option<f64>,
    pub heap: Option<HeapUsage>,
    pub blocked_on: Option<Blocker>,
    /// What it has asked of another server.
    pub statement: Option<DumpedStatement>,
    /// The leaf first.
    pub stack: Vec<DumpedCall>,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Activity {
    /// On a CPU, or waiting for one.
    Running,
    Blocked,
    /// By a signal or a debugger.
    Stopped,
}

#[derive(Serialize)]
pub struct DumpedRequest {
    pub method: String,
    pub path: String,
    pub query: Option<String>,
    pub cookie: Option<String>,
}

/// With its values masked.
#[derive(Serialize)]
pub struct DumpedStatement {
    pub kind: String,
    pub text: String,
}

/// In bytes, as `memory_get_usage()` and `memory_get_peak_usage()` count.
#[derive(Serialize)]
pub struct HeapUsage {
    pub size: u64,
    pub peak: u64,
}

#[derive(Serialize)]
pub struct DumpedCall {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locals: Option<Vec<Variable>>,
}

#[derive(Serialize)]
pub struct Variable {
    pub name: String,
    pub value: Value,
}

impl DumpedProcess {
    /// The error says why the thread couldn't be read.
    pub fn look(
        &self,
        task: Task,
        options: &DumpOptions,
        sockets: &Sockets,
        pauser: &Pauser,
    ) -> Result<ThreadOutcome, String> {
        let start = Instant::now();
        loop {
            let asleep = task.while_asleep(|blocked| {
                let state = if matches!(task.state(), Some('T' | 't')) { Activity::Stopped } else { Activity::Blocked };
                self.read(task, state, blocked.registers, blocked.call, options)
            });
            let paused =
                || pauser.while_paused(task, |registers| self.read(task, Activity::Running, registers, None, options));
            let seen = if asleep.is_none() && task.is_running() { paused().map(Some) } else { Ok(asleep) };
            let error = match seen {
                Ok(Some(mut seen)) => {
                    if let ThreadOutcome::Busy(thread) = &mut seen
                        && let Some(blocker) = &mut thread.blocked_on
                    {
                        blocker.add_peers(self.pid, sockets);
                    }
                    return Ok(seen);
                }
                _ if task.has_ended() => return Ok(ThreadOutcome::Nothing),
                Ok(None) => None,
                Err(error) => Some(error),
            };
            if start.elapsed() > PATIENCE {
                return Err(format!("thread {} couldn't be read: {}", task.tid, ptrace::explain(task, error)));
            }
            std::thread::sleep(start.elapsed() / 8);
        }
    }

    fn read(
        &self,
        task: Task,
        state: Activity,
        registers: Registers,
        call: Option<SystemCall>,
        options: &DumpOptions,
    ) -> ThreadOutcome {
        let Some(thread_state) = self.reader.thread_state(task.tid, registers) else { return ThreadOutcome::Nothing };
        if !thread_state.in_request {
            // Without ZTS, only one thread of a process is the worker.
            let is_worker = task.tid == task.pid || thread_state.globals.0 != 0;
            return if is_worker && !self.is_master { ThreadOutcome::Idle } else { ThreadOutcome::Nothing };
        }
        let memory = &self.reader.memory;
        let (executor, sapi) = thread_state.globals;
        let request = thread_state.method.as_ref().zip(thread_state.path.as_ref()).map(|(method, path)| {
            let (query, cookie) = options.private.read(memory, sapi);
            DumpedRequest { method: method.to_string(), path: path.to_string(), query, cookie }
        });
        let age = match thread_state.request_start {
            // A script's time is set only when it asks for it.
            _ if request.is_none() => process::age(task.pid),
            Time(0) => None,
            Time(start) => {
                SystemTime::UNIX_EPOCH.elapsed().ok().map(|now| now.saturating_sub(Duration::from_micros(start)))
            }
        };
        let heap = self.values.heap_usage(executor, |address| memory.word(address));
        let statement = remote::statement(memory, self.values, &thread_state);
        ThreadOutcome::Busy(Box::new(DumpedThread {
            pid: task.pid,
            tid: task.tid,
            version: self.version.clone(),
            command: self.command.clone(),
            container: self.container.clone(),
            container_name: self.container_name.clone(),
            state,
            request,
            age_seconds: age.map(|age| age.as_secs_f64()),
            heap: heap.map(|(size, peak)| HeapUsage { size, peak }),
            blocked_on: call.map(|call| Blocker::of(task, &call, memory, &options.private)),
            statement: statement.map(|(kind, text)| DumpedStatement { kind: kind.to_string(), text: text.to_string() }),
            stack: self.stack(&thread_state, options.locals && thread_state.phase != Phase::Startup),
        }))
    }

    fn stack(&self, thread_state: &ThreadState, with_locals: bool) -> Vec<DumpedCall> {
        let mut values = Values::new(&self.reader.memory, self.values);
        let calls = thread_state.frames.iter().zip(&thread_state.addresses).rev().map(|((frame, line), &address)| {
            let variables = (with_locals && address != 0).then(|| values.variables(address)).flatten();
            DumpedCall {
                function: if frame.kind == FrameKind::Script { "<main>".to_owned() } else { frame.name.to_string() },
                file: Some(frame.file.to_string()).filter(|file| !file.is_empty()),
                line: Some(*line).filter(|&line| line != 0),
                locals: variables.map(|all| all.into_iter().map(|(name, value)| Variable { name, value }).collect()),
            }
        });
        calls.collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct DumpOptions {
    pub locals: bool,
    pub private: Private,
}
