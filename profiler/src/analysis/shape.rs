//! Rewrites stacks as the shaping flags ask. Each distinct stack is rewritten once.

use foldhash::HashMap;
use regex::Regex;

use super::group::{Group, Roots};
use super::owners::Owners;
use super::select::TimeRange;
use crate::model::{
    AccessEvent, AllocChange, AllocEvent, Capture, CompletedRequest, CountedRun, CpuShortage, Dictionary, Event, Frame,
    FrameId, FrameKind, Observation, ProcessId, Pseudo, Request, Responded, RouteId, Routed, Sample, Saturation,
    ScriptEnd, ShortageCause, Site, StackId, Stacks, Text, Thread, UrlId,
};

/// A pattern is tried on a frame's name, and on its file too if it holds a `/`. Of several, any one may match.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub lines: bool,
    pub opcodes: bool,
    /// A wait has the statement that it is for as its leaf.
    pub statements: bool,
    pub group_by: Vec<Group>,
    pub focus: Vec<Regex>,
    pub ignore: Vec<Regex>,
    pub show: Vec<Regex>,
    pub hide: Vec<Regex>,
}

impl Shape {
    /// The same patterns, and nothing else.
    pub(super) fn patterns(&self) -> Self {
        Self { lines: false, opcodes: false, group_by: Vec::new(), ..self.clone() }
    }
}

/// What the patterns say about one frame.
#[derive(Clone, Copy)]
struct Verdict {
    focused: bool,
    ignored: bool,
    /// The frame in the shaped dictionary, unless it is hidden.
    shown: Option<FrameId>,
}

/// What has become of one stack.
#[derive(Clone, Copy, Default)]
struct Shaped {
    stack: StackId,
    focused: bool,
    ignored: bool,
    /// The outermost script, in the source's dictionary.
    script: Option<FrameId>,
}

/// Turns the events of one dictionary into shaped events of its own.
#[derive(Default)]
pub struct Shaper {
    shape: Shape,
    window: TimeRange,
    names: Dictionary,
    /// With `--group-by`, stacks wait here for their roots, so that `names` holds only whole ones.
    rootless: Stacks,
    verdicts: Vec<Verdict>,
    stacks: Vec<Shaped>,
    processes: Vec<ProcessId>,
    urls: Vec<UrlId>,
    owners: Owners,
    keeps_waits: bool,
    roots: HashMap<Roots, StackId>,
    rooted: HashMap<(StackId, StackId), StackId>,
}

impl Shaper {
    pub fn new(shape: Shape, window: TimeRange) -> Self {
        Self { shape, window, stacks: vec![Shaped::default()], ..Self::default() }
    }

    /// No pattern hides a wait's leaf, without which a recording's waits would read back as CPU time.
    pub fn keeping_waits(self) -> Self {
        Self { keeps_waits: true, ..self }
    }

    /// What shaped events refer to.
    pub fn names(&self) -> &Dictionary {
        &self.names
    }

    /// The shaped event, or `None` if it is dropped. `source` must be the same dictionary each time.
    pub fn shape(&mut self, source: &Dictionary, event: Event) -> Option<Event> {
        match event {
            Event::Start(capture) => {
                let capture = source.captures[capture].clone();
                let clipped = Capture { start: self.window.clamp(capture.start), ..capture };
                Some(Event::Start(self.names.captures.intern(clipped)))
            }
            Event::End { time, cut } => Some(Event::End { time: self.window.clamp(time), cut }),
            Event::Sample(sample) => self.sample(source, sample).map(Event::Sample),
            Event::Completed(completed) => {
                self.catch_up(source);
                let (thread, request) = self.context(completed.thread, completed.request);
                Some(Event::Completed(CompletedRequest { thread, request, ..completed }))
            }
            Event::Responded(responded) => {
                self.catch_up(source);
                let (thread, request) = self.context(responded.thread, responded.request);
                Some(Event::Responded(Responded { thread, request, ..responded }))
            }
            Event::Routed(routed) => {
                self.catch_up(source);
                let (thread, request) = self.context(routed.thread, routed.request);
                let name = self.names.route_names.intern(source.route_names[routed.name].clone());
                Some(Event::Routed(Routed { thread, request, name }))
            }
            Event::Saturated(full) => {
                self.catch_up(source);
                let [start, end] = [full.start, full.end].map(|time| self.window.clamp(time));
                let process = self.processes[full.process.index()];
                (start < end).then_some(Event::Saturated(Saturation { process, start, end, ..full }))
            }
            Event::Repeated(sample) => self.sample(source, sample).map(Event::Repeated),
            Event::Counted(run) => {
                self.catch_up(source);
                let (thread, request) = self.context(run.thread, run.request);
                Some(Event::Counted(CountedRun { thread, request, ..run }))
            }
            Event::ScriptEnded(script) => {
                self.catch_up(source);
                let (thread, request) = self.context(script.thread, script.request);
                Some(Event::ScriptEnded(ScriptEnd { thread, request, ..script }))
            }
            Event::InLoop(site) => {
                self.catch_up(source);
                Some(Event::InLoop(Site { frame: self.verdicts[site.frame.index()].shown?, ..site }))
            }
            Event::Configured(process, settings) => {
                self.catch_up(source);
                Some(Event::Configured(self.processes[process.index()], settings))
            }
            Event::ShortOfCpu(shortage) => self.shortage(source, shortage).map(Event::ShortOfCpu),
            Event::Alloc(event) => Some(Event::Alloc(self.heap_event(source, event))),
            Event::Access(event) => Some(Event::Access(self.access_event(source, event))),
            Event::Traced(_) => None,
            Event::Lost(..) => Some(event),
        }
    }

