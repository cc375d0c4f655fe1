//! The flags that name outputs, shared by every command that writes reports.

use std::path::PathBuf;

use super::shaping::ShapingArgs;
use super::values::one_of;
use crate::model::Metric;
use crate::render::{Format, RenderOptions, View};
use crate::report::Plan;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write to FILE, in the format of its extension, such as .pbpf (a recording), .svg, .html, .txt or .json;
    /// `-` is text on stdout. Repeatable
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,

    /// The format of a single output, whatever its extension
    #[arg(long, value_parser = one_of::<Format>())]
    pub format: Option<Format>,

    /// What text and JSON show; leaks, lifetimes, timeline and access are SVG charts too [default: functions, or summary for a snapshot]
    #[arg(long, value_parser = one_of::<View>())]
    view: Option<View>,

    /// Rows in a text table or tree [default: 30, or for a tree all down to 0.5%]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Put the code of each function into the HTML report, from this checkout. Repeatable
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,

    /// Put the paths of requests into the HTML report, beside their routes
    #[arg(long)]
    paths: bool,

    #[command(flatten)]
    pub shaping: ShapingArgs,
}

/// Rewrites the help of a flag of which a command takes only some values.
pub fn narrowed(help: &'static str) -> impl FnOnce(clap::Arg) -> clap::Arg {
    move |arg| arg.help(help).hide_possible_values(true)
}

impl OutputArgs {
    /// Whether the user named no output, so that the command's defaults apply.
    pub fn is_default(&self) -> bool {
        self.output.is_empty() && self.format.is_none()
    }

    pub fn named_view(&self) -> Option<View> {
        self.view.or(self.shaping.object.map(|_| View::Retainers))
    }

    pub fn view(&self) -> View {
        self.named_view().unwrap_or_default()
    }

    /// Checks the flags and the paths. `--format` with no `-o` writes to stdout.
    pub fn plan(&self, defaults: &[PathBuf]) -> anyhow::Result<Plan> {
        let paths = match &self.output[..] {
            [] if self.is_default() => defaults,
            [] => &[PathBuf::from("-")],
            paths => paths,
        };
        let options = RenderOptions {
            view: self.view(),
            is_view_named: self.named_view().is_some(),
            limit: self.limit,
            paths: self.paths,
            ..RenderOptions::default()
        };
        let mut query = self.shaping.query()?;
        query.metric = query.metric.or(match self.view() {
            View::Runtime => Some(Metric::Cpu),
            View::Access => Some(Metric::Accesses),
            _ => None,
        });
        Ok(Plan::new(paths, self.format, query, options)?.with_source(&self.source)?)
    }
}
