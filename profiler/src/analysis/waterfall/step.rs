//! One row of a waterfall. Times are microseconds from the request's start.

use std::fmt;

use crate::analysis::calls::caller_of;
use crate::model::{CallKind, Dictionary, Site, StackId, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    Call(CallKind),
    /// Time outside calls, unless its samples are all of one wait.
    Php,
    Wait,
    /// The moment at which the client had its response.
    Response,
    /// Before the capture began.
    Unseen,
    /// All of a request that has only its totals left.
    Thinned,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: StepKind,
    /// From the start of its first repeat to the end of its last.
    pub span: Span,
    /// Of all its repeats together.
    pub length: u64,
    pub count: u64,
    /// A statement, or the innermost function that most of its samples share. Empty if that isn't known.
    pub text: Text,
    pub peer: Text,
    pub caller: Option<Site>,
    /// How many a step that is no call is drawn from.
    pub samples: u64,
}

impl Span {
    pub fn length(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// Whether it is long enough to be a step of its own in a request.
    pub(super) fn is_notable_in(self, whole: Self) -> bool {
        self.length() >= whole.length() / 40
    }
}

impl Step {
    pub(super) fn mark(kind: StepKind, span: Span) -> Self {
        let text = Text::default();
        Self { kind, span, length: span.length(), count: 1, peer: text.clone(), text, caller: None, samples: 0 }
    }

    /// The leaf of `stack` is its statement.
    pub(super) fn call(span: Span, stack: StackId, names: &Dictionary) -> Option<Self> {
        let (callers, leaf) = names.stacks.pop(stack)?;
        let statement = &names.frames[leaf.frame];
        Some(Self {
            text: statement.name.clone(),
            peer: statement.file.clone(),
            caller: caller_of(callers, names),
            ..Self::mark(StepKind::Call(statement.call_kind()?), span)
        })
    }
}

/// As in JSON.
impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(kind) => kind.fmt(f),
            Self::Php => f.pad("php"),
            Self::Wait => f.pad("wait"),
            Self::Response => f.pad("response"),
            Self::Unseen => f.pad("unseen"),
            Self::Thinned => f.pad("thinned"),
        }
    }
}
