//! Folded stacks: `root;caller;leaf VALUE`, sorted by name.

use std::io::{self, Write};

use crate::analysis::tree::CallTree;
use crate::model::Profile;
use crate::render::RenderOptions;

pub fn write(profile: &Profile, _: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let tree = CallTree::new([profile]);
    let mut path = FoldedPath::default();
    for node in tree.walk(|_| true, |node| node.name()).skip(1) {
        let stack = path.enter(node.depth, &escape(node.name()));
        if !node.own[0].is_zero() {
            writeln!(out, "{stack} {}", profile.metric.unit().printed(node.own[0].value))?;
        }
    }
    Ok(())
}

/// The folded stack of the node that a depth-first walk has reached.
#[derive(Default)]
pub struct FoldedPath {
    text: String,
    ends: Vec<usize>,
}

impl FoldedPath {
    /// The outermost frame has depth 1.
    pub fn enter(&mut self, depth: usize, name: &str) -> &str {
        self.ends.truncate(depth.saturating_sub(1));
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
        if !self.ends.is_empty() {
            self.text.push(';');
        }
        self.text.push_str(name);
        self.ends.push(self.text.len());
        &self.text
    }
}

/// Readers split at `;`, trim each line, skip comments, and take a second number for a second count.
pub fn escape(name: &str) -> String {
    let mut name = name.trim().replace(';', r"\x3b");
    if let Some((head, tail)) = name.rsplit_once(' ')
        && tail.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        name = format!(r"{head}\x20{tail}");
    }
    match name.strip_prefix('#') {
        Some(rest) => format!(r"\x23{rest}"),
        None if name.is_empty() => "?".to_owned(),
        None => name,
    }
}
