//! `--fail-if`: holds each route and each script to a limit.

mod figures;
mod meter;
mod peaks;

use std::fmt;

pub use self::meter::{BudgetMeter, Figure, Verdict};
pub use self::peaks::TracedPeaks;
use crate::model::{CallClass, Metric, Unit};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub measure: Measure,
    /// In the measure's unit.
    pub most: u64,
}

/// Of one request, or one run of a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Calls to other servers.
    Io(CallClass),
    /// A percentile of the lengths.
    Length(u64),
    /// The mean.
    Cpu,
    PeakHeap,
    /// Of the function that has this name.
    Calls(String),
}

impl Measure {
    pub fn unit(&self) -> Unit {
        match self {
            Self::Io(_) | Self::Calls(_) => Unit::Count,
            Self::Length(_) | Self::Cpu => Unit::Nanoseconds,
            Self::PeakHeap => Unit::Bytes,
        }
    }

    /// Whether a capture of these metrics has it.
    pub fn is_among(&self, metrics: &[Metric]) -> bool {
        let is_undistorted = !metrics.iter().any(|&metric| metric.distorts_time() || metric == Metric::Accesses);
        match self {
            Self::Io(_) => metrics.contains(&Metric::Io),
            Self::Length(_) => is_undistorted,
            Self::Cpu => metrics.contains(&Metric::Cpu),
            Self::PeakHeap => is_undistorted || metrics.contains(&Metric::Peak),
            Self::Calls(_) => metrics.contains(&Metric::Calls),
        }
    }

    /// How to have it recorded.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Io(_) => "record with `-e io` or `-e wall`",
            Self::Length(_) => "record with `-e wall`",
            Self::Cpu => "record with `-e cpu` or `-e wall`",
            Self::PeakHeap => "give this --fail-if to `record`, or record with `-e alloc`",
            Self::Calls(_) => "record with `-e calls`",
        }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(class) => class.fmt(f),
            Self::Length(percent) => write!(f, "p{percent}"),
            Self::Cpu => f.write_str("cpu"),
            Self::PeakHeap => f.write_str("peak-heap"),
            Self::Calls(function) => write!(f, "calls:{function}"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} > {}", self.measure, self.measure.unit().human(self.most))
    }
}
