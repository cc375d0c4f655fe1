//! Numbers the closures that begin on one line, which PHP gives one name.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use foldhash::HashMap;
use profiler_common::wire::Name;
use regex::bytes::Regex;

use crate::php::{open_inside, open_regular};
use crate::profile::{Frame, Text};

/// How much of a source file is read to find a line.
const MAX_SOURCE: u64 = 4 << 20;
/// Past this many on a line, the rest share the last number.
const MAX_ON_LINE: usize = 32;

#[derive(Default)]
pub struct Closures {
    /// By name: the hash of each one's code, in the order in which they were met.
    codes: HashMap<Text, Vec<u32>>,
}

impl Closures {
    /// The first closure that is met on a line keeps its name, and the next has `#2` after it.
    pub fn number(&mut self, name: &Name, frame: Frame) -> Frame {
        let codes = self.codes.entry(frame.name.clone()).or_default();
        let is_new = !codes.contains(&name.code) && codes.len() < MAX_ON_LINE;
        // One closure has different code with opcache and without, or once its file has been edited.
        if is_new && !codes.is_empty() && count_in_source(name.pid, &frame).is_some_and(|count| count < 2) {
            return frame;
        }
        codes.extend(is_new.then_some(name.code));
        match codes.iter().position(|&code| code == name.code).unwrap_or(MAX_ON_LINE - 1) {
            0 => frame,
            index => Frame { name: Text::new(format!("{}#{}", frame.name, index + 1)), ..frame },
        }
    }

    /// Keeps only what has given a number.
    pub fn forget(&mut self) {
        self.codes.retain(|_, codes| codes.len() > 1);
    }
}

/// How many closures seem to begin on the frame's line; `None` if its file can't be read.
fn count_in_source(pid: u32, frame: &Frame) -> Option<usize> {
    static KEYWORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?i-u)\b(fn|function)\s*&?\s*\(").ok());
    let path = Path::new(&*frame.file);
    // A short script has ended by now.
    let file = open_inside(pid, path).or_else(|_| open_regular(path)).ok()?;
    let mut lines = BufReader::new(file.take(MAX_SOURCE)).split(b'\n');
    let line = lines.nth(frame.line.checked_sub(1)? as usize)?.ok()?;
    Some(KEYWORD.as_ref()?.find_iter(&line).count())
}
