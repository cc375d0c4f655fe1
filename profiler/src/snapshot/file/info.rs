//! When, why and of what a snapshot was taken.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Frame, Process, Text, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SnapshotInfo {
    pub process: Process,
    pub tid: u32,
    /// PHP was built with ZTS.
    pub threaded: bool,
    pub host: Text,
    pub time: Time,
    pub cause: Cause,
    /// Without its query string. Empty outside a web request.
    pub url: Text,
    /// Innermost first.
    pub stack: Vec<StackEntry>,
    /// How long the thread was held.
    pub pause: Duration,
    /// Empty for a snapshot that can be trusted in full.
    pub flaws: Vec<Flaw>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackEntry {
    pub frame: Frame,
    /// The line that it is running, or 0.
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// It was asked for.
    #[default]
    Now,
    /// The script had ended, and PHP was about to tear it down.
    Teardown,
    /// An allocation of `asked` bytes would have passed `memory_limit`. `asked` is 0 where it is unknown.
    Limit { limit: u64, asked: u64 },
    /// The heap had grown past `threshold` bytes.
    Above { threshold: u64 },
    /// It was read from a core file.
    Core,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// The thread was inside the allocator, or ran during the copy, so parts may disagree.
    Torn,
    /// Some memory couldn't be copied.
    Partial,
}

impl Flaw {
    /// A warning for whoever reads the figures.
    pub fn warning(self) -> &'static str {
        match self {
            Self::Torn => "the heap was changing when it was copied, so some figures may be slightly off",
            Self::Partial => "some memory couldn't be copied, so what it holds shows as unreached",
        }
    }
}
