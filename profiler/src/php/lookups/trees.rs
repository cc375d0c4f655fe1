//! Lays paths out as the steps that BPF takes. Paths that begin alike share those steps.

use std::sync::Arc;

use bytemuck::Zeroable;
use profiler_common::lookup::{NO_STEPS, Step};

use super::path::Path;

#[derive(Debug)]
pub struct Trees {
    pub steps: Vec<Step>,
    /// The text of the path that ends at each step.
    paths: Vec<Option<Arc<str>>>,
}

struct Node {
    step: Step,
    path: Option<Arc<str>>,
    children: Vec<Node>,
}

impl Default for Trees {
    fn default() -> Self {
        Self { steps: vec![Step::zeroed()], paths: vec![None] }
    }
}

impl Path {
    /// The same, followed only where `gate` leads to something.
    pub fn behind(mut self, gate: &Self) -> Self {
        if !self.steps.starts_with(&gate.steps) {
            self.steps.splice(..0, gate.steps.iter().copied());
        }
        self
    }
}

impl Trees {
    /// Adds a tree, and gives the index of its first step.
    pub fn add(&mut self, paths: impl IntoIterator<Item = Path>) -> u32 {
        let mut roots = Vec::new();
        for path in paths {
            insert(&mut roots, &path.steps, &path.text);
        }
        if roots.is_empty() {
            return NO_STEPS;
        }
        let first = self.steps.len() as u32;
        self.lay_out(roots, 0);
        self.steps.push(Step::zeroed());
        self.paths.push(None);
        first
    }

    pub(super) fn path_at(&self, step: u32) -> Option<&Arc<str>> {
        self.paths.get(step as usize)?.as_ref()
    }

    fn lay_out(&mut self, nodes: Vec<Node>, height: u8) {
        for Node { step, path, children } in nodes {
            let index = self.steps.len();
            self.steps.push(Step { height, is_reported: path.is_some().into(), ..step });
            self.paths.push(path);
            self.lay_out(children, height + 1);
            self.steps[index].next = self.steps.len() as u16;
        }
    }
}

fn insert(nodes: &mut Vec<Node>, steps: &[Step], path: &str) {
    let Some((&step, rest)) = steps.split_first() else { return };
    let index = nodes.iter().position(|node| node.step == step).unwrap_or_else(|| {
        nodes.push(Node { step, path: None, children: Vec::new() });
        nodes.len() - 1
    });
    if rest.is_empty() {
        nodes[index].path = Some(path.into());
    }
    insert(&mut nodes[index].children, rest, path);
}
