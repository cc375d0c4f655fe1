//! The page of a comparison: the largest changes, and the differential flamegraph.

use std::io::{self, Write};

use super::columns::Sums;
use super::data::{Data, DifferentialGraph, PageRoute, Scope};
use super::header::PageHeader;
use super::page;
use super::sites::{self, Numbered, SortedFrames};
use super::tables::{FunctionLink, Link, PageRow, PageSection, PageTable};
use crate::analysis::calls::StatementComparison;
use crate::analysis::diff::{Diff, FunctionChange};
use crate::analysis::noise::Difference;
use crate::analysis::path_changes::{PathChanges, Paths};
use crate::analysis::traffic::{RouteChange, Row};
use crate::model::Unit;
use crate::model::words::{count, mean_count};
use crate::render::RenderOptions;
use crate::render::views::change::{amount, relative_or_gone, signed};
use crate::render::views::diff::{self, NOISY_ROWS, largest};
use crate::render::views::io::place;
use crate::render::views::snapshot;
use crate::snapshot::retention::Digest;

/// The most rows of a table, unless `--limit` is higher.
const ROWS: usize = 200;
/// This many routes have graphs of their own.
const GRAPHS: usize = 20;
const HEADER: [&str; 4] = ["Before", "After", "Change", "%"];

struct Comparison<'a> {
    diff: &'a Diff,
    unit: Unit,
    limit: usize,
    routes: &'a [RouteChange<'a>],
    statements: StatementComparison<'a>,
    numbered: &'a Numbered<'a>,
}

pub fn write(
    diff: &Diff,
    digests: Option<&[Digest; 2]>,
    options: &RenderOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut routes = diff.routes();
    routes.sort_by_key(|route| !route.cost.significant);
    let mut paths = Paths::new(diff);
    let overall = paths.overall();
    let by_route: Vec<_> = routes.iter().take(GRAPHS).map(|route| paths.of_route(route)).collect();
    let costs = by_route.iter().chain([&overall]).flat_map(|changes| changes.costs.iter().flatten());
    let numbered = sites::number(&paths.names, costs.map(|&(stack, _)| stack));

    let limit = options.rows_on_page(ROWS);
    let statements = diff.all_statements();
    let comparison =
        Comparison { diff, unit: diff::unit(diff), limit, routes: &routes, statements, numbered: &numbered };
    let mut all = comparison.scope(&overall, None);
    if let Some(digests) = digests {
        all.overview.insert(0, PageSection::of("Paths and classes", snapshot::diff::sheet(digests, limit)));
    }
    let listed = routes.iter().zip(&by_route).map(|(route, changes)| {
        let name = route.rows[1].name();
        PageRoute { label: name.clone(), name, scope: Some(comparison.scope(changes, Some(route))) }
    });
    let routes = listed.collect();
    page::write(&Data { about: PageHeader::of_comparison(diff), routes, all, numbered, ..Data::default() }, out)
}

