//! The sums that only some views need.

use std::io::{self, Write};

use super::query::ScanResult;
use crate::analysis::calls::{CallMeter, Calls};
use crate::analysis::owners::{OwnerCosts, OwnerMeter};
use crate::analysis::traffic::{Traffic, TrafficMeter};
use crate::analysis::waterfall::{Step, WaterfallMeter};
use crate::model::{Dictionary, Event, Profile};
use crate::render::views::requests::RequestsView;
use crate::render::views::waterfall::WaterfallView;
use crate::render::{Format, RenderOptions, View, views};

pub struct Meters {
    traffic: Option<TrafficMeter>,
    calls: Option<CallMeter>,
    owners: Option<OwnerMeter>,
    waterfall: Option<WaterfallMeter>,
}

pub struct Measured {
    traffic: Option<Traffic>,
    calls: Option<Calls>,
    pub owners: Option<OwnerCosts>,
    steps: Vec<Step>,
}

impl Meters {
    /// `has` says whether there is an output of a format.
    pub fn new(options: &RenderOptions, has: impl Fn(Format) -> bool) -> Self {
        let view = options.view;
        let traffic = match view {
            View::Requests => Some(0),
            View::Slowest if has(Format::Json) => Some(usize::MAX),
            View::Slowest => Some(options.rows()),
            View::Waterfall => Some(1),
            _ => None,
        };
        Self {
            traffic: traffic.map(TrafficMeter::with_slowest),
            calls: (view == View::Io).then(CallMeter::default),
            owners: (view == View::Owners || has(Format::Html)).then(OwnerMeter::default),
            waterfall: (view == View::Waterfall).then(WaterfallMeter::default),
        }
    }

    /// Takes an event that shaping has kept, before it and after.
    #[inline]
    pub fn add(&mut self, unshaped: Event, names: &Dictionary, shaped: Event) {
        if let Some(traffic) = &mut self.traffic {
            traffic.add(names, shaped);
        }
        if let Some(calls) = &mut self.calls {
            calls.add(names, shaped);
        }
        if let (Some(owners), Event::Sample(sample)) = (&mut self.owners, &unshaped) {
            owners.add(sample);
        }
        if let Some(waterfall) = &mut self.waterfall {
            waterfall.add(shaped);
        }
    }

    /// `names` is the shaped events'.
    pub fn finish(self, scanned: &ScanResult, names: &Dictionary) -> Measured {
        let first_capture = names.captures.iter().map(|(_, capture)| capture.start).min().unwrap_or_default();
        Measured {
            traffic: self.traffic.map(|traffic| traffic.finish(scanned.metric)),
            calls: self.calls.map(|calls| calls.finish(names)),
            owners: self.owners.map(|owners| owners.finish(&scanned.names, scanned.metric)),
            steps: self.waterfall.map(|waterfall| waterfall.finish(names, first_capture)).unwrap_or_default(),
        }
    }
}

impl Measured {
    /// Whether a view is one of those that are written here.
    pub fn has(view: View) -> bool {
        matches!(view, View::Requests | View::Slowest | View::Waterfall | View::Io | View::Owners)
    }

    /// `format` is text or JSON.
    pub fn write(
        &self,
        format: Format,
        (profile, names): (&Profile, &Dictionary),
        options: &RenderOptions,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match (options.view, &self.traffic, &self.calls, &self.owners) {
            (View::Requests, Some(traffic), ..) => {
                RequestsView { traffic, metric: profile.metric, names }.write(format, profile, options, out)
            }
            (View::Slowest, Some(traffic), ..) => views::slowest::write(traffic, format, profile, options, out),
            (View::Waterfall, Some(traffic), ..) => {
                WaterfallView { traffic, steps: &self.steps, names }.write(format, profile, options, out)
            }
            (View::Io, _, Some(calls), _) => views::io::write(calls, format, options, out),
            (View::Owners, .., Some(owners)) => views::owners::write(owners, format, profile, options, out),
            _ => Ok(()),
        }
    }
}
