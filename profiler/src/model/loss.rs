//! Each way in which a sample can be lost or cut has a name and a count.

use std::collections::BTreeMap;
use std::fmt;

use strum::{Display, FromRepr};

use super::words::count;

/// The numbers are stored in recordings, and the names appear in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, FromRepr)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Loss {
    /// Recorded by a later version, for a reason that this one doesn't know.
    Other = 0,
    Incomplete = 1,
    Truncated = 2,
    RingFull = 3,
    NameMissing = 4,
    BeforeAttach = 5,
    TableFull = 6,
    SkippedLine = 7,
    #[strum(serialize = "heap_event")]
    AllocCall = 8,
    Request = 9,
    /// From here on, some or all requests have no [`CompletedRequest`](super::CompletedRequest) event.
    Uncounted = 10,
    Stalled = 11,
    CpuAdded = 12,
    NativeCut = 13,
    NativeMissing = 14,
    /// Left out of a profile of time, since probes were slowing the process.
    Traced = 15,
    /// phpbpf was stopped or starved, so PHP ran on with no probes.
    LetGo = 20,
    /// A script, or a child of one, for which `--max-processes` left no room.
    Untraced = 21,
    /// A process that got no breakpoint for the events that were asked for.
    Unwatched = 22,
    /// Microseconds of a capture that are missing from its recordings, since the disk couldn't be written.
    UnwrittenTime = 30,
    /// The samples of that time.
    Unwritten = 31,
    /// A file of a directory that was read only in part, or not at all.
    DamagedFile = 32,
    /// A request that has only its totals left. Its [`CompletedRequest`](super::CompletedRequest) says so.
    Thinned = 33,
    /// A send or a receive, so a call may be missing or too short.
    Socket = 40,
    StatementCut = 41,
    /// A call whose statement came after too many others.
    StatementMerged = 42,
    CallUnfinished = 43,
    /// A reading of the framework's route.
    Route = 44,
    FunctionCall = 45,
}

impl Loss {
    fn describe(self, n: u64) -> String {
        let (noun, what) = match self {
            Self::Other => ("event", "lost"),
            Self::Incomplete => ("stack", "incomplete"),
            Self::Truncated => ("stack", "truncated"),
            Self::RingFull => ("sample", "lost to a full ring buffer"),
            Self::NameMissing => ("frame", "without a name"),
            Self::BeforeAttach => ("sample", "missed while a new PHP binary was examined"),
            Self::TableFull => ("process", "missed because the process table was full"),
            Self::AllocCall => ("allocator call", "lost, so the result is inexact"),
            Self::Request => ("record", "of a request's start or end lost to a full ring buffer"),
            Self::Uncounted => return "not every request was counted".to_owned(),
            Self::Stalled => ("sample", "dropped while the output wasn't being read"),
            Self::CpuAdded => ("CPU", "sampled up to half a second late on coming online"),
            Self::NativeCut => ("C stack", "unwound only in part"),
            Self::NativeMissing => ("C stack", "not unwound"),
            Self::Traced => ("sample", "left out while allocations were traced"),
            Self::LetGo => ("gap", "while phpbpf was stopped or starved"),
            Self::Untraced => ("process", "not traced, beyond --max-processes"),
            Self::Unwatched => ("process", "not always watched for the events that were asked for"),
            Self::UnwrittenTime => {
                return format!("a gap of {:.1}s while the disk couldn't be written", n as f64 / 1e6);
            }
            Self::Unwritten => ("sample", "lost in the gap"),
            Self::DamagedFile => ("damaged file", "left out in whole or in part"),
            Self::Thinned => (
                "ordinary request",
                "kept only as totals, under [thinned], so other stacks and statements are of the slowest alone",
            ),
            Self::Socket => ("record", "of a socket lost, so calls to other servers are inexact"),
            Self::StatementCut => ("statement", "cut short"),
            Self::StatementMerged => ("call", "counted under [other statements]"),
            Self::CallUnfinished => ("call", "still unanswered at the end, and timed until then"),
            Self::Route => ("reading", "of a route lost, so a request may be listed by its path"),
            Self::FunctionCall => ("function call", "lost, so the counts are too low"),
            Self::SkippedLine => ("line", "skipped"),
        };
        format!("{} {what}", count(n, noun))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Losses(BTreeMap<Loss, u64>);

impl Losses {
    pub fn add(&mut self, loss: Loss, n: u64) {
        if n > 0 {
            let total = self.0.entry(loss).or_default();
            *total = total.saturating_add(n);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Loss, u64)> {
        self.0.iter().map(|(&loss, &n)| (loss, n))
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.iter().map(|(loss, n)| loss.describe(n)).collect();
        f.write_str(&parts.join(", "))
    }
}
