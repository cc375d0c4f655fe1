//! Draws the page of a range of time, from memory or from `--dir`.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::archive::logs::{log_of, log_of_file};
use super::archive::own_files;
use super::recent::RecentRecordings;
use crate::analysis::history::{History, HistoryMeter, RequestLog};
use crate::analysis::select::{RequestChoice, Selection};
use crate::model::{Event, RequestId, Time};
use crate::render::{Details, Format, HistoryView, html};
use crate::report::directory::RecordingFile;
use crate::report::{self, Input, NoSuchRoute, Query};

/// In bytes of recordings. A report of the first size is drawn at once. That of a few minutes, or one that is asked for,
/// can be of the second, which takes seconds and a few hundred megabytes.
const QUICK_REPORT: u64 = 1 << 20;
const LARGEST_REPORT: u64 = 16 << 20;

/// A file's name has its start only to this.
const NAME_PRECISION: Duration = Duration::from_millis(1);
/// A request that was under way in a range is looked for up to this much later.
const LONGEST_REQUEST: Duration = Duration::from_secs(3600);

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
    let files = || settings.directory.as_deref().map(own_files).unwrap_or_default();
    let earliest = files().first().and_then(|file| file.start).unwrap_or(now).min(capture.start);
    let source_of = |range: &Range<Time>| {
        // The disk may be full, so memory comes first.
        if settings.directory.is_none() || capture.start.since(range.start.max(earliest)) < NAME_PRECISION {
            return Source::Memory(recent);
        }
        Source::Files(files().into_iter().filter(|file| file.touches(Some(range.start), Some(range.end))).collect())
    };
    let mut range = query.range.clone();
    if let Some(id) = query.request {
        let wider = range.start..range.end.plus(LONGEST_REQUEST);
        let Some(span) = source_of(&wider).span_of(id, &wider, now)? else { return Ok(None) };
        range = span;
    }
    let is_held = range.start < now && range.end > earliest;
    if is_held {
        range = range.start.max(earliest)..range.end.min(now);
    }
    let source = source_of(&range);
    let is_brief = range.end.since(range.start) <= RecentRecordings::LENGTH;
    let details = match source.size(&range).filter(|_| is_held) {
        _ if query.request.is_some() => Details::Shown,
        None => Details::Absent,
        Some(..=QUICK_REPORT) => Details::Shown,
        Some(..=LARGEST_REPORT) if is_brief || query.wants_details => Details::Shown,
        Some(..=LARGEST_REPORT) => Details::Offered,
        Some(_) => Details::TooLarge,
    };
    let view = |details| -> Result<HistoryView> {
        let mut history = source.sum(HistoryMeter::new(range.clone(), settings.slower_than), &range, now)?;
        if let Some(route) = &query.route {
            history = source.sum(HistoryMeter::of_route(history, route), &range, now)?;
        }
        let has_directory = settings.directory.is_some();
        Ok(HistoryView {
            history,
            held: earliest..now,
            route: query.route.clone(),
            request: query.request,
            details,
            has_directory,
        })
    };
    if details == Details::Shown {
        let selection = Selection {
            since: Some(range.start),
            until: Some(range.end),
            routes: Vec::from_iter(query.route.clone()),
            request: query.request.map(RequestChoice::Id),
            ..Selection::default()
        };
        let inputs = source.inputs(&range, now)?;
        match report::to_bytes(inputs, Query { selection, ..Query::default() }, Format::Html, Some(view(details)?)) {
            Err(error) if error.is::<NoSuchRoute>() => {}
            page => return page.map(Some),
        }
    }
    let mut page = Vec::new();
    html::write_history(
        &view(if details == Details::Shown { Details::Absent } else { details })?,
        &capture,
        &mut page,
    )?;
    Ok(Some(page))
}

impl Source<'_> {
    /// From a request's start to just past its end, or past its last sample.
    fn span_of(&self, id: RequestId, range: &Range<Time>, now: Time) -> Result<Option<Range<Time>>> {
        let mut span = None;
        self.each_log(range, now, |log| {
            let request = log.requests.iter().chain(&log.unfinished).find(|request| request.id() == id);
            span = request.map(|request| request.start..request.end.plus(Duration::from_micros(1))).or(span.take());
        })?;
        Ok(span)
    }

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

/// The newest has no end yet, and is taken to end now. The chart shows where any other was cut.
fn open(file: &RecordingFile, now: Time) -> Result<Option<Input>> {
    let Some(input) = file.open()? else { return Ok(None) };
    let is_newest = file.is_newest;
    let with_end = move |event| match event {
        Event::End { time, cut: true } => Event::End { time: if is_newest { now } else { time }, cut: false },
        _ => event,
    };
    let name = input.name.clone();
    Ok(Some(Input::from_events(&name, move |names, sink| {
        input.replay(names, |names, event| Ok(sink.accept(names, with_end(event))?))
    })))
}