    /// Whether `--focus` and `--ignore` keep a stack of the source.
    pub fn keeps(&mut self, source: &Dictionary, stack: StackId) -> bool {
        self.catch_up(source);
        let shaped = self.stacks[stack.index()];
        !shaped.ignored && (shaped.focused || self.shape.focus.is_empty())
    }

    fn sample(&mut self, source: &Dictionary, sample: Sample) -> Option<Sample> {
        self.keeps(source, sample.stack).then(|| {
            let stack = self.stack(source, sample.thread, sample.request.route, sample.stack);
            let (thread, request) = self.context(sample.thread, sample.request);
            Sample { stack, thread, request, ..sample }
        })
    }

    /// It belongs to the window in which it ends.
    fn shortage(&mut self, source: &Dictionary, mut shortage: CpuShortage) -> Option<CpuShortage> {
        self.catch_up(source);
        if let ShortageCause::Quota { process, .. } = &mut shortage.cause {
            *process = self.processes[process.index()];
        }
        (self.window.clamp(shortage.end) == shortage.end).then_some(shortage)
    }

    /// None is dropped, since a trace with blocks missing would not add up.
    fn heap_event(&mut self, source: &Dictionary, mut event: AllocEvent) -> AllocEvent {
        self.catch_up(source);
        if let AllocChange::Alloc { stack, .. } | AllocChange::Mark(stack) = &mut event.change {
            *stack = self.stack(source, event.thread, event.request.route, *stack);
        }
        let (thread, request) = self.context(event.thread, event.request);
        AllocEvent { thread, request, ..event }
    }

    /// None is dropped, since the estimates need every turn.
    fn access_event(&mut self, source: &Dictionary, mut event: AccessEvent) -> AccessEvent {
        self.catch_up(source);
        if let Observation::Hits { stack, .. } = &mut event.seen {
            *stack = self.stack(source, event.thread, event.request.route, *stack);
        }
        let (thread, request) = self.context(event.thread, event.request);
        AccessEvent { thread, request, field: self.names.fields.intern(source.fields[event.field].clone()), ..event }
    }

    fn context(&self, thread: Thread, request: Request) -> (Thread, Request) {
        let url = request.url.map(|url| self.urls[url.index()]);
        (Thread { process: self.processes[thread.process.index()], ..thread }, Request { url, ..request })
    }

    /// What becomes of a stack of the source, which [`Self::keeps`] has been asked about.
    pub fn stack(&mut self, source: &Dictionary, thread: Thread, route: Option<RouteId>, original: StackId) -> StackId {
        let shaped = self.stacks[original.index()];
        let mut stack = shaped.stack;
        if stack == StackId::EMPTY {
            // The cost stays in the total, so it needs a frame to be charged to.
            let frame = match original {
                StackId::EMPTY => Pseudo::Unknown.into(),
                _ => Frame::bare(FrameKind::Label, "[hidden]"),
            };
            let frame = self.names.frames.intern(frame);
            stack = self.push(stack, frame.into());
        }
        if !self.shape.group_by.is_empty() {
            let route = route.filter(|_| self.shape.group_by.contains(&Group::Url));
            let owner = self.shape.group_by.contains(&Group::Owner).then(|| self.owners.of(source, original));
            stack = self.under_roots(source, Roots { thread, route, script: shaped.script, owner }, stack);
        }
        stack
    }

