//! Puts the counts of calls beside a profile of another metric.

use super::query::{EventOrigin, Needs, Scan};
use super::{Input, Query};
use crate::analysis::counts::WorkMatcher;
use crate::analysis::runs::RunMeter;
use crate::analysis::shape::Shaper;
use crate::model::{CallCounts, Metric, Profile};

/// Beside time, this reads the inputs again, route by route. Few reports have both, so the others don't pay for that.
pub fn beside(metric: Metric, counted: Profile, query: &Query, inputs: &[Input]) -> anyhow::Result<CallCounts> {
    if !matches!(metric, Metric::Cpu | Metric::Wall | Metric::Wait) {
        return Ok(CallCounts { counted, matched: None });
    }
    let mut scan = Scan::new(query, inputs, Needs { metric: false, routes: true })?;
    Scan::fold_routes(&mut [&mut scan])?;
    let mut shaper = Shaper::new(query.shape.clone(), scan.window());
    let mut runs = RunMeter::default();
    let mut matcher = WorkMatcher::default();
    scan.run(&mut (), |names, event, origin| {
        if origin != EventOrigin::Trace
            && let Some(shaped) = shaper.shape(names, event)
        {
            runs.add(shaper.names(), shaped, &mut |run| matcher.add(&run));
        }
        Ok(())
    })?;
    Ok(CallCounts { counted, matched: matcher.finish(shaper.names(), metric) })
}
