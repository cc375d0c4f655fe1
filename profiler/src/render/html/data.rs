//! The page's data, in columns because they compress well. js/data.js describes each field.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::explorer::Explorer;
use super::header::PageHeader;
use super::sections::{PageFindings, PageSection};
use super::sites::{self, Numbered, SiteTree, SortedFrames};
use super::sums::PageSums;
use crate::model::{CaptureSummary, Dictionary, Frame, Metric, Process, RouteId};
use crate::render::heading;

#[derive(Serialize)]
pub struct Data<'a> {
    about: PageHeader,
    frames: SortedFrames<'a>,
    sites: SiteTree,
    buckets: Buckets,
    processes: Vec<String>,
    urls: Vec<String>,
    metrics: Vec<Columns>,
    memory: Vec<PageSection>,
    requests: Vec<PageSection>,
    calls: Vec<PageSection>,
    owners: Vec<PageSection>,
    findings: Option<PageFindings>,
    /// By frame.
    #[serde(rename = "callTimes")]
    call_times: BTreeMap<usize, &'a str>,
    explorer: Option<Explorer>,
}

#[derive(Serialize)]
struct Buckets {
    count: i64,
    width: u64,
    offset: u64,
}

#[derive(Default, Serialize)]
struct Columns {
    title: &'static str,
    name: String,
    unit: &'static str,
    basis: Vec<String>,
    /// The difference from the row before.
    site: Vec<u32>,
    process: Vec<u16>,
    url: Vec<u16>,
    bucket: Vec<i64>,
    value: Vec<u64>,
}

/// A site, a process, a URL and a bucket, as the page numbers them.
type Place = (u32, u16, u16, i64);

impl<'a> Data<'a> {
    pub fn new(
        names: &'a Dictionary,
        summary: &CaptureSummary,
        sums: PageSums,
        opening: Option<Metric>,
        [memory, requests, calls, owners]: [Vec<PageSection>; 4],
        call_times: &'a HashMap<Frame, String>,
    ) -> Self {
        let mut values: Vec<_> = sums.values.iter().map(|(&key, &value)| (key, value)).collect();
        // The order of a hash map must not reach the output, through rounding or otherwise.
        values.sort_unstable_by_key(|(key, _)| (key.metric, key.stack, key.process, key.url, key.bucket));
        let by_metric = || values.chunk_by(|a, b| a.0.metric == b.0.metric);

        // Metrics differ in unit, so menus rank by the share of each.
        let shares = || {
            by_metric().flat_map(|values| {
                let total = values.iter().map(|&(_, value)| value as f64).sum::<f64>().max(1.0);
                values.iter().map(move |(key, value)| (key, *value as f64 / total))
            })
        };
        let process = |id| process_label(&names.processes[id]);
        let processes = sums.processes.menu(shares().map(|(key, x)| (key.process, x)), process, "[other processes]");
        let url = |id: Option<RouteId>| id.map_or("[no URL]".to_owned(), |id| names.routes[id].to_string());
        let urls = sums.urls.menu(shares().map(|(key, x)| (key.url, x)), url, "[other URLs]");

        let Numbered { frames, sites, positions } = sites::number(names, values.iter().map(|(key, _)| key.stack));
        let (first, last) = sums.span.unwrap_or((0, -1));
        let mut rows = BTreeMap::<Metric, Vec<(Place, u64)>>::new();
        for (key, value) in values {
            let bucket = key.bucket.map_or(-1, |bucket| bucket - first);
            let place = (positions[key.stack.index()], processes.entry(key.process), urls.entry(key.url), bucket);
            rows.entry(key.metric).or_default().push((place, value));
        }

        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|&(metric, _)| Some(metric) != opening);

        let width = sums.width();
        let offset = width.saturating_mul(first.try_into().unwrap_or(0));
        let call_times =
            frames.frames.iter().enumerate().filter_map(|(index, &frame)| Some((index, &**call_times.get(frame)?)));
        Self {
            call_times: call_times.collect(),
            findings: None,
            about: PageHeader::new(summary),
            frames,
            sites,
            buckets: Buckets { count: last - first + 1, width, offset },
            processes: processes.labels,
            urls: urls.labels,
            metrics: rows
                .into_iter()
                .map(|(metric, rows)| Columns::new(metric, heading::basis(summary, metric), rows))
                .collect(),
            memory,
            requests,
            calls,
            owners,
            explorer: None,
        }
    }

    pub fn with(mut self, explorer: Option<Explorer>, findings: Option<PageFindings>) -> Self {
        if let Some(explorer) = &explorer {
            self.about.facts.extend_from_slice(&explorer.facts);
            self.about.warnings.extend_from_slice(&explorer.warnings);
        }
        Self { explorer, findings, ..self }
    }
}

impl Columns {
    fn new(metric: Metric, basis: Vec<String>, mut rows: Vec<(Place, u64)>) -> Self {
        let mut columns = Self {
            title: metric.title(),
            name: metric.to_string(),
            unit: metric.unit().into(),
            basis,
            ..Self::default()
        };
        let mut previous = 0;
        rows.sort_unstable();
        // Places repeat where processes or URLs share the last entry of their menu.
        for same in rows.chunk_by(|a, b| a.0 == b.0) {
            let (site, process, url, bucket) = same[0].0;
            columns.site.push(site - std::mem::replace(&mut previous, site));
            columns.process.push(process);
            columns.url.push(url);
            columns.bucket.push(bucket);
            columns.value.push(same.iter().fold(0, |sum, &(_, value)| value.saturating_add(sum)));
        }
        columns
    }
}

/// "1234 php-fpm (www)"
fn process_label(process: &Process) -> String {
    if process.pid == 0 && process.name.is_empty() {
        return "[unknown]".to_owned();
    }
    let label = format!("{} {}", process.pid, process.name);
    match [&process.pool, &process.pod, &process.container].into_iter().find(|place| !place.is_empty()) {
        Some(place) => format!("{label} ({place:.24})"),
        None => label.trim_end().to_owned(),
    }
}
