//! The overview's tables of routes.

use super::requests::PageRequests;
use super::routes::{ListedRoute, RouteMenu};
use super::tables::{Link, PageSection, PageTable};
use crate::analysis::owners::Owners;
use crate::analysis::traffic::{Row, Traffic};
use crate::model::words::percent;
use crate::model::{CallClass, Dictionary, Metric};
use crate::render::sheet::Table;
use crate::render::views::requests::{self, RequestsView, RouteRows};

/// What heads the names in each table.
const SUBJECTS: [&str; 3] = ["Route", "After the response", "Not seen whole, with costs in all"];

pub struct RouteTables<'a> {
    view: RequestsView<'a>,
    menu: &'a RouteMenu,
    requests: &'a PageRequests<'a>,
    /// Of the listed routes, and then one row for the others.
    rows: RouteRows,
    /// Each row's hottest path, in the order of `whole`, `after` and `partial`.
    paths: [Vec<Option<String>>; 3],
    /// Of all the requests, in the view's metric; and the longest bar, in nanoseconds.
    total: u64,
    longest: u64,
}

impl<'a> RouteTables<'a> {
    pub fn new(
        traffic: &'a Traffic,
        metric: Metric,
        menu: &'a RouteMenu,
        requests: &'a PageRequests<'a>,
        names: &'a Dictionary,
    ) -> Self {
        let [whole, partial] = [(&traffic.whole, false), (&traffic.partial, true)].map(|(rows, is_partial)| {
            let (listed, others): (Vec<_>, Vec<_>) =
                rows.iter().partition(|row| menu.of_row(&row.name(), is_partial).is_some());
            let rest = (!others.is_empty()).then(|| requests::rest(&others));
            Vec::from_iter(listed.into_iter().cloned().chain(rest))
        });
        let view = RequestsView::new(traffic, metric, names);
        let rows = RouteRows::new(&whole, &partial);
        let mut owners = Owners::default();
        let mut path = |row| view.path(row, &mut owners).map(|(share, path)| format!("{share} in {path}"));
        let paths = rows.groups().map(|rows| rows.iter().map(&mut path).collect());
        // Slight work after a response has no row, and is still part of the whole.
        let total = whole.iter().chain(&partial).fold(0, |sum, row| row.costs.total(metric).value.saturating_add(sum));
        let longest = rows
            .groups()
            .into_iter()
            .flatten()
            .map(|row| parts(row).into_iter().fold(0, u64::saturating_add))
            .max()
            .unwrap_or(0);
        Self { view, menu, requests, rows, paths, total, longest }
    }

    pub fn all(&self) -> Vec<PageSection> {
        let mut footnotes = self.view.notes("");
        if self.menu.rest().is_some() {
            let listed = self.menu.routes.len();
            footnotes.push(format!("The {listed} costliest routes are listed; `--limit` lists more."));
        }
        self.section("Routes", footnotes, None)
    }

    pub fn of(&self, route: &ListedRoute) -> Vec<PageSection> {
        self.section("Route", Vec::new(), Some(route))
    }

    fn section(&self, title: &'static str, footnotes: Vec<String>, only: Option<&ListedRoute>) -> Vec<PageSection> {
        let makers = [RequestsView::whole_table, RequestsView::after_table, RequestsView::partial_table];
        let mut tables = Vec::new();
        for (group, (all, make)) in self.rows.groups().into_iter().zip(makers).enumerate() {
            let is_partial = group == 2;
            let is_kept =
                |row: &Row| only.is_none_or(|only| only.key.is_partial == is_partial && only.row_name == row.name());
            let (rows, paths): (Vec<_>, Vec<_>) =
                all.iter().zip(&self.paths[group]).filter(|(row, _)| is_kept(row)).unzip();
            let mut table = make(&self.view, &rows);
            let share = |row: &&Row| format!("{:.1}%", percent(row.costs.total(self.view.metric).value, self.total));
            table.insert_column(0, "Share", rows.iter().map(share));
            let mut table = PageTable::from(table);
            table.header[0] = SUBJECTS[group];
            for ((shown, row), path) in table.rows.iter_mut().zip(&rows).zip(paths) {
                let route = self.menu.of_row(&row.name(), is_partial);
                shown.link = route.filter(|_| only.is_none()).map(|route| Link::Route { route: route.name.clone() });
                shown.is_rest = route.is_none();
                shown.details.extend(path.clone().map(|path| (path, None)));
                shown.bar = parts(row).map(|part| part as f32 / self.longest.max(1) as f32).into();
            }
            tables.push(table);
            if group == 0 {
                tables.push(self.errors(&rows));
            }
        }
        tables.retain(|table| !table.rows.is_empty());
        let metric = self.view.metric.phrase();
        let means =
            if self.rows.whole.is_empty() { "" } else { " Times and calls are those of one request, on average." };
        let notes = vec![format!("Share is of the {metric} of all requests.{means}")];
        let section = PageSection { title, notes, tables, footnotes, ..PageSection::default() };
        Vec::from_iter((!section.tables.is_empty()).then_some(section))
    }

    fn errors(&self, rows: &[&Row]) -> PageTable {
        let refusals = rows.iter().flat_map(|row| {
            let route = self.menu.of_row(&row.name(), false);
            let link = move |outcome| self.requests.link_to_failure(route?.slot, outcome);
            requests::refusals(row).map(move |(outcome, cells)| (cells, link(outcome)))
        });
        let (rows, links): (_, Vec<_>) = refusals.unzip();
        let mut table = PageTable::from(Table { header: requests::REFUSALS.into(), rows });
        table.rows.iter_mut().zip(links).for_each(|(row, link)| row.link = link);
        table
    }
}

/// Where a route's time goes, in the order of `TIME_PARTS` in js/data.js.
fn parts(row: &Row) -> [u64; 5] {
    let cost = |metric| row.costs.total(metric).value;
    // SQLite runs in PHP's own process, so its time is there already.
    let calls = [CallClass::Queries, CallClass::Cache, CallClass::Http].map(|class| row.calls.of(class));
    let [queries, cache, http] = calls.map(|calls| if calls.has_uncounted { 0 } else { calls.time });
    let in_calls = queries.saturating_add(cache).saturating_add(http);
    // Sending a call and reading its answer take CPU time, which mustn't be drawn twice.
    let on_cpu = if cost(Metric::Wall) > 0 { in_calls.saturating_sub(cost(Metric::Wait)) } else { 0 };
    let cpu = cost(Metric::Cpu).saturating_sub(on_cpu);
    [cpu, queries, cache, http, cost(Metric::Wait).saturating_sub(in_calls)]
}
