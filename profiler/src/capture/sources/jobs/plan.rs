//! Which watchpoints count a worker's jobs, given the four debug registers that a thread has.
//!
//! Two see all the calls of one function. Three see all the calls that one line makes, whatever their functions.

use profiler_common::marks::Role;

use crate::linux::debug_registers::Condition;
use crate::php::watch_points::{FunctionPoints, SitePoints};

pub const REGISTERS: usize = 4;

/// The BPF program that a watchpoint runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Entry,
    CallSite,
    Exit,
}

impl Program {
    pub const ALL: [Self; 3] = [Self::Entry, Self::CallSite, Self::Exit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Entry => "on_entry",
            Self::CallSite => "on_call_site",
            Self::Exit => "on_exit_from_call",
        }
    }
}

pub type Watch = (Program, Condition);

/// A marked function in one process.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// Of its `zend_function`.
    pub address: u64,
    /// The index of its mark.
    pub mark: usize,
    pub role: Role,
    pub points: FunctionPoints,
}

#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    pub functions: Vec<Function>,
    /// Where the first job that was seen was called from.
    pub site: Option<SitePoints>,
    /// A job has been called from somewhere else too, or the site makes too many other calls.
    pub is_site_unfit: bool,
    /// A pattern may match functions that are yet to be loaded.
    pub may_grow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ByFunction,
    BySite,
    /// The first call is awaited, to learn its site. Nothing sees its end yet.
    Waiting,
}

impl Knowledge {
    /// An exit comes first, so that a call that is under way keeps its end as the watchpoints change.
    pub fn plan(&self) -> (Method, Vec<Watch>) {
        let jobs: Vec<_> = self.jobs().collect();
        let entries = || jobs.iter().filter_map(|job| Some((Program::Entry, job.points.entry?)));
        let fits = 2 * jobs.len() <= REGISTERS && entries().count() == jobs.len();
        let is_site_better = !fits || self.may_grow && !self.is_site_unfit;
        if let Some(site) = self.site.filter(|_| is_site_better) {
            let [returned, threw] = site.exits.map(|exit| (Program::Exit, exit));
            return (Method::BySite, vec![returned, (Program::CallSite, site.call), threw]);
        }
        if !fits {
            // One register stays free for the first exit.
            return (Method::Waiting, entries().take(REGISTERS - 1).collect());
        }
        let exits = jobs.iter().map(|job| (Program::Exit, job.points.exit));
        let responses = self.functions.iter().filter(|function| function.role == Role::Respond);
        let responses = responses.filter_map(|function| Some((Program::Entry, function.points.entry?)));
        (Method::ByFunction, exits.chain(entries()).chain(responses).take(REGISTERS).collect())
    }

    /// Whether there are more functions than can be watched while their call site is awaited.
    pub fn may_miss_calls(&self) -> bool {
        let (method, watches) = self.plan();
        method == Method::Waiting && watches.len() < self.jobs().count()
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| matches!(function.role, Role::Job | Role::Accept))
    }

    /// It takes the place of another copy of the same function. False if it was known.
    pub fn add(&mut self, function: Function) -> bool {
        let old = self.functions.extract_if(.., |known| known.name == function.name).last();
        let is_new = old.is_none_or(|old| (old.address, old.points) != (function.address, function.points));
        self.functions.push(function);
        is_new
    }
}
