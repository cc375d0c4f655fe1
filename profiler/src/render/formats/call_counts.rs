//! The columns that counted calls add to a table of another metric.

use foldhash::HashMap;

use crate::analysis::counts::FunctionCount;
use crate::model::words::count;
use crate::model::{Frame, Metric, Profile, Unit};
use crate::render::table::{self, Column};
use crate::render::views::costs::FEW_SAMPLES;

const COLUMNS: [Column; 2] = [Column::right(1, 10), Column::right(1, 10)];

pub struct CountColumns {
    functions: HashMap<Frame, FunctionCount>,
    has_times: bool,
}

impl CountColumns {
    /// `None` unless calls were counted beside the profile.
    pub fn of(profile: &Profile) -> Option<Self> {
        let has_times = profile.counts.as_ref()?.matched.is_some();
        Some(Self { functions: profile.function_counts()?, has_times })
    }

    pub fn header(&self) -> String {
        self.line(["Calls".to_owned(), "One call".to_owned()])
    }

    pub fn cells(&self, frame: &Frame) -> String {
        let count = self.functions.get(frame);
        let time = count.and_then(|count| count.per_call).map(|[_, total]| time_of_call(total));
        self.line([count.map(|count| count.calls.to_string()), time].map(|cell| cell.unwrap_or_else(|| "-".to_owned())))
    }

    fn line(&self, cells: [String; 2]) -> String {
        table::line(&COLUMNS, &cells[..1 + usize::from(self.has_times)])
    }
}

/// A call can take less than a microsecond.
pub fn time_of_call((nanoseconds, samples): (f64, u64)) -> String {
    let mark = if samples < FEW_SAMPLES { "?" } else { "" };
    match nanoseconds {
        ..1e3 => format!("{mark}{nanoseconds:.0} ns"),
        ..1e5 => format!("{mark}{:.1} µs", nanoseconds / 1e3),
        _ => format!("{mark}{}", Unit::Nanoseconds.human(nanoseconds as u64)),
    }
}

/// What the counts that are beside a profile cover.
pub fn note(profile: &Profile) -> Option<String> {
    let counts = profile.counts.as_ref()?;
    let summary = &counts.counted.summary;
    let scope = match summary.counted {
        0 => "all that were counted".to_owned(),
        requests => format!("those of {}", count(requests, "request")),
    };
    let times = match (&counts.matched, profile.metric) {
        (Some(_), _) => format!(" One call is its time with its callees'; ? marks under {FEW_SAMPLES} samples."),
        (None, Metric::Cpu | Metric::Wall | Metric::Wait) => {
            " No route or script is whole in both recordings, so the time of one call isn't known.".to_owned()
        }
        (None, _) => String::new(),
    };
    Some(format!("Calls are {scope}.{times}"))
}
