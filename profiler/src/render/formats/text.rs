//! The report for a terminal: functions, their hot lines and packages, or the call tree.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::call_counts::{self, CountColumns};
use crate::analysis::breakdown::{hot_lines, origin_costs};
use crate::analysis::functions::{FunctionCost, function_costs};
use crate::analysis::origin::CodeOrigin;
use crate::analysis::tree::CallTree;
use crate::model::words::{count, percent};
use crate::model::{Metric, Profile, Site, Text, Unit, Weight};
use crate::render::table::{self, Column};
use crate::render::{RenderOptions, View, heading};

const FUNCTIONS_WITH_LINES: usize = 10;
const LINES_PER_FUNCTION: usize = 3;
/// Without a limit, the tree leaves out calls that cost less than one part in this many.
const TREE_RESOLUTION: u64 = 200;
/// Deeper calls are numbered, not indented further.
const MAX_INDENT: usize = 40;
const COUNT: Column = Column::right(1, 9);
const CALLS: Column = Column::right(1, 10);

pub fn write(profile: &Profile, options: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    if options.view == View::Runtime {
        return crate::render::views::runtime::text(profile, options.brief.is_some(), out);
    }
    let mut page = Page { profile, unit: profile.metric.unit(), whole: profile.total().value, out };
    if options.brief.is_none() {
        writeln!(page.out, "{}\n{}", heading::title(profile), heading::summary(profile))?;
        call_counts::note(profile).iter().try_for_each(|note| writeln!(page.out, "{note}"))?;
    }
    if profile.weighted().next().is_none() {
        return Ok(());
    }
    if options.brief.is_none() {
        writeln!(page.out)?;
    }
    if options.view == View::Tree {
        return page.tree(options.reversed.is_some(), options.limit);
    }
    let named = profile.with_named_waits();
    let mut page = Page { profile: &named, ..page };
    let costs = function_costs(&named);
    let rows = options.rows();
    page.functions(&costs[..rows.min(costs.len())], CountColumns::of(profile).as_ref())?;
    if options.brief.is_none() {
        page.more(costs.len().saturating_sub(rows), if page.is_of_paths() { "step" } else { "function" })?;
        page.waits(&profile.waits_by_kind())?;
        page.lines(&costs[..rows.min(FUNCTIONS_WITH_LINES).min(costs.len())])?;
        page.packages(rows)?;
    }
    Ok(())
}

struct Page<'a> {
    profile: &'a Profile,
    unit: Unit,
    whole: u64,
    out: &'a mut dyn Write,
}

