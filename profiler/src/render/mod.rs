//! From a profile or its events to bytes. A format is a kind of file, and a view is what text and JSON show.

mod format;
pub mod formats;
mod heading;
mod history_view;
pub mod html;
mod json;
mod renderer;
mod script;
pub mod sheet;
pub mod table;
pub mod views;

use std::fs::File;
use std::io::{self, BufWriter, Write};

use foldhash::HashMap;
use strum::{Display, EnumString, VariantNames};

pub use self::format::Format;
pub use self::history_view::{Details, HistoryView};
pub use self::renderer::Renderer;
use crate::analysis::allocations::behaviour::AllocResults;
use crate::analysis::by_route::RouteKey;
use crate::analysis::findings::Findings;
use crate::analysis::owners::OwnerCosts;
use crate::model::{AllocSummary, Dictionary, Profile, Sink};
use crate::recording;
use crate::snapshot::retention::Digest;
use crate::source::Checkout;

/// What the text and JSON formats show. The views of [`views::memory`] are also charts, in place of the flamegraph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum View {
    #[default]
    Functions,
    Tree,
    Requests,
    Slowest,
    Waterfall,
    Io,
    Owners,
    Findings,
    Leaks,
    Lifetimes,
    Timeline,
    Runtime,
    Access,
    Summary,
    Classes,
    Retainers,
    Cycles,
    Graph,
}

impl View {
    pub fn is_of_snapshot(self) -> bool {
        matches!(self, Self::Summary | Self::Classes | Self::Retainers | Self::Cycles | Self::Graph)
    }

    /// Whether it needs each request to have been counted and timed.
    pub fn is_of_requests(self) -> bool {
        matches!(self, Self::Requests | Self::Slowest | Self::Waterfall)
    }

    /// Whether it names any route.
    pub fn has_routes(self) -> bool {
        self.is_of_requests() || matches!(self, Self::Io | Self::Findings | Self::Leaks | Self::Timeline)
    }

    /// Whether the HTML report shows it.
    pub fn has_tab(self) -> bool {
        matches!(self, Self::Requests | Self::Slowest | Self::Io | Self::Owners | Self::Findings)
            || (self.is_of_snapshot() && self != Self::Graph)
            || self.has_chart()
    }

    /// Whether it needs a trace of an allocator.
    pub fn needs_alloc_trace(self) -> bool {
        self.has_chart() && self != Self::Access
    }

    pub fn has_chart(self) -> bool {
        matches!(self, Self::Leaks | Self::Lifetimes | Self::Timeline | Self::Access)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RenderOptions {
    pub view: View,
    /// The view was asked for. If not, a snapshot has another default.
    pub is_view_named: bool,
    /// Callees come first, below this many group frames.
    pub reversed: Option<usize>,
    /// Text shows only this many functions, and nothing else.
    pub brief: Option<usize>,
    /// How many rows a table in text has at most.
    pub limit: Option<usize>,
    /// The HTML report has the paths of its requests.
    pub paths: bool,
}

impl RenderOptions {
    /// How many rows a table in text has, whether or not a limit was given.
    pub fn rows(&self) -> usize {
        self.limit.or(self.brief).unwrap_or(DEFAULT_ROWS)
    }

    /// How many a table of the HTML report has. A limit can raise that, but one that is meant for text doesn't lower it.
    pub fn rows_on_page(&self, usual: usize) -> usize {
        usual.max(self.limit.unwrap_or(0))
    }
}

pub type Out = BufWriter<File>;

/// What a report has worked out beside the events that a [`Stream`] takes.
pub struct Results<'a> {
    pub profile: &'a Profile,
    /// From traces of an allocator or from watchpoints, if there were any.
    pub alloc: Option<(&'a AllocSummary, &'a AllocResults)>,
    /// Shaped events don't show these.
    pub owners: Option<&'a OwnerCosts>,
    pub owners_by_route: &'a HashMap<RouteKey, OwnerCosts>,
    pub findings: Option<&'a Findings>,
    /// Of the snapshot that the events were drawn from.
    pub digest: Option<&'a Digest>,
    pub checkouts: &'a [Checkout],
    /// For the page of `serve`.
    pub history: Option<&'a HistoryView>,
    /// The shaping flags have taken frames out, so a frame may not be the caller of the next.
    pub hides_frames: bool,
    pub options: &'a RenderOptions,
}

/// A format that is made from events, not from their sums.
pub trait Stream: Sink {
    /// Writes what remains, and flushes.
    fn finish(self: Box<Self>, names: &Dictionary, results: &Results<'_>) -> io::Result<()>;
}

impl<W: Write> Stream for recording::Writer<W> {
    fn finish(mut self: Box<Self>, _: &Dictionary, _: &Results<'_>) -> io::Result<()> {
        self.flush()
    }
}

pub const DEFAULT_ROWS: usize = 30;
