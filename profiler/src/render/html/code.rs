//! The code of each function, for `--source`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::sites::Numbered;
use crate::analysis::functions::function_costs;
use crate::model::FrameKind;
use crate::render::Results;
use crate::source::{self, Callee, Ran};

#[derive(Serialize)]
#[serde(untagged)]
pub enum PageCode {
    /// Each with its number.
    Lines(Vec<(u32, String)>),
    /// Why there are none.
    Missing(String),
}

/// By frame. `None` unless a checkout was named.
pub fn excerpts(numbered: &Numbered<'_>, results: &Results<'_>) -> Option<BTreeMap<u32, PageCode>> {
    if results.checkouts.is_empty() {
        return None;
    }
    let mut costs = vec![0; numbered.frames.frames.len()];
    for cost in function_costs(results.profile) {
        if let Some(number) = numbered.frames.number_of(&results.profile.frames[cost.frame]) {
            costs[number as usize] = cost.total.value;
        }
    }
    let mut ran: Vec<_> =
        (0..).zip(what_ran(numbered, results.hides_frames)).filter(|(_, ran)| ran.frame.has_source()).collect();
    ran.sort_by_key(|&(number, _)| Reverse(costs[number as usize]));
    let (numbers, ran): (Vec<u32>, Vec<_>) = ran.into_iter().unzip();
    let code = source::excerpts(results.checkouts, &ran).into_iter().map(|excerpt| match excerpt {
        Ok(lines) => PageCode::Lines(lines.into_iter().map(|(number, text)| (number, text.to_string())).collect()),
        Err(cause) => PageCode::Missing(cause),
    });
    Some(numbers.into_iter().zip(code).collect())
}

/// By frame.
fn what_ran<'a>(Numbered { frames, sites, .. }: &Numbered<'a>, hides_frames: bool) -> Vec<Ran<'a>> {
    let mut ran: Vec<_> = frames.frames.iter().map(|&frame| Ran { frame, lines: BTreeMap::new() }).collect();
    // The frame and the line of each site from the root to this one.
    let mut path = Vec::<(usize, u32)>::new();
    for ((&depth, &frame), &line) in sites.depth.iter().zip(&sites.frame).zip(&sites.line).skip(1) {
        path.truncate(depth as usize - 1);
        let callee = frames.frames[frame as usize];
        let is_call = !hides_frames && matches!(callee.kind, FrameKind::Function | FrameKind::Internal);
        if let Some(&(caller, calling_line)) = path.last().filter(|&&(_, line)| is_call && line != 0) {
            ran[caller]
                .lines
                .entry(calling_line)
                .or_default()
                .insert(Callee { name: &callee.name, is_built_in: callee.kind == FrameKind::Internal });
        }
        if line != 0 {
            ran[frame as usize].lines.entry(line).or_default();
        }
        path.push((frame as usize, line));
    }
    ran
}