impl Page<'_> {
    /// A snapshot's frames are steps from one value to the next.
    fn is_of_paths(&self) -> bool {
        self.profile.metric == Metric::Retained
    }

    /// Its amount, its share, and for some metrics its count.
    fn cost(&self, weight: Weight) -> String {
        let mut cells = vec![self.unit.human(weight.value), format!("{:.1}%", percent(weight.value, self.whole))];
        if self.profile.metric.shows_count() {
            cells.push(if weight.count == 0 && weight.value > 0 { "-".to_owned() } else { weight.count.to_string() });
        }
        table::line(&[Column::right(0, 10), Column::right(1, 6), COUNT], &cells)
    }

    /// The heading of a [cost](Self::cost).
    fn column(&self, name: &str) -> String {
        let (first, rest) = self.profile.metric.counted().split_at(1);
        let mut cells = vec![name.to_owned()];
        cells.extend(self.profile.metric.shows_count().then(|| format!("{}{rest}s", first.to_uppercase())));
        table::line(&[Column::right(0, 17), COUNT], &cells)
    }

    /// What a function's own cost is called, and that with its callees'.
    fn cost_names(&self) -> [&'static str; 2] {
        if self.profile.metric == Metric::Calls { ["Calls", "With callees"] } else { ["Self", "Total"] }
    }

    /// `more` is the heading of any further columns.
    fn header(&mut self, [first, second]: [&str; 2], more: &str, subject: &str) -> io::Result<()> {
        writeln!(self.out, "{} {}{more}  {subject}", self.column(first), self.column(second))
    }

    fn more(&mut self, n: usize, noun: &str) -> io::Result<()> {
        if n == 0 {
            return Ok(());
        }
        let indent = 2 * self.column("").len() + 3;
        writeln!(self.out, "{:indent$}and {}; --limit shows more", "", count(n as u64, &format!("other {noun}")))
    }

    fn functions(&mut self, costs: &[FunctionCost], counts: Option<&CountColumns>) -> io::Result<()> {
        let more = counts.map(CountColumns::header).unwrap_or_default();
        self.header(self.cost_names(), &more, if self.is_of_paths() { "Step" } else { "Function" })?;
        for cost in costs {
            let frame = &self.profile.frames[cost.frame];
            let more = counts.map(|counts| counts.cells(frame)).unwrap_or_default();
            writeln!(self.out, "{} {}{more}  {}", self.cost(cost.own), self.cost(cost.total), frame.name)?;
        }
        Ok(())
    }

    fn waits(&mut self, kinds: &[(&Text, Weight)]) -> io::Result<()> {
        if !kinds.is_empty() {
            writeln!(self.out, "\n{}  Kind of wait", self.column("Total"))?;
        }
        kinds.iter().try_for_each(|&(name, weight)| writeln!(self.out, "{}  {name}", self.cost(weight)))
    }

    fn lines(&mut self, costs: &[FunctionCost]) -> io::Result<()> {
        let frames = &self.profile.frames;
        let lines = hot_lines(self.profile);
        let functions: Vec<_> = costs.iter().filter_map(|cost| Some((cost.frame, lines.get(&cost.frame)?))).collect();
        if !functions.is_empty() {
            writeln!(self.out, "\n{}  Hot lines", self.column(self.cost_names()[0]))?;
        }
        for (function, lines) in functions {
            writeln!(self.out, "{:2$}{}", "", frames[function].name, self.column("").len() + 2)?;
            for &(Site { frame, line }, weight) in lines.iter().take(LINES_PER_FUNCTION) {
                let from = if frame == function { "" } else { "from " };
                let line = if line == 0 { "?".to_owned() } else { line.to_string() };
                writeln!(self.out, "{}    {from}{}:{line}", self.cost(weight), frames[frame].file)?;
            }
        }
        Ok(())
    }

    fn packages(&mut self, rows: usize) -> io::Result<()> {
        let costs = origin_costs(self.profile);
        if !costs.iter().any(|cost| matches!(cost.origin, CodeOrigin::Package(_))) {
            return Ok(());
        }
        writeln!(self.out)?;
        self.header(self.cost_names(), "", "Package")?;
        for cost in costs.iter().take(rows) {
            writeln!(self.out, "{} {}  {}", self.cost(cost.own), self.cost(cost.total), cost.origin)?;
        }
        self.more(costs.len().saturating_sub(rows), "package")
    }

    fn tree(&mut self, reversed: bool, limit: Option<usize>) -> io::Result<()> {
        let counted = self.profile.counts.as_ref().map(|counts| &counts.counted);
        let no_calls = Profile::new(Metric::Calls);
        let tree = CallTree::new([self.profile, counted.unwrap_or(&no_calls)]);
        let calls = |cell: String| counted.map(|_| table::line(&[CALLS], &[cell])).unwrap_or_default();
        let [own_name, total_name] = self.cost_names();
        let least = if limit.is_some() { 1 } else { self.whole.div_ceil(TREE_RESOLUTION) };
        let nodes = tree.walk(|node| node.total[0].value >= least, |node| (Reverse(node.total[0].value), node.name()));
        let mut nodes: Vec<_> = nodes.skip(1).enumerate().collect();
        if let Some(limit) = limit {
            // A caller comes before its callees and costs no less, so none is dropped from above one that stays.
            nodes.sort_by_key(|(_, node)| Reverse(node.total[0].value));
            nodes.truncate(limit);
            nodes.sort_by_key(|&(row, _)| row);
        }
        let extent = if limit.is_some() { format!("the {} costliest", nodes.len()) } else { "down to 0.5%".to_owned() };
        if reversed {
            writeln!(self.out, "{}  Functions and their callers, {extent}", self.column(own_name))?;
        } else {
            let subject = format!("{}, {extent}", if self.is_of_paths() { "Paths" } else { "Calls" });
            self.header([total_name, own_name], &calls("Called".to_owned()), &subject)?;
        }
        for (_, node) in nodes {
            let own = if reversed { String::new() } else { format!(" {}", self.cost(node.own[0])) };
            let indent = 2 * (node.depth - 1).min(MAX_INDENT);
            let depth = if node.depth > MAX_INDENT + 1 { format!("{}: ", node.depth) } else { String::new() };
            let calls = calls(if node.own[1].value == 0 { "-".to_owned() } else { node.own[1].value.to_string() });
            writeln!(self.out, "{}{own}{calls}  {:indent$}{depth}{}", self.cost(node.total[0]), "", node.name())?;
        }
        Ok(())
    }
}
