//! The part of each trace that counts: between two times, two marks, or one of each.

use crate::analysis::mark::{Bound, Mark, Marks};
use crate::analysis::select::{Selection, Selector, TimeRange};
use crate::model::{AllocChange, AllocEvent, Dictionary};

#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub window: TimeRange,
    /// `--from` was given, as an offset or a mark.
    pub has_start: bool,
    pub from: Option<Mark>,
    pub to: Option<Mark>,
    pub marks: Marks,
}

impl Bounds {
    /// The ledger must still see each trace's earlier events.
    pub fn new(selection: &Selection, selector: &Selector) -> Self {
        let mark = |bound: &Option<Bound>| bound.as_ref().and_then(Bound::mark).cloned();
        Self {
            window: selector.window,
            has_start: selection.from.is_some(),
            from: mark(&selection.from),
            to: mark(&selection.to),
            marks: selector.marks().clone(),
        }
    }

    /// `None` for a trace that lacks one of the marks, or begins too late.
    pub(super) fn cursor(&self, begin: &AllocEvent) -> Option<BoundsCursor> {
        let countdown = |mark: &Option<Mark>| match mark {
            Some(mark) => self.marks.call_in(mark, begin).map(|calls| Some(Countdown(mark.clone(), calls))),
            None => Some(None),
        };
        let from = countdown(&self.from)?;
        let to = countdown(&self.to)?;
        let began_early = self.window.is_ahead(begin.time);
        (!self.window.is_over(begin.time)).then_some(BoundsCursor {
            phase: if began_early || from.is_some() { Position::Before } else { Position::Inside },
            keeps_remainder: !self.has_start && !began_early,
            began_early,
            reached_mark: false,
            window: self.window,
            from,
            to,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Before,
    Inside,
    After,
}

/// A mark, and how many calls of it are still to come.
#[derive(Debug)]
struct Countdown(Mark, u64);

/// Where one trace stands between the bounds.
#[derive(Debug)]
pub struct BoundsCursor {
    pub phase: Position,
    pub keeps_remainder: bool,
    /// The window has cut the start of the trace off.
    pub began_early: bool,
    /// It was a mark that ended the part that counts. That cuts every request alike, so they remain whole.
    pub reached_mark: bool,
    window: TimeRange,
    from: Option<Countdown>,
    to: Option<Countdown>,
}

impl BoundsCursor {
    /// Whether the part that counts begins with this event.
    #[inline]
    pub fn advance(&mut self, names: &Dictionary, event: &AllocEvent) -> bool {
        if self.phase == Position::After {
            return false;
        }
        if self.window.is_over(event.time) {
            self.phase = Position::After;
        } else if let AllocChange::Mark(stack) = event.change {
            for Countdown(mark, left) in self.from.iter_mut().chain(&mut self.to) {
                *left = left.saturating_sub(mark.is_at(names, stack).into());
            }
            if matches!(self.to, Some(Countdown(_, 0))) {
                self.phase = Position::After;
                self.reached_mark = true;
            }
        }
        let opens = self.phase == Position::Before
            && matches!(self.from, None | Some(Countdown(_, 0)))
            && !self.window.is_ahead(event.time);
        if opens {
            self.phase = Position::Inside;
        }
        opens
    }
}
