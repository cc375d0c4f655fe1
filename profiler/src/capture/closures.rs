//! Names apart the closures that begin on one line, which PHP gives one name.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use foldhash::HashMap;
use profiler_common::wire::Name;
use regex::bytes::Regex;

use crate::linux::files::{open_inside, open_regular};
use crate::model::{Frame, Text};

/// How much of a source file is read to find a line.
const MAX_SOURCE: u64 = 4 << 20;

#[derive(Default)]
pub struct Closures {
    /// The code that was met first, by PHP's name and by whether it is on one line.
    first: HashMap<(Text, bool), u32>,
}

impl Closures {
    /// A closure that shares its line gets a hash of its code after its name, which is the same in every capture. One
    /// that spans several lines gets it only once another has taken the name, so most need no look at the source.
    pub fn name_apart(&mut self, name: &Name, frame: Frame) -> Frame {
        let is_short = name.code & Name::ON_ONE_LINE != 0;
        let is_second = *self.first.entry((frame.name.clone(), is_short)).or_insert(name.code) != name.code;
        if !is_second && !is_short {
            return frame;
        }
        // One closure has different code with opcache and without, or once its file has been edited.
        match count_in_source(name.pid, &frame).map_or(is_second, |count| count > 1) {
            true => Frame { name: Text::new(format!("{}#{:04x}", frame.name, name.code >> 16)), ..frame },
            false => frame,
        }
    }

    pub fn forget(&mut self) {
        self.first.clear();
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
