//! The tab of requests: the slowest, and some that failed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::choices::ChoiceSlot;
use super::kept::{KeptRequest, KeptRequests, SLOWEST};
use super::routes::RouteMenu;
use super::sites::Numbered;
use super::tables::{Link, PageSection, PageTable};
use super::waterfalls::Waterfalls;
use crate::analysis::traffic::{SingleRequest, Traffic};
use crate::model::words::count;
use crate::model::{Dictionary, Outcome};
use crate::render::views::slowest;

const NO_PATHS: &str = "Paths are private, so the page has only routes unless it is made with `--paths`.";

pub struct PageRequests<'a> {
    traffic: &'a Traffic,
    /// Each with its route, the longest first.
    slowest: Vec<(ChoiceSlot, SingleRequest)>,
    failed: Vec<(ChoiceSlot, SingleRequest)>,
    counts: BTreeMap<ChoiceSlot, u64>,
    has_paths: bool,
    pub waterfalls: Waterfalls,
}

impl<'a> PageRequests<'a> {
    pub fn new(
        kept: KeptRequests,
        menu: &RouteMenu,
        has_paths: bool,
        traffic: &'a Traffic,
        numbered: &Numbered<'_>,
        names: &Dictionary,
    ) -> Self {
        let listed = |slot| menu.routes.iter().find(|route| route.slot == slot);
        let mut waterfalls = Waterfalls::new(traffic);
        let mut add = |chosen: Vec<&Rc<KeptRequest>>| {
            let mut requests = Vec::new();
            for (one, request) in chosen.into_iter().filter_map(|one| Some((one, one.figures(names)?))) {
                let route = listed(one.route).map(|route| route.name.clone());
                waterfalls.add((one, &request), (title(&request, has_paths), route), traffic, numbered, names);
                requests.push((one.route, request));
            }
            requests.sort_by_key(|(_, request)| (Reverse(request.length), request.start, request.pid));
            requests.dedup_by_key(|(_, request)| request.id);
            requests
        };
        let is_listed = |one: &&Rc<KeptRequest>| listed(one.route).is_some();
        let slowest = add(kept.of_all.iter().chain(kept.by_route.values().flatten().filter(is_listed)).collect());
        let failed = add(kept.failed.values().flatten().filter(is_listed).collect());
        Self { traffic, slowest, failed, counts: kept.counts, has_paths, waterfalls }
    }

    /// Of one route, or of all.
    pub fn sections(&self, route: Option<ChoiceSlot>) -> Vec<PageSection> {
        let is_kept = |slot: ChoiceSlot| route.is_none_or(|route| route == slot);
        let [mut slow, failed] = [&self.slowest, &self.failed]
            .map(|all| Vec::from_iter(all.iter().filter(|(slot, _)| is_kept(*slot)).map(|(_, request)| request)));
        slow.truncate(SLOWEST);
        let mut sections = Vec::new();
        if !slow.is_empty() {
            let all: u64 = self.counts.iter().filter(|(slot, _)| is_kept(**slot)).map(|(_, count)| count).sum();
            let has_partial = route.is_none() && !self.traffic.partial.is_empty();
            let partial = if has_partial { ", with those not seen whole" } else { "" };
            let left_out = format!(
                "These are the {} slowest of {}{partial}; `--view slowest` lists any number.",
                slow.len(),
                count(all, "request")
            );
            sections.push(PageSection {
                title: slowest::TITLE,
                notes: Vec::from_iter((all > slow.len() as u64).then_some(left_out)),
                tables: vec![PageTable { preview: vec!["Start, UTC", "Length"], ..self.table("Request", &slow) }],
                footnotes: slowest::accuracy(&slow)
                    .into_iter()
                    .chain((!self.has_paths).then(|| NO_PATHS.to_owned()))
                    .collect(),
                ..PageSection::default()
            });
        }
        if !failed.is_empty() {
            let notes = vec!["These are the slowest few for each route and status.".to_owned()];
            let tables = vec![self.table("Failed request", &failed)];
            sections.push(PageSection { title: "Failed requests", notes, tables, ..PageSection::default() });
        }
        sections
    }

    /// To the slowest of a route's requests that ended so.
    pub fn link_to_failure(&self, route: ChoiceSlot, outcome: Outcome) -> Option<Link> {
        let (_, request) = self.failed.iter().find(|(slot, request)| *slot == route && request.outcome == outcome)?;
        Some(Link::Request { request: request.id.to_string() })
    }

    fn table(&self, heading: &'static str, requests: &[&SingleRequest]) -> PageTable {
        let mut table = PageTable::from(slowest::table(requests, &self.traffic.metrics));
        table.header.splice(..2, [heading]);
        for (row, request) in table.rows.iter_mut().zip(requests) {
            let id = row.cells.remove(0);
            row.name = Some(title(request, self.has_paths));
            row.link = Some(Link::Request { request: id });
        }
        table
    }
}

fn title(request: &SingleRequest, has_paths: bool) -> String {
    if has_paths { slowest::route_and_path(request) } else { slowest::route(request) }
}
