//! Which code writes each format.

use std::io;
use std::io::Write;

use super::formats::{callgrind, chrome, flamegraph, folded, jeprof, json, phpspy, pprof, speedscope, text};
use super::{Format, Out, RenderOptions, Stream, html};
use crate::model::{Metric, Profile};
use crate::recording;

pub const ONLY_TAKEN: &str = "a snapshot comes only from `phpbpf heap` or `record -e alloc`, one at a time";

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
}
