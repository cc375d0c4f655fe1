//! One thread. All that is said of it is read within one spell in which it doesn't run.

use std::time::{Duration, Instant, SystemTime};

use profiler_common::values::ValueLayout;
use profiler_common::wire::Phase;
use serde::Serialize;

use super::Options;
use super::blocker::Blocker;
use super::sockets::Sockets;
use crate::linux::process;
use crate::linux::ptrace::{self, Pauser};
use crate::linux::task::{Registers, SystemCall, Task};
use crate::model::{FrameKind, Time};
use crate::php::remote::{Moment, Reader};
use crate::php::values::{Value, Values};

/// For a thread that keeps waking, or that another tracer holds for a moment.
const PATIENCE: Duration = Duration::from_secs(1);

/// A process in the target.
pub struct Subject {
    pub reader: Reader,
    pub values: ValueLayout,
    pub pid: u32,
    pub version: String,
    pub command: String,
    pub container: Option<String>,
    /// It forks the workers, and is not one.
    pub is_master: bool,
}

pub enum Seen {
    Busy(Box<Thread>),
    Idle,
    /// It has ended, or isn't a worker.
    Nothing,
}

#[derive(Serialize)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub version: String,
    pub command: String,
    pub container: Option<String>,
    pub state: State,
    pub request: Option<Request>,
    /// Of the request, or else of the process.
    pub age_seconds: Option<f64>,
    pub heap: Option<Heap>,
    pub blocked_on: Option<Blocker>,
    /// The leaf first.
    pub stack: Vec<Call>,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// On a CPU, or waiting for one.
    Running,
    Blocked,
    /// By a signal or a debugger.
    Stopped,
}

#[derive(Serialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: Option<String>,
    pub cookie: Option<String>,
}

/// In bytes, as `memory_get_usage()` and `memory_get_peak_usage()` count.
#[derive(Serialize)]
pub struct Heap {
    pub size: u64,
    pub peak: u64,
}

#[derive(Serialize)]
pub struct Call {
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

impl Subject {
    /// The error says why the thread couldn't be read.
    pub fn look(&self, task: Task, options: &Options, sockets: &Sockets, pauser: &Pauser) -> Result<Seen, String> {
        let start = Instant::now();
        loop {
            let asleep = task.while_asleep(|blocked| {
                let state = if matches!(task.state(), Some('T' | 't')) { State::Stopped } else { State::Blocked };
                self.read(task, state, blocked.registers, blocked.call, options)
            });
            let paused =
                || pauser.while_paused(task, |registers| self.read(task, State::Running, registers, None, options));
            let seen = if asleep.is_none() && task.is_running() { paused().map(Some) } else { Ok(asleep) };
            let error = match seen {
                Ok(Some(mut seen)) => {
                    if let Seen::Busy(thread) = &mut seen {
                        thread.blocked_on.iter_mut().for_each(|blocker| blocker.add_peers(self.pid, sockets));
                    }
                    return Ok(seen);
                }
                _ if task.has_ended() => return Ok(Seen::Nothing),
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
        state: State,
        registers: Registers,
        call: Option<SystemCall>,
        options: &Options,
    ) -> Seen {
        let Some(moment) = self.reader.moment(task.tid, registers) else { return Seen::Nothing };
        if !moment.in_request {
            // Without ZTS, only one thread of a process is the worker.
            let is_worker = task.tid == task.pid || moment.globals.0 != 0;
            return if is_worker && !self.is_master { Seen::Idle } else { Seen::Nothing };
        }
        let (memory, (executor, sapi)) = (&self.reader.memory, moment.globals);
        let request = moment.method.as_ref().zip(moment.path.as_ref()).map(|(method, path)| {
            let (query, cookie) = options.private.read(memory, sapi);
            Request { method: method.to_string(), path: path.to_string(), query, cookie }
        });
        let age = match moment.request_start {
            // A script's time is set only when it asks for it.
            _ if request.is_none() => process::age(task.pid),
            Time(0) => None,
            Time(start) => {
                SystemTime::UNIX_EPOCH.elapsed().ok().map(|now| now.saturating_sub(Duration::from_micros(start)))
            }
        };
        let heap = self.values.heap_usage(executor, |address| memory.word(address));
        Seen::Busy(Box::new(Thread {
            pid: task.pid,
            tid: task.tid,
            version: self.version.clone(),
            command: self.command.clone(),
            container: self.container.clone(),
            state,
            request,
            age_seconds: age.map(|age| age.as_secs_f64()),
            heap: heap.map(|(size, peak)| Heap { size, peak }),
            blocked_on: call.map(|call| Blocker::of(task, &call, memory, &options.private)),
            stack: self.stack(&moment, options.locals && moment.phase != Phase::Startup),
        }))
    }

    fn stack(&self, moment: &Moment, with_locals: bool) -> Vec<Call> {
        let mut values = Values::new(&self.reader.memory, self.values);
        let calls = moment.frames.iter().zip(&moment.addresses).rev().map(|((frame, line), &address)| {
            let variables = (with_locals && address != 0).then(|| values.variables(address)).flatten();
            Call {
                function: if frame.kind == FrameKind::Script { "<main>".to_owned() } else { frame.name.to_string() },
                file: Some(frame.file.to_string()).filter(|file| !file.is_empty()),
                line: Some(*line).filter(|&line| line != 0),
                locals: variables.map(|all| all.into_iter().map(|(name, value)| Variable { name, value }).collect()),
            }
        });
        calls.collect()
    }
}
