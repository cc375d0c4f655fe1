//! The list of formats.

use std::io::{self, Write};
use std::path::Path;

use strum::{Display, EnumString, VariantArray, VariantNames};

use super::formats::{callgrind, chrome, flamegraph, folded, jeprof, json, phpspy, pprof, speedscope, text};
use super::{Out, RenderOptions, Stream, View, html};
use crate::model::{Metric, Profile};
use crate::recording;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Recording,
    Snapshot,
    Flamegraph,
    Html,
    Text,
    Folded,
    Pprof,
    Speedscope,
    Chrome,
    Callgrind,
    Jeprof,
    Json,
    Phpspy,
}

const ONLY_TAKEN: &str = "a snapshot comes only from `phpbpf heap` or `record -e alloc`, one at a time";

/// What a format is made from.
pub enum Renderer {
    /// The sums of one metric.
    Sums(fn(&Profile, &RenderOptions, &mut dyn Write) -> io::Result<()>),
    /// The events of one metric.
    OneMetric(fn(Out, Metric) -> io::Result<Box<dyn Stream>>),
    /// Every event, and the metric that was asked for.
    Everything(fn(Out, Option<Metric>) -> io::Result<Box<dyn Stream>>),
}

impl Format {
    pub fn renderer(self) -> Renderer {
        match self {
            Self::Recording => Renderer::Everything(|out, _| Ok(Box::new(recording::Writer::new(out)?))),
            Self::Snapshot => Renderer::Sums(|_, _, _| Err(io::Error::other(ONLY_TAKEN))),
            Self::Flamegraph => Renderer::Sums(flamegraph::write),
            Self::Html => Renderer::Everything(html::stream),
            Self::Text => Renderer::Sums(text::write),
            Self::Folded => Renderer::Sums(folded::write),
            Self::Pprof => Renderer::Sums(pprof::write),
            Self::Speedscope => Renderer::Sums(speedscope::write),
            Self::Chrome => Renderer::OneMetric(|out, metric| Ok(Box::new(chrome::ChromeTrace::new(out, metric)?))),
            Self::Callgrind => Renderer::Sums(callgrind::write),
            Self::Jeprof => Renderer::Sums(jeprof::write),
            Self::Json => Renderer::Sums(json::write),
            Self::Phpspy => Renderer::OneMetric(|out, _| Ok(Box::new(phpspy::Traces::new(out)))),
        }
    }

    /// The usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Recording => &[".pbpf"],
            Self::Snapshot => &[".phpsnap"],
            Self::Flamegraph => &[".svg"],
            Self::Html => &[".html"],
            Self::Text => &[".txt"],
            Self::Folded => &[".folded"],
            Self::Pprof => &[".pb.gz", ".pprof"],
            Self::Speedscope => &[".speedscope.json"],
            Self::Chrome => &[".trace.json"],
            Self::Callgrind => &[".callgrind"],
            Self::Jeprof => &[".jeprof"],
            Self::Json => &[".json"],
            Self::Phpspy => &[".phpspy"],
        }
    }

    /// The format with the longest extension that the name ends in.
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let extensions =
            <Self as VariantArray>::VARIANTS.iter().flat_map(|&f| f.extensions().iter().map(move |e| (f, e)));
        let matching = extensions.filter(|(_, extension)| name.ends_with(*extension));
        let format = matching.max_by_key(|(_, extension)| extension.len()).map(|(format, _)| format);
        format.or(name.starts_with("callgrind.out").then_some(Self::Callgrind))
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Recording | Self::Snapshot | Self::Pprof)
    }

    /// Whether it has the whole paths of requests. The others have routes, or nothing of them.
    pub fn holds_paths(self, is_of_snapshot: bool) -> bool {
        match self {
            Self::Recording | Self::Snapshot | Self::Chrome | Self::Phpspy => true,
            // They name the request that was being served, and can show values.
            Self::Text | Self::Json | Self::Html => is_of_snapshot,
            Self::Flamegraph | Self::Folded | Self::Pprof | Self::Speedscope | Self::Callgrind | Self::Jeprof => false,
        }
    }

    pub fn shows(self, view: View) -> bool {
        matches!(self, Self::Text | Self::Json) || (self == Self::Flamegraph && view.has_chart())
    }

    /// Why it can't hold a metric, and what to use instead.
    pub fn objection_to(self, metric: Metric) -> Option<String> {
        match self {
            Self::Jeprof if !metric.counts_blocks() => Some(format!(
                "jeprof holds bytes and blocks from `-e alloc`, not {metric}; use pprof, or a metric such as live"
            )),
            Self::Chrome | Self::Phpspy if metric == Metric::Retained => {
                Some(format!("{self} lists samples in time order, and a snapshot has none; use speedscope or folded"))
            }
            Self::Chrome | Self::Phpspy if metric.needs_alloc_trace() => Some(format!(
                "{self} lists samples in time order, and {metric} has none; use `--view timeline`, or speedscope"
            )),
            _ => None,
        }
    }

    /// Whether it draws call paths. Elsewhere, reversed stacks would charge each cost to the wrong function.
    pub fn can_reverse(self, view: View) -> bool {
        match self.shows(view) {
            true => view == View::Tree,
            false => matches!(self, Self::Flamegraph | Self::Folded | Self::Speedscope),
        }
    }
}
