//! The callgrind format of KCachegrind, with each line's own cost and the inclusive cost of each call.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use foldhash::{HashMap, HashSet};

use crate::model::{Frame, FrameId, FrameKind, MatchedWork, Profile, StackId, TableOf, Weight};
use crate::render::{RenderOptions, heading};

/// By caller, line and callee. No callee is the line's own cost, and no caller marks an outermost frame.
type Edge = (Option<FrameId>, u32, Option<FrameId>);
type Costs = BTreeMap<Edge, Weight>;

pub fn write(profile: &Profile, _: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let mut frames = profile.frames.clone();
    let calls = calls(profile, &mut frames);
    let costs = costs(profile, calls.iter().flat_map(HashMap::keys).copied());
    let unit = profile.metric.unit();
    let metric = profile.metric;
    let own = costs.iter().filter(|((.., callee), _)| callee.is_none());
    let total = own.fold(0u64, |sum, (_, weight)| sum.saturating_add(unit.printed(weight.value)));
    let blocks = |column: &dyn Display| if metric.counts_blocks() { format!(" {column}") } else { String::new() };
    writeln!(out, "# callgrind format\nversion: 1\ncreator: phpbpf\ncmd: {}", heading::title(profile))?;
    writeln!(out, "desc: Recorded: {}", heading::summary(profile))?;
    writeln!(out, "positions: line\nevent: {metric} : {} ({})", metric.title(), unit.printed_name())?;
    writeln!(out, "events: {metric}{}\nsummary: {total}{}", blocks(&"blocks"), blocks(&profile.total().count))?;

    let root = Frame::bare(FrameKind::Label, "[all]");
    let mut files = Names::default();
    let mut functions = Names::default();
    let mut current = None;
    for (&(caller, line, callee), weight) in &costs {
        if current.replace(caller) != Some(caller) {
            let frame = caller.map_or(&root, |caller| &frames[caller]);
            writeln!(out, "\nfl={}\nfn={}", files.compressed(&frame.file), functions.compressed(&frame.name))?;
        }
        if let Some(callee) = callee {
            let frame = &frames[callee];
            writeln!(out, "cfl={}\ncfn={}", files.compressed(&frame.file), functions.compressed(&frame.name))?;
            // Readers drop a call whose count is zero. Where calls weren't counted, it is that of samples or blocks.
            let count = calls.as_ref().map_or(Some(&weight.count), |calls| calls.get(&(caller, line, Some(callee))));
            writeln!(out, "calls={} {}", count.copied().unwrap_or(0).max(1), frame.line)?;
        }
        writeln!(out, "{line} {}{}", unit.printed(weight.value), blocks(&weight.count))?;
    }
    Ok(())
}

/// How often each line has called each function, if that was counted. Beside times, it is for the work that was timed.
fn calls(profile: &Profile, frames: &mut TableOf<Frame>) -> Option<HashMap<Edge, u64>> {
    let matched = profile.counts.as_ref().and_then(|counts| counts.matched.as_ref());
    let (counted, parts) = matched.map_or((profile.counted()?, 1), |matched| (&matched.calls, MatchedWork::PARTS));
    let mut calls = HashMap::<Edge, u64>::default();
    for (stack, weight) in counted.weighted() {
        let mut sites =
            counted.stacks.leaf_first(stack).map(|site| (frames.intern(counted.frames[site.frame].clone()), site.line));
        let callee = sites.next().map(|(frame, _)| frame);
        let (caller, line) = sites.next().unzip();
        let sum = calls.entry((caller, line.unwrap_or(0), callee)).or_default();
        *sum = sum.saturating_add(weight.value);
    }
    calls.values_mut().for_each(|sum| *sum = sum.saturating_add(parts / 2) / parts);
    Some(calls)
}

/// Readers take a function's inclusive cost to be the sum of the calls to it. So only its outermost call on
/// a stack is counted, and a function that is outermost on some stacks and called on others needs a caller.
/// The calls that were `counted` are listed even if they have no cost.
fn costs(profile: &Profile, counted: impl Iterator<Item = Edge>) -> Costs {
    let mut costs: HashMap<_, _> = counted.map(|edge| (edge, Weight::default())).collect();
    let mut counted_for = vec![StackId::EMPTY; profile.frames.len()];
    let mut sites = Vec::new();
    for (stack, weight) in profile.weighted() {
        sites.extend(profile.stacks.leaf_first(stack));
        let mut caller = None;
        let mut line = 0;
        for site in sites.drain(..).rev() {
            if std::mem::replace(&mut counted_for[site.frame.index()], stack) != stack {
                *costs.entry((caller, line, Some(site.frame))).or_default() += weight;
            }
            caller = Some(site.frame);
            line = site.line;
        }
        *costs.entry((caller, line, None)).or_default() += weight;
    }
    let called: HashSet<_> = costs.keys().filter_map(|&(caller, _, callee)| caller.and(callee)).collect();
    let needs_root =
        costs.keys().any(|&(caller, _, callee)| caller.is_none() && callee.is_some_and(|f| called.contains(&f)));
    costs.into_iter().filter(|((caller, ..), _)| needs_root || caller.is_some()).collect()
}

/// A name is spelled once and numbered after that, which also protects one that begins with `(`.
#[derive(Default)]
struct Names<'a>(HashMap<&'a str, usize>);

impl<'a> Names<'a> {
    fn compressed(&mut self, name: &'a str) -> String {
        let name = if name.trim().is_empty() { "???" } else { name };
        let next = self.0.len() + 1;
        match *self.0.entry(name).or_insert(next) {
            number if number == next => format!("({number}) {name}"),
            number => format!("({number})"),
        }
    }
}
