//! The stacks and frames that have a cost, renumbered for the page.

use foldhash::HashMap;
use serde::Serialize;

use crate::analysis::origin::CodeOrigin;
use crate::model::{Dictionary, Frame, FrameId, Site, StackId};

/// In order of name, so that the page sorts by comparing numbers.
#[derive(Default, Serialize)]
pub struct SortedFrames<'a> {
    name: Vec<&'a str>,
    file: Vec<&'a str>,
    line: Vec<u32>,
    origin: Vec<u8>,
    #[serde(skip)]
    pub frames: Vec<&'a Frame>,
    /// Those of each name.
    #[serde(skip)]
    numbers: HashMap<&'a str, Vec<u32>>,
}

/// The tree of stacks in preorder, where depth alone gives the shape. The root has frame -1.
#[derive(Default, Serialize)]
pub struct SiteTree {
    pub depth: Vec<u32>,
    pub frame: Vec<i64>,
    pub line: Vec<u32>,
}

#[derive(Default, Serialize)]
pub struct Numbered<'a> {
    pub frames: SortedFrames<'a>,
    pub sites: SiteTree,
    /// Each stack's position in `sites`, by [`StackId::index`].
    #[serde(skip)]
    positions: Vec<u32>,
}

impl Numbered<'_> {
    /// Of a stack that has a cost, or whose callees have.
    pub fn position(&self, stack: StackId) -> u32 {
        self.positions[stack.index()]
    }
}

impl SortedFrames<'_> {
    /// `None` for a frame that has no cost, or that shaping has hidden.
    pub fn number_of(&self, frame: &Frame) -> Option<u32> {
        self.named(&frame.name).find(|&number| self.frames[number as usize] == frame)
    }

    pub fn find(&self, name: &str, file: &str) -> Option<u32> {
        self.named(name).find(|&number| self.file[number as usize] == file)
    }

    /// Under `--lines`, where each line of a function is a frame. Line 0 stands for any.
    pub fn find_line(&self, name: &str, file: &str, line: u32) -> Option<u32> {
        if line != 0 {
            return self.find(&format!("{name} ({file}:{line})"), file);
        }
        let start = format!("{name} ({file}:");
        (0..).zip(&self.name).find(|(_, name)| name.starts_with(&start)).map(|(number, _)| number)
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = u32> {
        self.numbers.get(name).into_iter().flatten().copied()
    }
}

pub fn number(names: &Dictionary, costly: impl Iterator<Item = StackId>) -> Numbered<'_> {
    let mut used = vec![false; names.stacks.len()];
    costly.for_each(|stack| used[stack.index()] = true);
    let mut calls = Vec::new();
    for (stack, caller, site) in names.stacks.iter().rev() {
        if used[stack.index()] {
            used[caller.index()] = true;
            calls.push((stack, caller, site));
        }
    }
    let (frames, frame_numbers) = number_frames(names, calls.iter().map(|(.., site)| site.frame));

    // Callees come before their callers here, so each subtree's size is whole when it is added.
    let mut sizes = vec![1_u32; used.len()];
    calls.iter().for_each(|(stack, caller, _)| sizes[caller.index()] += sizes[stack.index()]);

    let count = calls.len() + 1;
    let mut sites = SiteTree { depth: vec![0; count], frame: vec![-1; count], line: vec![0; count] };
    let mut positions = vec![0; used.len()];
    let mut next_callee = vec![1; used.len()];
    for &(stack, caller, Site { frame, line }) in calls.iter().rev() {
        let position = next_callee[caller.index()];
        next_callee[caller.index()] += sizes[stack.index()];
        next_callee[stack.index()] = position + 1;
        positions[stack.index()] = position;
        let at = position as usize;
        sites.depth[at] = sites.depth[positions[caller.index()] as usize] + 1;
        sites.frame[at] = frame_numbers[frame.index()].into();
        sites.line[at] = line;
    }
    Numbered { frames, sites, positions }
}

fn number_frames(names: &Dictionary, used: impl Iterator<Item = FrameId>) -> (SortedFrames<'_>, Vec<u32>) {
    let mut seen = vec![false; names.frames.len()];
    let mut ids: Vec<_> = used.filter(|id| !std::mem::replace(&mut seen[id.index()], true)).collect();
    ids.sort_by_cached_key(|&id| (names.frames[id].name.to_lowercase(), id));
    let mut frames = SortedFrames::default();
    let mut numbers = vec![0; seen.len()];
    for id in ids {
        let frame = &names.frames[id];
        numbers[id.index()] = frames.name.len() as u32;
        frames.numbers.entry(&frame.name).or_default().push(numbers[id.index()]);
        frames.name.push(&frame.name);
        frames.file.push(&frame.file);
        frames.line.push(frame.line);
        frames.origin.push(origin(frame));
        frames.frames.push(frame);
    }
    (frames, numbers)
}

/// A position in `ORIGINS` of js/data.js.
fn origin(frame: &Frame) -> u8 {
    match frame.origin() {
        CodeOrigin::Application => 0,
        CodeOrigin::Package(_) => 1,
        CodeOrigin::BuiltIn => 2,
        CodeOrigin::Native => 3,
        CodeOrigin::Waiting => 4,
        CodeOrigin::Label => 5,
    }
}
