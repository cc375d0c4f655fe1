//! The list of formats.

use std::path::Path;

use strum::{Display, EnumString, VariantArray, VariantNames};

use super::View;
use crate::model::Metric;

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

impl Format {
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
            Self::Chrome | Self::Phpspy if metric == Metric::Calls => {
                Some(format!("{self} lists samples in time order, and {metric} has none; use speedscope or callgrind"))
            }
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
