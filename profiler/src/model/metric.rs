//! What a sample's value measures.

use std::collections::BTreeSet;

use strum::{Display, EnumString, FromRepr, VariantArray};

/// The numbers are stored in recordings, and the names are those of `--metric`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString, FromRepr, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub enum Metric {
    Cpu = 0,
    Wall = 1,
    /// From another tool's file that doesn't say what a sample weighs.
    Samples = 2,
    /// Held when the script ends or tracing stops.
    Live = 3,
    /// Held at the heap's highest point.
    Peak = 4,
    Allocated = 5,
    /// Freed before the next allocation.
    Temporary = 6,
    Allocations = 7,
    /// Time off the CPU, in a request or a script.
    Wait = 8,
    /// The time that the cycle collector took; a sample is one run.
    Gc = 9,
    Exceptions = 10,
    /// A snapshot's bytes, stacked by the path that holds them.
    Retained = 11,
    /// Reads and writes of sampled objects: an estimate, whose count is the number that were seen.
    Accesses = 16,
    /// The lengths of calls to other servers; a sample is one call.
    Io = 17,
    /// Calls of PHP's functions, each on the stack that it began.
    Calls = 18,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    /// Text formats print microseconds.
    Nanoseconds,
    Bytes,
    Count,
}

impl Metric {
    /// What a ledger yields.
    pub const OF_ALLOC_TRACE: [Self; 5] = [Self::Live, Self::Peak, Self::Allocated, Self::Temporary, Self::Allocations];

    /// The one to report when none is asked for.
    pub fn default_of(held: &BTreeSet<Self>) -> Option<Self> {
        held.get(&Self::Wall).or(held.first()).copied()
    }

    /// What one of its samples is called, where that is more than a tick of a clock.
    pub fn event_noun(self) -> Option<&'static str> {
        match self {
            Self::Gc => Some("collector run"),
            Self::Exceptions => Some("exception"),
            Self::Accesses => Some("watched access"),
            Self::Io => Some("call"),
            Self::Calls => Some("function call"),
            Self::Retained => Some("node"),
            _ => None,
        }
    }

    /// The command that captures it.
    pub fn source(self) -> &'static str {
        match self {
            Self::Cpu | Self::Samples => "record",
            Self::Wall | Self::Wait => "record -e wall",
            Self::Live | Self::Peak | Self::Allocated | Self::Temporary | Self::Allocations => "record -e alloc",
            Self::Gc => "record -e gc",
            Self::Exceptions => "record -e exception",
            Self::Io => "record -e io",
            Self::Calls => "record -e calls",
            Self::Retained => "heap",
            Self::Accesses => "record -e access",
        }
    }

    /// Whether it is drawn from a clock's samples.
    pub fn is_sampled(self) -> bool {
        matches!(self, Self::Cpu | Self::Wall | Self::Wait | Self::Samples)
    }

    pub fn needs_alloc_trace(self) -> bool {
        Self::OF_ALLOC_TRACE.contains(&self) || self == Self::Retained
    }

    /// Whether capturing it slows PHP so much that times mean nothing.
    pub fn distorts_time(self) -> bool {
        self.needs_alloc_trace() || self == Self::Calls
    }

    /// Whether it describes one moment, so that several requests give a mean and not a sum.
    pub fn is_level(self) -> bool {
        matches!(self, Self::Live | Self::Peak)
    }

    /// Whether a weight's count is a number of blocks, to be shown beside its bytes.
    pub fn counts_blocks(self) -> bool {
        self.unit() == Unit::Bytes
    }

    /// What a weight's count is a number of.
    pub fn counted(self) -> &'static str {
        match self {
            Self::Gc => "run",
            Self::Exceptions => "exception",
            Self::Io | Self::Calls => "call",
            Self::Retained => "node",
            _ if self.needs_alloc_trace() => "block",
            _ => "sample",
        }
    }

    /// Whether that count says something that the value doesn't, and so is shown beside it.
    pub fn shows_count(self) -> bool {
        self.counts_blocks() || matches!(self, Self::Gc | Self::Io)
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Cpu | Self::Wall | Self::Wait | Self::Gc | Self::Io => Unit::Nanoseconds,
            Self::Samples | Self::Allocations | Self::Exceptions | Self::Accesses | Self::Calls => Unit::Count,
            Self::Live | Self::Peak | Self::Allocated | Self::Temporary | Self::Retained => Unit::Bytes,
        }
    }

    /// For titles and headings.
    pub fn title(self) -> &'static str {
        match self {
            Self::Cpu => "CPU time",
            Self::Wall => "Wall time",
            Self::Wait => "Waiting time",
            Self::Gc => "Cycle collection time",
            Self::Exceptions => "Exceptions",
            Self::Accesses => "Estimated accesses",
            Self::Io => "Time in queries and other calls",
            Self::Calls => "Function calls",
            Self::Samples => "Samples",
            Self::Live => "Live memory",
            Self::Peak => "Peak memory",
            Self::Allocated => "Allocated memory",
            Self::Temporary => "Temporary memory",
            Self::Allocations => "Allocations",
            Self::Retained => "Retained memory",
        }
    }

    /// The same, for the middle of a sentence.
    pub fn phrase(self) -> String {
        self.title().to_lowercase().replace("cpu", "CPU")
    }
}

impl Unit {
    /// A value in the unit that text formats print: microseconds, bytes or a count.
    pub fn printed(self, value: u64) -> u64 {
        match self {
            Self::Nanoseconds => value.saturating_add(500) / 1000,
            Self::Bytes | Self::Count => value,
        }
    }

    pub fn printed_name(self) -> &'static str {
        match self {
            Self::Nanoseconds => "microseconds",
            Self::Bytes => "bytes",
            Self::Count => "count",
        }
    }

    /// A value for people: "1.25 s", "3.0 MiB".
    pub fn human(self, value: u64) -> String {
        let v = value as f64;
        match self {
            Self::Nanoseconds if v >= 1e9 => format!("{:.2} s", v / 1e9),
            Self::Nanoseconds if v >= 1e6 => format!("{:.1} ms", v / 1e6),
            Self::Nanoseconds => format!("{:.0} µs", v / 1e3),
            Self::Bytes if value >= 1 << 30 => format!("{:.2} GiB", v / f64::from(1 << 30)),
            Self::Bytes if value >= 1 << 20 => format!("{:.1} MiB", v / f64::from(1 << 20)),
            Self::Bytes if value >= 1 << 10 => format!("{:.1} KiB", v / 1024.0),
            Self::Bytes => format!("{value} B"),
            Self::Count => value.to_string(),
        }
    }
}