impl Comparison<'_> {
    fn scope(&self, changes: &PathChanges, route: Option<&RouteChange<'_>>) -> Scope {
        let metric = self.diff.sides[1].profile.metric;
        let sides = [(1, "after", "After"), (0, "before", "Before")].map(|(side, name, title)| {
            let mut sums = Sums::new(metric, changes.costs[side].iter().copied(), self.numbered);
            sums.name = name.to_owned();
            sums.title = title.to_owned();
            sums
        });
        let basis = if route.is_some() { "Per request, " } else { "" };
        let graph = DifferentialGraph {
            overall: format!("{basis}{}", diff::describe(self.diff, changes.whole)),
            sides,
            significant: changes.significant.iter().map(|&stack| self.numbered.position(stack)).collect(),
            is_exact: self.diff.is_exact(),
        };
        let sections = [
            self.routes(route),
            self.functions(&changes.functions),
            self.statements(route),
            self.noise(&changes.functions),
        ];
        let overview = sections.into_iter().filter(|section| !section.tables.is_empty() || !section.notes.is_empty());
        Scope { overview: overview.collect(), graph: Some(graph), ..Scope::default() }
    }

    fn routes(&self, only: Option<&RouteChange<'_>>) -> PageSection {
        let p95 = |row: &Row| Unit::Nanoseconds.human(row.lengths.percentile(95));
        let shared = |(index, &RouteChange { rows: [before, after], cost }): (usize, &RouteChange<'_>)| {
            let noise = if cost.significant { "" } else { "Within noise. " };
            let facts = format!(
                "{noise}{} to {}; p95 from {} to {}",
                before.count(),
                count(after.count(), "request"),
                p95(before),
                p95(after)
            );
            let link = (only.is_none() && index < GRAPHS).then(|| Link::Route { route: after.name() });
            PageRow { link, details: vec![(facts, None)], ..self.row(&after.name(), cost) }
        };
        let mut rows: Vec<_> = only.map_or(self.routes, std::slice::from_ref).iter().enumerate().map(shared).collect();
        if only.is_none() && self.diff.sides.iter().all(|side| !side.traffic.whole.is_empty()) {
            let significant = self.routes.iter().filter(|route| route.cost.significant).count();
            rows.splice(significant..significant, self.unshared_routes());
        }
        let footnote = format!("Only the first {GRAPHS} routes that both files have lead to graphs of their own.");
        PageSection {
            title: "Routes",
            tables: self.table("Route, per request", rows, "route"),
            footnotes: Vec::from_iter((only.is_none() && self.routes.len() > GRAPHS).then_some(footnote)),
            ..PageSection::default()
        }
    }

    /// Those that only one side has requests to.
    fn unshared_routes(&self) -> Vec<PageRow> {
        let metric = self.diff.sides[1].profile.metric;
        let mut rows = Vec::new();
        for (side, when) in [(0, "before"), (1, "after")] {
            let shared: foldhash::HashSet<_> = self.routes.iter().map(|route| route.rows[side].name()).collect();
            for row in self.diff.sides[side].traffic.whole.iter().filter(|row| !shared.contains(&row.name())) {
                let total = row.costs.total(metric).value;
                let mut cells = vec!["-".to_owned(); HEADER.len()];
                cells[side] = amount(self.unit, total as f64 / row.count().max(1) as f64);
                let details = vec![(format!("Only {when}, in {}", count(row.count(), "request")), None)];
                rows.push((total, PageRow { name: Some(row.name()), cells, details, ..PageRow::default() }));
            }
        }
        rows.sort_by_key(|&(total, _)| std::cmp::Reverse(total));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    fn functions(&self, functions: &[FunctionChange]) -> PageSection {
        let own = largest(functions, |f| f.own.significant.then_some(f.own));
        let total = largest(functions, |f| f.total.significant.then_some(f.total));
        let tables =
            [self.function_table("Own cost", &own), self.function_table("Total cost, callees included", &total)];
        let tables: Vec<_> = tables.into_iter().flatten().collect();
        let noise = if self.diff.is_exact() { "" } else { " by more than noise" };
        let notes = Vec::from_iter(tables.is_empty().then(|| format!("No function has changed{noise}.")));
        PageSection { title: "Functions", notes, tables, ..PageSection::default() }
    }

    fn noise(&self, functions: &[FunctionChange]) -> PageSection {
        let mut noisy = largest(functions, |f| (!f.own.significant).then_some(f.own));
        noisy.truncate(NOISY_ROWS);
        let tables = self.function_table("Own cost, which may not have changed", &noisy);
        PageSection { title: "Within sampling noise", tables, ..PageSection::default() }
    }

    fn function_table(&self, heading: &'static str, changes: &[(&str, Difference)]) -> Vec<PageTable> {
        let row = |&(name, change): &(&str, Difference)| PageRow {
            link: to_function(&self.numbered.frames, name, change).map(Link::Function),
            ..self.row(name, change)
        };
        self.table(heading, changes.iter().map(row).collect(), "function")
    }

    fn statements(&self, only: Option<&RouteChange<'_>>) -> PageSection {
        let only = only.map(|route| route.rows[1].name());
        let rows = self.statements.differences(only.as_deref()).into_iter().map(|one| {
            let [before, after] = one.times();
            let change = Difference { before, after, significant: true };
            let basis = one.route.map_or("In all".to_owned(), |route| format!("In each {route}"));
            let [old, new] = [0, 1].map(|side| match one.means[side] {
                Some(mean) => format!("{} × {}", mean_count(one.counts[side]), Unit::Nanoseconds.human(mean)),
                None => "no call".to_owned(),
            });
            let mut details = vec![(format!("{basis}: {old} before, {new} after"), None)];
            details.extend(one.caller.map(|caller| (format!("from {}", place(caller)), None)));
            let mut graphed = self.routes.iter().take(GRAPHS).map(|route| route.rows[1].name());
            let route = graphed.find(|route| Some(&**route) == one.route);
            let link = one.caller.and_then(|caller| {
                let link = to_function(&self.numbered.frames, &caller.function, change)?;
                Some(Link::Function(FunctionLink { line: caller.line, route, ..link }))
            });
            let cells = cells(Unit::Nanoseconds, change);
            PageRow { name: Some(one.text.to_string()), cells, link, details, ..PageRow::default() }
        });
        let tables = self.table("Statement, with the time of its calls", rows.collect(), "statement");
        let were_recorded = self.diff.sides.iter().all(|side| side.calls.were_recorded());
        let verdict = "No statement is new or gone, or has changed in count or in speed.";
        let notes = Vec::from_iter((were_recorded && tables.is_empty()).then(|| verdict.to_owned()));
        PageSection { title: "Queries and calls", notes, tables, ..PageSection::default() }
    }

    fn row(&self, name: &str, change: Difference) -> PageRow {
        PageRow { name: Some(name.to_owned()), cells: cells(self.unit, change), ..PageRow::default() }
    }

    /// None if there are no rows.
    fn table(&self, heading: &'static str, mut rows: Vec<PageRow>, noun: &str) -> Vec<PageTable> {
        let rest = rows.len().saturating_sub(self.limit) as u64;
        rows.truncate(self.limit);
        if rest > 0 {
            let name = Some(format!("[{}; --limit lists more]", count(rest, &format!("other {noun}"))));
            rows.push(PageRow { name, cells: vec![String::new(); HEADER.len()], is_rest: true, ..PageRow::default() });
        }
        let table = PageTable { header: [&[heading], &HEADER[..]].concat(), rows, ..PageTable::default() };
        Vec::from_iter((!table.rows.is_empty()).then_some(table))
    }
}

fn cells(unit: Unit, change: Difference) -> Vec<String> {
    let relative = if change.delta() == 0.0 { "-".to_owned() } else { relative_or_gone(change) };
    vec![amount(unit, change.before), amount(unit, change.after), signed(unit, change), relative]
}

/// On the side where it costs more, since it may have no box on the other.
fn to_function(frames: &SortedFrames<'_>, name: &str, change: Difference) -> Option<FunctionLink> {
    let side = if change.delta() < 0.0 { "before" } else { "after" };
    Some(FunctionLink { frame: frames.named(name).next()?, line: 0, metric: Some(side.to_owned()), route: None })
}
