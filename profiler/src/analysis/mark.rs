//! Calls of `memory_get_usage()`, as places for `--from` and `--to`.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;
use std::time::Duration;

use foldhash::HashMap;

use crate::model::words::count;
use crate::model::{AllocChange, AllocEvent, Dictionary, Request, StackId, Text, Thread, Time};

const MOST_LISTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bound {
    /// From the start of the earliest capture.
    Offset(Duration),
    Mark(Mark),
}

impl Bound {
    pub fn offset(&self) -> Option<Duration> {
        if let Self::Offset(offset) = self { Some(*offset) } else { None }
    }

    pub fn mark(&self) -> Option<&Mark> {
        if let Self::Mark(mark) = self { Some(mark) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// A path, or its last components.
    file: String,
    line: u32,
    /// Which call within a trace; by default the last.
    call: Option<NonZeroU64>,
}

impl Mark {
    pub fn is_at(&self, names: &Dictionary, stack: StackId) -> bool {
        place(names, stack).is_some_and(|(file, line)| self.names(file, line))
    }

    fn names(&self, file: &str, line: u32) -> bool {
        let is_whole = |rest: &str| rest.is_empty() || rest.ends_with('/') || self.file.starts_with('/');
        line == self.line && file.strip_suffix(self.file.trim_start_matches("./")).is_some_and(is_whole)
    }
}

impl FromStr for Mark {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (file, rest) = text.rsplit_once(':').filter(|(file, _)| !file.is_empty()).ok_or(())?;
        let (line, call) = rest.split_once('#').map_or((rest, None), |(line, call)| (line, Some(call)));
        let call = call.map(str::parse).transpose().map_err(drop)?;
        Ok(Self { file: file.to_owned(), line: line.parse().map_err(drop)?, call })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        self.call.map_or(Ok(()), |call| write!(f, "#{call}"))
    }
}

fn place(names: &Dictionary, stack: StackId) -> Option<(&Text, u32)> {
    names.source_of(stack).map(|site| (&names.frames[site.frame].file, site.line))
}

/// A trace, by its `Begin`.
type TraceKey = (Thread, Request, Time);

/// How often each trace passes each mark, which has to be known before "the last call" can be.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    began: HashMap<Thread, TraceKey>,
    calls: BTreeMap<(Text, u32), HashMap<TraceKey, u64>>,
}

impl Marks {
    pub fn add_event(&mut self, names: &Dictionary, event: &AllocEvent) {
        match event.change {
            AllocChange::Begin(_) => {
                let key = (event.thread, event.request, event.time);
                self.began.insert(event.thread, key);
                // The same file may be given twice.
                self.calls.values_mut().for_each(|calls| _ = calls.remove(&key));
            }
            AllocChange::Mark(stack) => {
                if let Some(((file, line), &key)) = place(names, stack).zip(self.began.get(&event.thread)) {
                    *self.calls.entry((file.clone(), line)).or_default().entry(key).or_default() += 1;
                }
            }
            _ => {}
        }
    }

    /// Which call is meant in the trace that `begin` opens, if it makes that call.
    pub fn call_in(&self, mark: &Mark, begin: &AllocEvent) -> Option<u64> {
        let (_, calls) = self.calls.iter().find(|((file, line), _)| mark.names(file, *line))?;
        let calls = *calls.get(&(begin.thread, begin.request, begin.time))?;
        Some(mark.call.map_or(calls, NonZeroU64::get)).filter(|&call| call <= calls)
    }

    /// Says what is wrong with a mark that names no call, or lines of several files.
    pub fn check(&self, mark: &Mark) -> Result<(), String> {
        let all: Vec<_> =
            self.calls.iter().map(|(place, calls)| (place, calls.values().copied().max().unwrap_or(0))).collect();
        let named: Vec<_> = all.iter().copied().filter(|((file, line), _)| mark.names(file, *line)).collect();
        let list = |marks: &[(&(Text, u32), u64)]| {
            let lines = marks.iter().take(MOST_LISTED);
            let lines = lines.map(|((file, line), calls)| format!("\n  {file}:{line} ({})", count(*calls, "call")));
            let more = (marks.len() > MOST_LISTED).then(|| format!("\n  and {} more", marks.len() - MOST_LISTED));
            lines.chain(more).collect::<String>()
        };
        match named[..] {
            [(_, calls)] if mark.call.is_none_or(|call| call.get() <= calls) => Ok(()),
            [_, _, ..] => Err(format!("{mark} fits several marks; give more of the path:{}", list(&named))),
            _ if all.is_empty() => Err(format!(
                "there is no mark {mark}, nor any other; a mark is a memory_get_usage() call under `record -e alloc`"
            )),
            _ => Err(format!("there is no mark {mark}; the calls of memory_get_usage() are at:{}", list(&all))),
        }
    }
}
