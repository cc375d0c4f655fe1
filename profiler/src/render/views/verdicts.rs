//! What `--fail-if` and `--fail-above` have found, in words.

use super::io::place;
use crate::analysis::budgets::{Figure, Measure, Verdict};
use crate::analysis::diff::{CountRise, Counted, Diff};
use crate::model::CallClass;
use crate::model::words::{count, mean_count};

/// Of each budget.
const NAMED: usize = 10;

/// Each route or script that is over the limit, with the line that answers for it.
pub fn breaches(verdict: &Verdict) -> Vec<String> {
    let measure = &verdict.limit.measure;
    let mut lines = Vec::new();
    for figure in verdict.breaches().take(NAMED) {
        lines.push(format!("Over budget ({}): {}", verdict.limit, describe(figure, measure)));
        lines.push(match &figure.responsible {
            Some((line, part)) => format!("  {} of that from {line}", measure.unit().human(*part)),
            None if *measure == Measure::PeakHeap => "  `-e alloc` shows which line holds it".to_owned(),
            None => "  no sample fell in it, so the line isn't known; record more of it".to_owned(),
        });
    }
    let rest = verdict.breaches().count().saturating_sub(NAMED) as u64;
    lines.extend((rest > 0).then(|| format!("Over budget ({}): {} too", verdict.limit, count(rest, "other route"))));
    lines
}

/// For a budget that is kept, how near it came.
pub fn highest(verdict: &Verdict) -> Option<String> {
    let highest = describe(verdict.figures.first()?, &verdict.limit.measure);
    Some(format!("Within budget ({}): at the most, {highest}", verdict.limit))
}

/// "GET /orders made 102 queries, in request 3fa0c2d911"
fn describe(figure: &Figure, measure: &Measure) -> String {
    let Figure { work, value, runs, request, .. } = figure;
    let least = if figure.is_lower_bound { "at least " } else { "" };
    let amount = format!("{least}{}", measure.unit().human(*value));
    let over = format!("over {}", count(*runs, if work.is_script() { "run" } else { "request" }));
    let which = request.map(|id| format!(", in request {id}")).unwrap_or_default();
    match measure {
        Measure::Io(class) => format!("{work} made {amount} {}{which}", noun(*class, *value == 1)),
        Measure::Calls(function) => format!("{work} called {function} {least}{}{which}", count(*value, "time")),
        Measure::PeakHeap => format!("{work} had a peak heap of {amount}{which}"),
        Measure::Length(_) => format!("{work} had a {measure} of {amount}, {over}"),
        Measure::Cpu => format!("{work} used a mean of about {amount} of CPU, {over}"),
    }
}

/// "in GET /orders: queries per request, 2 to 102", and for those the statement and the line.
pub fn count_rise(CountRise { work, counted, change }: &CountRise, diff: &Diff) -> String {
    let what = match counted {
        Counted::Io(class) => noun(*class, false).to_owned(),
        Counted::AllFunctions => "function calls".to_owned(),
        Counted::Function(name) => format!("calls of {name}"),
    };
    let per = if work.is_script() { "run" } else { "request" };
    let [before, after] = [change.before, change.after].map(mean_count);
    let route = (!work.is_script()).then(|| work.to_string());
    let statements = diff.statements();
    let mut of_class =
        statements.iter().filter(|risen| risen.row.kind.class().map(Counted::Io).as_ref() == Some(counted));
    let risen = of_class.clone().find(|risen| risen.route == route.as_deref()).or_else(|| of_class.next());
    let caller = risen.and_then(|risen| risen.callers.first()).map(|caller| format!(", most from {}", place(caller)));
    format!("in {work}: {what} per {per}, {before} to {after}{}", caller.unwrap_or_default())
}

fn noun(class: CallClass, is_one: bool) -> &'static str {
    let (one, several) = match class {
        CallClass::Queries => ("query", "queries"),
        CallClass::Cache => ("cache call", "cache calls"),
        CallClass::Http => ("HTTP call", "HTTP calls"),
    };
    if is_one { one } else { several }
}
