//! Everything that events refer to by id.

use super::{
    Field, Frame, FrameKind, Id, Metric, Process, Request, Route, RouteName, Site, StackId, Stacks, TableOf, Text,
    Thread, Time,
};

pub type CaptureId = Id<Capture>;

/// One run of a profiler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Capture {
    /// Zero where the source keeps no times.
    pub start: Time,
    pub host: Text,
    /// What was recorded, in words: "processes matching php-fpm".
    pub subject: Text,
    /// Samples a second, or 0.
    pub rate: u32,
    /// Its wall time can be split into CPU time and waiting, since each wait has a leaf that says so.
    pub marks_waits: bool,
    /// It followed the calls to other servers.
    pub has_calls: bool,
    /// It launched a command, and so is of one piece of work, however long that took.
    pub has_command: bool,
    /// The patterns that it was given with `--route`.
    pub routes: Vec<Text>,
}

impl Capture {
    /// Those that it is known to have measured, even if they have no sample.
    pub fn known_metrics(&self) -> impl Iterator<Item = Metric> {
        let timed = (self.rate != 0).then_some(if self.marks_waits { Metric::Wall } else { Metric::Cpu });
        let parts = [Metric::Cpu, Metric::Wait].into_iter().filter(|_| self.marks_waits);
        timed.into_iter().chain(parts).chain([Metric::Io]).filter(|_| self.has_calls)
    }
}

#[derive(Debug, Default)]
pub struct Dictionary {
    pub captures: TableOf<Capture>,
    pub frames: TableOf<Frame>,
    pub stacks: Stacks,
    pub processes: TableOf<Process>,
    pub urls: TableOf<Text>,
    pub route_names: TableOf<RouteName>,
    pub routes: TableOf<Route>,
    pub fields: TableOf<Field>,
}

impl Dictionary {
    pub fn leaf(&self, stack: StackId) -> Option<&Frame> {
        self.stacks.pop(stack).map(|(_, leaf)| &self.frames[leaf.frame])
    }

    pub fn is_wait(&self, stack: StackId) -> bool {
        self.leaf(stack).is_some_and(|leaf| leaf.kind == FrameKind::Wait)
    }

    /// Which part of wall time a stack is, in a capture that [marks waits](Capture::marks_waits).
    pub fn part_of_wall(&self, stack: StackId) -> Metric {
        if self.is_wait(stack) { Metric::Wait } else { Metric::Cpu }
    }

    /// The same stack as one of another dictionary's.
    pub fn copy_stack(&mut self, from: &Self, stack: StackId) -> StackId {
        let sites: Vec<_> = from.stacks.leaf_first(stack).collect();
        let copy = |site: Site| Site { frame: self.frames.intern(from.frames[site.frame].clone()), ..site };
        self.stacks.intern(sites.into_iter().rev().map(copy))
    }

    /// Gives another dictionary's thread and request the ids that they have in this one.
    pub fn copy_owner(&mut self, from: &Self, thread: &mut Thread, request: &mut Request) {
        thread.process = self.processes.intern(from.processes[thread.process].clone());
        request.url = request.url.map(|url| self.urls.intern(from.urls[url].clone()));
    }

    /// The innermost line of PHP on a stack: for a built-in, the line that called it.
    pub fn source_of(&self, stack: StackId) -> Option<Site> {
        self.stacks.leaf_first(stack).find(|site| self.frames[site.frame].has_source())
    }
}
