//! Draws the page of a range of time, from memory or from `--dir`.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::archive::logs::{log_of, log_of_file};
use super::archive::own_files;
use super::recent::RecentRecordings;
use crate::analysis::history::{History, HistoryMeter, LoggedRequest, RequestLog};
use crate::analysis::select::{RequestChoice, Selection};
use crate::model::{Event, RequestId, Time};
use crate::render::{Details, Format, HistoryView, html};
use crate::report::directory::RecordingFile;
use crate::report::{self, Input, Query};

/// In bytes of recordings. A report of the first size is drawn at once. That of a few minutes, or one that is asked for,
/// can be of the second, which takes seconds and a few hundred megabytes.
const QUICK_REPORT: u64 = 1 << 20;
const LARGEST_REPORT: u64 = 16 << 20;

/// A file's name has its start only to this.
const NAME_PRECISION: Duration = Duration::from_millis(1);

pub struct HistorySettings {
    pub directory: Option<PathBuf>,
    pub slower_than: Duration,
}

pub struct PageQuery {
    pub range: Range<Time>,
    pub route: Option<String>,
    pub request: Option<RequestId>,
    pub wants_details: bool,
}

enum Source<'a> {
    Memory(&'a RecentRecordings),
    Files(Vec<RecordingFile>),
}

/// `None` if there is no such request. Everything up to `now` has been recorded.
pub fn page(
    query: &PageQuery,
    now: Time,
    recent: &RecentRecordings,
    settings: &HistorySettings,
) -> Result<Option<Vec<u8>>> {
    let capture = recent.first_capture()?;
    let mut files = settings.directory.as_deref().map(own_files).unwrap_or_default();
    let earliest = files.first().and_then(|file| file.start).unwrap_or(now).min(capture.start);
    let mut range = query.range.clone();
    if range.start < now && range.end > earliest {
        range = range.start.max(earliest)..range.end.min(now);
    }
    files.retain(|file| file.touches(Some(range.start), Some(range.end)));
    // The disk may be full, so memory comes first.
    let source =
        if capture.start.since(range.start) < NAME_PRECISION { Source::Memory(recent) } else { Source::Files(files) };

    if let Some(id) = query.request {
        let mut is_held = false;
        let is_meant =
            |request: &LoggedRequest| range.contains(&request.end) && RequestId::of(request.tid, request.start) == id;
        source.each_log(&range, now, |log| is_held |= log.requests.iter().any(is_meant))?;
        if !is_held {
            return Ok(None);
        }
    }
    let is_brief = range.end.since(range.start) <= RecentRecordings::LENGTH;
    let details = match source.size(&range) {
        _ if query.request.is_some() => Details::Shown,
        _ if range.start >= now || range.end <= earliest => Details::Absent,
        None => Details::Absent,
        Some(..=QUICK_REPORT) => Details::Shown,
        Some(..=LARGEST_REPORT) if is_brief || query.wants_details => Details::Shown,
        Some(..=LARGEST_REPORT) => Details::Offered,
        Some(_) => Details::TooLarge,
    };
    let mut history = source.sum(HistoryMeter::new(range.clone(), settings.slower_than), &range, now)?;
    if let Some(route) = &query.route {
        history = source.sum(HistoryMeter::of_route(history, route), &range, now)?;
    }
    let view = HistoryView {
        history,
        held: earliest..now,
        route: query.route.clone(),
        request: query.request,
        details,
        has_directory: settings.directory.is_some(),
    };
    if details != Details::Shown {
        let mut page = Vec::new();
        html::write_history(&view, &capture, &mut page)?;
        return Ok(Some(page));
    }
    let request = query.request.map(RequestChoice::Id);
    let selection = Selection { since: Some(range.start), until: Some(range.end), request, ..Selection::default() };
    let query = Query { selection, ..Query::default() };
    report::to_bytes(source.inputs(&range, now)?, query, Format::Html, Some(view)).map(Some)
}

impl Source<'_> {
    fn sum(&self, mut meter: HistoryMeter, range: &Range<Time>, now: Time) -> Result<History> {
        self.each_log(range, now, |log| meter.add(log))?;
        Ok(meter.finish())
    }

    /// Only one is in memory at a time.
    fn each_log(&self, range: &Range<Time>, now: Time, mut visit: impl FnMut(&RequestLog)) -> Result<()> {
        let Self::Files(files) = self else {
            return self.inputs(range, now)?.iter().try_for_each(|input| log_of(input).map(|log| visit(&log)));
        };
        for file in files {
            let growing = if file.is_newest { open(file, now)? } else { None };
            visit(&growing.map_or_else(|| log_of_file(file), |input| log_of(&input))?);
        }
        Ok(())
    }

    /// They have more than the range.
    fn inputs(&self, range: &Range<Time>, now: Time) -> Result<Vec<Input>> {
        match self {
            Self::Memory(recent) => Ok(vec![recent.input(recent.start_of_part(range.start), now)?]),
            Self::Files(files) => files.iter().filter_map(|file| open(file, now).transpose()).collect(),
        }
    }

    /// Roughly how much of the recordings is of that range; `None` if no recording is.
    fn size(&self, range: &Range<Time>) -> Option<u64> {
        let part_of = |(span, size): (Range<Time>, u64)| {
            let inside = span.end.min(range.end).since(span.start.max(range.start));
            (size as f64 * inside.div_duration_f64(span.end.since(span.start))) as u64
        };
        let parts = match self {
            Self::Memory(recent) => recent.sizes(),
            Self::Files(files) => {
                files.iter().map(|file| (file.start.unwrap_or_default()..file.last_write(), file.size)).collect()
            }
        };
        parts.into_iter().map(part_of).reduce(|a, b| a + b)
    }
}

/// The newest has no end yet, and so is taken to end now.
fn open(file: &RecordingFile, now: Time) -> Result<Option<Input>> {
    let input = file.open()?;
    if !file.is_newest {
        return Ok(input);
    }
    let with_end = move |event| {
        if matches!(event, Event::End { cut: true, .. }) { Event::End { time: now, cut: false } } else { event }
    };
    Ok(input.map(|input| {
        let name = input.name.clone();
        Input::from_events(&name, move |names, sink| {
            input.replay(names, |names, event| Ok(sink.accept(names, with_end(event))?))
        })
    }))
}
