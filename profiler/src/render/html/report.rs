//! The page of a profile: takes its events, and puts the page's data together.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::columns::{self, Buckets};
use super::data::{Data, PageRoute, Scope};
use super::explorer::Explorer;
use super::header::PageHeader;
use super::history::PageHistory;
use super::kept::KeptRequests;
use super::requests::PageRequests;
use super::route_tables::RouteTables;
use super::routes::{RouteMenu, RouteMeters};
use super::sums::PageSums;
use super::{code, findings, page, sections, sites};
use crate::analysis::by_route::{OpenRequests, RouteKey};
use crate::analysis::calls::CallMeter;
use crate::analysis::route::without_secrets;
use crate::analysis::traffic::TrafficMeter;
use crate::model::{CaptureSummary, Dictionary, Event, Metric, Profile, Sink, Time, UrlId};
use crate::render::formats::call_counts::time_of_call;
use crate::render::{Out, Results, Stream};

/// The most rows of each kind, unless `--limit` is higher.
const ROUTES: usize = 200;
const STATEMENTS: usize = 1000;
const STATEMENTS_OF_ROUTE: usize = 100;
const OWNERS: usize = 100;

/// Takes shaped events of every metric.
struct HtmlReport {
    out: Out,
    summary: CaptureSummary,
    /// The metric on which the page opens.
    opening: Option<Metric>,
    capture_start: Time,
    open: OpenRequests<Vec<Event>>,
    sums: PageSums,
    traffic: TrafficMeter,
    calls: CallMeter,
    routes: RouteMeters,
    kept: KeptRequests,
    /// Those of the requests whose allocations were traced.
    traced_urls: BTreeSet<UrlId>,
}

pub fn stream(out: Out, opening: Option<Metric>) -> io::Result<Box<dyn Stream>> {
    Ok(Box::new(HtmlReport {
        out,
        summary: CaptureSummary::default(),
        opening,
        capture_start: Time::default(),
        open: OpenRequests::default(),
        sums: PageSums::default(),
        traffic: TrafficMeter::default(),
        calls: CallMeter::default(),
        routes: RouteMeters::default(),
        kept: KeptRequests::default(),
        traced_urls: BTreeSet::new(),
    }))
}

impl Sink for HtmlReport {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        // These are the capture's samples of wall time over again.
        let is_derived = matches!(event, Event::Sample(sample) if matches!(sample.metric, Metric::Cpu | Metric::Wait))
            && self.summary.captures.last().is_some_and(|capture| capture.marks_waits);
        if !is_derived {
            self.summary.add_event(names, event);
        }
        self.traffic.add(names, event);
        self.calls.add(names, event);
        if let Event::Start(capture) = event {
            self.capture_start = names.captures[capture].start;
            self.sums.start_at(self.capture_start);
        } else if let Event::Sample(sample) = event
            && sample.metric.needs_alloc_trace()
        {
            self.traced_urls.extend(sample.request.url);
        }

        let Self { open, sums, routes, kept, capture_start, .. } = self;
        let mut add = |key, events: &[Event]| {
            let slot = routes.add(names, key, events);
            for event in events {
                if let Event::Sample(sample) = event {
                    sums.add(sample, slot);
                }
            }
            slot
        };
        if let Event::Sample(sample) = &event
            && let Some(key) = RouteKey::at_once(sample)
        {
            add(key, &[event]);
            return Ok(());
        }
        open.add(
            names,
            event,
            |events| events.push(event),
            |key, events| kept.add(add(key, &events), events, *capture_start),
        );
        Ok(())
    }
}

impl Stream for HtmlReport {
    fn finish(self: Box<Self>, names: &Dictionary, results: &Results<'_>) -> io::Result<()> {
        let Self { mut out, mut summary, opening, sums, traffic, calls, mut routes, kept, traced_urls, .. } = *self;
        let most = |usual| results.options.rows_on_page(usual);
        if let Some((alloc, _)) = results.alloc {
            summary.alloc = alloc.clone();
        }
        let opening = opening.or(Metric::default_of(&sums.metrics));
        let metric = opening.unwrap_or(Metric::Cpu);
        let traffic = traffic.finish(metric);

        let values = sums.sorted();
        let numbered = sites::number(names, values.iter().map(|(key, _)| key.stack));
        let processes = columns::process_menu(&sums, &values, names);
        let menu = RouteMenu::new(
            &routes,
            columns::shares(&values).map(|(key, share)| (key.route, share)),
            most(ROUTES),
            names,
        );
        let requests = PageRequests::new(kept, &menu, results.options.paths, &traffic, &numbered, names);
        let route_tables = RouteTables::new(&traffic, metric, &menu, &requests, names);
        let frames = &numbered.frames;

        let all = Scope {
            overview: route_tables.all(),
            requests: requests.sections(None),
            calls: sections::calls(&calls.finish(names), most(STATEMENTS), frames),
            owners: sections::owners(
                results.owners.filter(|owners| sections::are_several(owners)),
                most(OWNERS),
                frames,
            ),
            graph: None,
        };
        let listed = menu.routes.iter().map(|route| {
            let calls = routes.take_calls(route.slot).finish(names);
            let owners = results.owners_by_route.get(&route.key).filter(|_| !all.owners.is_empty());
            let scope = Scope {
                overview: route_tables.of(route),
                requests: requests.sections(Some(route.slot)),
                calls: sections::calls(&calls, most(STATEMENTS_OF_ROUTE), frames),
                owners: sections::owners(owners, most(OWNERS), frames),
                graph: None,
            };
            PageRoute { name: route.name.clone(), label: route.label.clone(), scope: Some(scope) }
        });
        let rest = menu.rest().map(|name| PageRoute { label: name.clone(), name, scope: None });
        let page_routes = listed.chain(rest).collect();

        let explorer = results.digest.map(Explorer::new);
        let paths = traced_urls.into_iter().filter(|_| results.options.paths);
        let paths = paths.map(|url| without_secrets(&names.urls[url]).to_string()).collect();
        let data = Data {
            about: PageHeader::new(&summary, results, (menu.only_route(), paths), explorer.as_ref()),
            buckets: Buckets::of(&sums),
            metrics: columns::by_metric(&sums, &values, &numbered, [&processes, &menu.menu], opening, &summary),
            processes: processes.labels,
            routes: page_routes,
            all,
            memory: sections::memory(&summary, results, frames),
            has_leaks: results.alloc.is_some_and(|(_, alloc)| !alloc.leaks.lines.is_empty()),
            findings: results.findings.and_then(|found| findings::of(found, metric, &menu, frames)),
            requests: requests.waterfalls,
            call_times: call_times(results.profile, frames),
            code: code::excerpts(&numbered, results),
            explorer,
            history: results.history.map(PageHistory::new),
            numbered,
        };
        page::write(&data, &mut out)?;
        out.flush()
    }
}

/// The time of one call of each function, if calls were counted beside the profile.
fn call_times(profile: &Profile, frames: &sites::SortedFrames<'_>) -> BTreeMap<u32, String> {
    let counts = profile.function_counts().into_iter().flatten();
    counts.filter_map(|(frame, count)| Some((frames.number_of(&frame)?, time_of_call(count.per_call?[1])))).collect()
}
