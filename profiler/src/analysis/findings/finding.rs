//! One thing to fix, and what it costs.

use std::fmt;

use strum::Display;

use crate::analysis::place::SourceLine;
use crate::analysis::runs::Work;
use crate::model::Metric;
use crate::model::words::percent;

pub struct Finding {
    /// The same for every fault of its kind.
    pub id: &'static str,
    pub title: String,
    /// `None` where no time can be put on it.
    pub cost: Option<Cost>,
    /// The one that it costs most first.
    pub routes: Vec<Work>,
    pub place: Place,
    /// That of its cost, unless that is sampled time.
    pub metric: Option<Metric>,
    /// What was seen, and what to do about it, each in a sentence or two.
    pub evidence: String,
    pub fix: String,
}

/// Over the routes that a finding touches.
#[derive(Clone, Copy)]
pub struct Cost {
    /// These two are in nanoseconds: the finding's time, and all that those routes took.
    pub total: u64,
    pub whole: u64,
    /// What [`Self::each`] divides by.
    pub runs: u64,
    pub basis: Basis,
    pub accuracy: Accuracy,
}

/// What a cost is given for. The names are those in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    Request,
    /// Of a script.
    Run,
    /// The whole recording, for work that wasn't seen to start and end.
    Recording,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Accuracy {
    Measured,
    Sampled,
    AtMost,
}

pub enum Place {
    Line(SourceLine),
    /// A setting, or a part of the host.
    Other(String),
}

impl Cost {
    pub fn each(self) -> u64 {
        self.total / self.runs.max(1)
    }

    pub fn percent(self) -> f64 {
        percent(self.total, self.whole).min(100.0)
    }
}

impl Basis {
    /// "a request"
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Request => "a request",
            Self::Run => "a run",
            Self::Recording => "in all",
        }
    }
}

impl From<Option<SourceLine>> for Place {
    fn from(line: Option<SourceLine>) -> Self {
        line.map_or_else(|| Self::Other("outside PHP code".to_owned()), Self::Line)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => line.fmt(f),
            Self::Other(text) => f.write_str(text),
        }
    }
}
