//! Reads from outside what the programs can't, since the thread doesn't run: which request it is asleep in, and its route.

use foldhash::HashSet;
use profiler_common::lookup::ROUTE_STEPS;
use profiler_common::marks::{Role, marked};
use profiler_common::waits::Wait;

use crate::capture::decoder::Decoder;
use crate::capture::requests::Subject;
use crate::capture::source::Context;
use crate::linux::memory::Memory;
use crate::linux::task::Task;
use crate::model::Method;
use crate::php::lookups::read_remotely;
use crate::php::remote::{ThreadReader, ThreadState};
use crate::php::{PhpProcess, request};

/// The request of a thread that was asleep at the attach, and whether it is a job.
pub fn find_request(php: &PhpProcess, state: &ThreadState, decoder: &mut Decoder) -> Option<(Subject, bool)> {
    if let Some(method) = state.method.as_ref().filter(|_| !decoder.requests.are_jobs_only()) {
        return Some((decoder.requests.subject(Method::new(method.as_bytes()), &state.url, &mut decoder.names), false));
    }
    let marks = &decoder.namer.marks;
    let frames = state.frames.iter().zip(&state.addresses);
    let mut of_jobs = frames.filter_map(|((frame, _), &address)| {
        let index =
            marks.functions.iter().position(|one| one.role != Role::Hook && one.pattern.matches(&frame.name))?;
        Some((index, frame, address))
    });
    let first = of_jobs.next()?;
    decoder.requests.add_worker(php.pid);
    let (index, frame, address) =
        [first].into_iter().chain(of_jobs).find(|found| marks.functions[found.0].role == Role::Job)?;
    let memory = Memory::open(php.pid).ok()?;
    let first_step = marks.functions[index].mark.on_entry.into();
    let facts = read_remotely(
        &memory,
        php.binary.version?.value_layout(),
        &marks.trees,
        first_step,
        [state.globals.0, address],
    )?;
    Some((decoder.job_subject(marked(0, index as u32), &facts, frame.name.clone())?, true))
}

/// The long waits, by their threads and starts, whose routes have been read.
#[derive(Default)]
pub struct SleepingRoutes(HashSet<(u32, u64)>);

impl SleepingRoutes {
    pub fn keep_only(&mut self, waits: &[Wait]) {
        let going_on: HashSet<_> = waits.iter().map(|wait| (wait.tid, wait.since)).collect();
        self.0.retain(|wait| going_on.contains(wait));
    }

    /// Once for each wait. A request that is stuck may never send its headers.
    pub fn read(&mut self, wait: &Wait, context: &mut Context) {
        let is_of_server = wait.has_url != 0 && !context.decoder.requests.is_idle(wait.pid, Default::default());
        if is_of_server && self.0.insert((wait.tid, wait.since)) {
            read_route(wait, context);
        }
    }
}

fn read_route(wait: &Wait, Context { decoder, tracker, .. }: &mut Context) -> Option<()> {
    let owner = decoder.owner(wait.pid, wait.tid, true, wait.request_time)?;
    let engine = tracker.engines.ready(wait.pid)?;
    let php = tracker.binaries.find(wait.pid)?;
    let layout = php.binary.version?.value_layout();
    let reader = ThreadReader::new(&php, &engine).ok()?;
    let (executor, sapi) = reader.globals(wait.tid);
    let (facts, host) = Task { pid: wait.pid, tid: wait.tid }.while_asleep(|_| {
        // It may have gone on to another request since the wait was seen.
        let (_, url) = request::method_and_url(&reader.memory, engine.flags, sapi)?;
        let subject = owner.1.url.map(|url| &decoder.names.urls[url]);
        subject.filter(|subject| subject.split('?').next() == Some(&request::path_of(&url)))?;
        let facts = read_remotely(&reader.memory, layout, &decoder.namer.marks.trees, ROUTE_STEPS, [executor, 0])?;
        Some((facts, request::host(&reader.memory, engine.flags, sapi)))
    })??;
    decoder.name_route(owner, &facts, &host);
    Some(())
}
