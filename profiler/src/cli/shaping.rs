//! The flags that choose samples and shape their stacks.

use std::time::Duration;

use jiff::ZonedDateTime;
use regex::Regex;
use strum::VariantArray;

use super::routes::RouteArgs;
use super::values::one_of;
use crate::analysis::group::Group;
use crate::analysis::mark::Bound;
use crate::analysis::select::{RequestChoice, Selection};
use crate::analysis::shape::Shape;
use crate::model::{Metric, Time};
use crate::report::Query;
use crate::usage::UsageError;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Shaping")]
pub struct ShapingArgs {
    #[arg(long, value_parser = metric, help = format!("What to measure: {} [default: what was recorded]", metrics()))]
    metric: Option<Metric>,

    /// Name each frame `function (file:line)`
    #[arg(long)]
    lines: bool,

    /// Show the running opcode as the leaf
    #[arg(long)]
    opcodes: bool,

    /// Show the query, cache key or HTTP call above each wait for one
    #[arg(long)]
    statements: bool,

    /// Add a root frame for each of these, the outermost first
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = one_of::<Group>())]
    group_by: Vec<Group>,

    /// Keep only stacks with a frame whose name matches; a pattern with a `/` is tried on files too
    #[arg(long, value_name = "RE", value_parser = pattern)]
    focus: Vec<Regex>,

    /// Drop stacks with a frame that matches
    #[arg(long, value_name = "RE", value_parser = pattern)]
    ignore: Vec<Regex>,

    /// Keep only frames that match
    #[arg(long, value_name = "RE", value_parser = pattern)]
    show: Vec<Regex>,

    /// Drop frames that match; their callers take their cost
    #[arg(long, value_name = "RE", value_parser = pattern)]
    hide: Vec<Regex>,

    /// Keep only requests whose path matches
    #[arg(long, value_name = "RE", value_parser = pattern)]
    pub url: Vec<Regex>,

    #[command(flatten)]
    pub routes: RouteArgs,

    /// Keep only the requests of a route, as a table names it, such as 'GET single-post'; or those for a host. Repeatable
    #[arg(long, value_name = "NAME")]
    on_route: Vec<String>,

    /// Keep only one request, by its id in `--view slowest`; or with `slowest`, the longest that the other flags keep
    #[arg(long, value_name = "ID", value_parser = request)]
    pub request: Option<RequestChoice>,

    /// Keep only requests that ran for longer, such as 500ms
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    slower_than: Option<Duration>,

    /// Start at an age (10m) or a clock time (14:30, 2026-03-01T14:30Z)
    #[arg(long, value_name = "WHEN", value_parser = instant)]
    since: Option<Time>,

    /// End at an age or a clock time
    #[arg(long, value_name = "WHEN", value_parser = instant)]
    until: Option<Time>,

    /// Start this far into the recording, such as 5s, or at FILE:LINE[#N] of a memory_get_usage() call
    #[arg(long, value_name = "WHERE", value_parser = bound)]
    from: Option<Bound>,

    /// End this far into the recording, or at such a call
    #[arg(long, value_name = "WHERE", value_parser = bound)]
    to: Option<Bound>,

    /// Put callees at the root
    #[arg(long)]
    reverse: bool,

    /// Show a snapshot's strings and array keys, which may be private
    #[arg(long)]
    values: bool,

    /// Show everything in a snapshot that refers to the object with this spl_object_id()
    #[arg(long, value_name = "ID", value_parser = object_id)]
    pub object: Option<u32>,
}

impl ShapingArgs {
    pub fn query(&self) -> Result<Query, UsageError> {
        let from = self.from.clone();
        let to = self.to.clone();
        let is_backwards =
            |(from, to): (&Bound, &Bound)| from == to || to.offset().is_some_and(|to| from.offset() > Some(to));
        if from.as_ref().zip(to.as_ref()).is_some_and(is_backwards) {
            return Err(UsageError("--from must come before --to".to_owned()));
        }
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err(UsageError("--since must come before --until; the greater age is the earlier".to_owned()));
        }
        let Self { metric, lines, opcodes, statements, slower_than, since, until, reverse, values, object, .. } = *self;
        let shape = Shape {
            lines,
            opcodes,
            statements,
            group_by: self.group_by.clone(),
            focus: self.focus.clone(),
            ignore: self.ignore.clone(),
            show: self.show.clone(),
            hide: self.hide.clone(),
        };
        let selection = Selection {
            url: self.url.clone(),
            routes: self.on_route.clone(),
            request: self.request,
            slower_than,
            since,
            until,
            from,
            to,
            only_whole_counts: false,
        };
        Ok(Query { metric, selection, shape, routes: self.routes.patterns.clone(), reverse, values, object })
    }
}

/// For `record`, which takes these flags only with a snapshot among its outputs.
pub fn hide_snapshot_flags(arg: clap::Arg) -> clap::Arg {
    if ["values", "object"].contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
}

/// For a command that reports only on snapshots, which refuse these flags.
pub fn hide_time_flags(arg: clap::Arg) -> clap::Arg {
    let flags = [
        "metric",
        "opcodes",
        "statements",
        "patterns",
        "on_route",
        "request",
        "slower_than",
        "since",
        "until",
        "from",
        "to",
    ];
    if flags.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
}

fn metrics() -> String {
    Metric::VARIANTS.iter().map(Metric::to_string).collect::<Vec<_>>().join(", ")
}

fn metric(name: &str) -> Result<Metric, String> {
    name.parse().map_err(|_| format!("the metrics are {}", metrics()))
}

fn request(text: &str) -> Result<RequestChoice, &'static str> {
    if text == "slowest" { Ok(RequestChoice::Slowest) } else { text.parse().map(RequestChoice::Id) }
}

fn object_id(text: &str) -> Result<u32, &'static str> {
    text.rsplit('#').next().and_then(|id| id.parse().ok()).ok_or("give the number that var_dump() shows after #")
}

fn bound(text: &str) -> Result<Bound, &'static str> {
    let offset = humantime::parse_duration(text).map(Bound::Offset);
    offset.or_else(|_| text.parse().map(Bound::Mark)).map_err(
        |()| "give an offset such as 5s, or the line of a memory_get_usage() call such as job.php:12 or job.php:12#3",
    )
}

fn pattern(text: &str) -> Result<Regex, String> {
    let hint = if text.contains('\\') { "\nA namespace separator is written \\\\, inside single quotes." } else { "" };
    Regex::new(text).map_err(|error| format!("{error}{hint}"))
}

fn instant(text: &str) -> Result<Time, &'static str> {
    Time::parse(text, &ZonedDateTime::now())
}