    /// Deals with whatever `source` has gained. A stack follows its caller, so each takes one step.
    fn catch_up(&mut self, source: &Dictionary) {
        for index in self.processes.len()..source.processes.len() {
            self.processes.push(self.names.processes.intern(source.processes[ProcessId::at(index)].clone()));
        }
        for index in self.urls.len()..source.urls.len() {
            self.urls.push(self.names.urls.intern(source.urls[UrlId::at(index)].clone()));
        }
        // They are all known before the first event, and keep their ids.
        if self.names.routes.len() < source.routes.len() {
            self.names.routes = source.routes.clone();
        }
        for index in self.verdicts.len()..source.frames.len() {
            let verdict = self.match_patterns(&source.frames[FrameId::at(index)]);
            self.verdicts.push(verdict);
        }
        while let Some((caller, site)) = source.stacks.at(self.stacks.len()) {
            let mut shaped = self.stacks[caller.index()];
            let verdict = self.verdicts[site.frame.index()];
            let frame = &source.frames[site.frame];
            // A recording has a wait's statement beneath it, so that the leaf of a wait is always its mark.
            let beneath = source.stacks.pop(caller).filter(|_| frame.kind == FrameKind::Wait && !self.keeps_waits);
            let statement = beneath.filter(|(_, site)| source.frames[site.frame].call_kind().is_some());
            if let Some((function, _)) = statement {
                let plain = self.stacks[function.index()];
                shaped = if self.shape.statements { Shaped { stack: plain.stack, ..shaped } } else { plain };
            }
            shaped.focused |= verdict.focused;
            shaped.ignored |= verdict.ignored;
            shaped.script = shaped.script.or((frame.kind == FrameKind::Script).then_some(site.frame));
            if let Some(mut shown) = verdict.shown {
                if self.shape.lines && frame.has_source() {
                    shown = self.names.frames.intern(at_line(frame, site.line));
                }
                shaped.stack = self.push(shaped.stack, Site { frame: shown, ..site });
            }
            if let Some(shown) = statement
                .filter(|_| self.shape.statements)
                .and_then(|(_, site)| self.verdicts[site.frame.index()].shown)
            {
                shaped.stack = self.push(shaped.stack, shown.into());
            }
            self.stacks.push(shaped);
        }
    }

    fn match_patterns(&mut self, frame: &Frame) -> Verdict {
        let matches = |patterns: &[Regex]| {
            patterns
                .iter()
                .any(|re| re.is_match(&frame.name) || (re.as_str().contains('/') && re.is_match(&frame.file)))
        };
        let shape = &self.shape;
        let shown = (shape.opcodes || frame.kind != FrameKind::Opcode)
            && (shape.show.is_empty() || matches(&shape.show))
            && !matches(&shape.hide);
        // A call is known by its statement.
        let shown = shown || frame.call_kind().is_some() || self.keeps_waits && frame.kind == FrameKind::Wait;
        Verdict {
            focused: matches(&shape.focus),
            ignored: matches(&shape.ignore),
            shown: shown.then(|| self.names.frames.intern(frame.clone())),
        }
    }

    fn push(&mut self, caller: StackId, site: Site) -> StackId {
        let stacks = if self.shape.group_by.is_empty() { &mut self.names.stacks } else { &mut self.rootless };
        stacks.push(caller, site)
    }

    fn under_roots(&mut self, source: &Dictionary, roots: Roots, stack: StackId) -> StackId {
        let names = &mut self.names;
        let roots = *self.roots.entry(roots).or_insert_with(|| {
            let frames = self.shape.group_by.iter().map(|group| group.frame(source, roots, &self.owners));
            names.stacks.intern(frames.map(|frame| names.frames.intern(frame).into()))
        });
        *self.rooted.entry((roots, stack)).or_insert_with(|| {
            let sites: Vec<_> = self.rootless.leaf_first(stack).collect();
            sites.into_iter().rev().fold(roots, |caller, site| names.stacks.push(caller, site))
        })
    }
}

fn at_line(frame: &Frame, line: u32) -> Frame {
    let name = match line {
        0 => format!("{} ({}:?)", frame.name, frame.file),
        _ => format!("{} ({}:{line})", frame.name, frame.file),
    };
    Frame { name: Text::new(name), ..frame.clone() }
}
