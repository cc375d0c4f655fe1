//! What changed between two profiles, in absolute cost.

mod counts;
mod mix;

use foldhash::HashMap;
use strum::{Display, EnumString, VariantNames};

use super::calls::{Calls, StatementChange, StatementComparison, statement_changes};
use super::checkout::{moved_directory, relocated};
use super::functions::function_costs;
use super::noise::{Difference, ErrorModel, SignificanceTest};
use super::requests::Uncountable;
use super::traffic::{CountAccuracy, RouteChange, Row, Traffic, route_changes};
use super::waiting::BUSY_SHARE;
use crate::model::{Metric, Profile, Weight};
pub use counts::{CountRise, Counted, RunCounts};
use mix::{Mix, Mixed};

/// A function is a regression only if its rise is at least this share of the whole cost before.
const LEAST_SHARE: f64 = 0.01;

/// What costs are divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Per {
    Request,
    Second,
    /// Nothing: the totals are compared as they are.
    Run,
}

pub struct Side {
    pub name: String,
    pub profile: Profile,
    pub requests: Result<u64, Uncountable>,
    pub traffic: Traffic,
    pub calls: Calls,
    pub counts: RunCounts,
    /// Where requests were counted: the samples that are in none, with the stacks that `traffic` refers to.
    pub outside: Option<Profile>,
}

impl Side {
    fn exposure(&self, per: Per) -> Result<f64, String> {
        let duration = self.profile.summary.duration;
        let metric = self.profile.metric;
        let exposure = match per {
            // It is the mean of one request already.
            Per::Request if metric.is_level() && self.requests.is_ok() => Ok(1.0),
            Per::Second if metric.needs_alloc_trace() => Err("tracing the allocator distorts time".to_owned()),
            Per::Second if metric == Metric::Calls => Err("counting calls distorts time".to_owned()),
            Per::Request if metric.distorts_time() && self.requests.is_err() => {
                Err("it is not a trace of requests".to_owned())
            }
            Per::Request => self.requests.map(|n| n as f64).map_err(|why| why.to_string()),
            Per::Second if duration.is_zero() => Err("it keeps no times".to_owned()),
            Per::Second => Ok(duration.as_secs_f64()),
            Per::Run => Ok(1.0),
        };
        exposure.map_err(|why| format!("{} has no cost per {per}: {why}", self.name))
    }
}

#[derive(Clone, Debug)]
pub struct FunctionChange {
    pub name: String,
    pub own: Difference,
    pub total: Difference,
}

/// What has become costlier.
#[derive(Clone, Debug)]
pub enum Regression {
    Overall,
    Route(String),
    Function(String),
}

pub struct Diff {
    /// Before, then after.
    pub sides: [Side; 2],
    pub per: Per,
    /// Why no better basis was chosen, and any other remarks for the reader.
    pub notes: Vec<String>,
    /// The sides' profiles at one mix of routes, where routes were counted.
    mixed: Option<[Profile; 2]>,
    /// The directory of the first side that stands for one of the second's, and that one.
    pub moved: Option<(String, String)>,
    /// These two go with [`Self::profiles`].
    pub exposures: [f64; 2],
    pub sampling: [ErrorModel; 2],
    pub whole: Difference,
    /// Matched by name, the greatest change in own cost first.
    pub functions: Vec<FunctionChange>,
}

impl Diff {
    /// Without `asked`, takes the first of request, second and run that is sound for both sides.
    pub fn new(mut sides: [Side; 2], asked: Option<Per>) -> Result<Self, String> {
        let exposures = |per| Ok::<_, String>([sides[0].exposure(per)?, sides[1].exposure(per)?]);
        let mut notes = Vec::new();
        let is_sound = |&per: &Per| exposures(per).map_err(|why| notes.push(why + ".")).is_ok();
        let per = asked.or_else(|| [Per::Request, Per::Second].into_iter().find(is_sound)).unwrap_or(Per::Run);
        let is_traced = sides[0].profile.metric.distorts_time();
        if is_traced {
            // A run is the natural basis for a script's memory and calls, and needs no excuse.
            notes.clear();
        }
        let mut exposures = exposures(per).map_err(|why| why + "; leave out --per")?;
        let mut sampling = sides.each_ref().map(|side| ErrorModel::of(&side.profile));

        let mut mixed = None;
        // To ask for a cost per second or per run is to ask what the traffic cost as it came.
        if matches!(asked, None | Some(Per::Request))
            && let Some(mix) = Mix::of(sides.each_ref().map(|side| &side.traffic))
            && let Some(both) = at_mix(&mix, &sides, per, exposures)
        {
            notes.extend(mix.note());
            exposures = both.each_ref().map(|side| side.exposure);
            sampling = both.each_ref().map(|side| side.sampling);
            mixed = Some(both.map(|side| side.profile));
        }
        let moved = moved_directory(&sides[0].profile, &sides[1].profile);
        if let Some(directories @ (old, new)) = &moved {
            let before = mixed.as_mut().map_or(&mut sides[0].profile, |[before, _]| before);
            *before = before.mapped(|frame| relocated(frame, directories));
            notes.push(format!("Files under {old} are matched with those under {new}."));
        }

        let profiles = compared(&sides, mixed.as_ref());
        let costs = costs_by_name(profiles);
        let wholes = profiles.map(Profile::total);
        let mut test =
            SignificanceTest::new(exposures, sampling, wholes, costs.values().flatten().copied().chain([wholes]));
        if sides.iter().all(|side| !side.traffic.whole.is_empty()) {
            test = test.with_half_the_budget();
        }
        let own: Vec<_> = costs.values().map(|&[own, _]| own).collect();
        if !is_traced && is_even(&test, sampling, wholes, &own) {
            notes.push("Every function changed by about the same factor, as on a slower or faster machine.".to_owned());
        }
        notes.extend(busy_host(&sides));
        let mut functions: Vec<_> = (costs.into_iter())
            .map(|(name, [own, total])| FunctionChange { name, own: test.change(own), total: test.change(total) })
            .collect();
        functions.sort_by(|a, b| b.own.delta().abs().total_cmp(&a.own.delta().abs()).then(a.name.cmp(&b.name)));
        Ok(Self { sides, per, notes, mixed, moved, exposures, sampling, whole: test.change(wholes), functions })
    }

    /// The stacks that the overall cost and the functions' are drawn from.
    pub fn profiles(&self) -> [&Profile; 2] {
        compared(&self.sides, self.mixed.as_ref())
    }

    pub fn is_at_fixed_mix(&self) -> bool {
        self.mixed.is_some()
    }

    pub fn routes(&self) -> Vec<RouteChange<'_>> {
        route_changes(self.sides.each_ref().map(|side| &side.traffic), self.sides[1].profile.metric)
    }

    pub fn statements(&self) -> Vec<StatementChange<'_>> {
        statement_changes(self.sides.each_ref().map(|side| &side.calls), self.own_exposures())
    }

    /// With those that have become rarer, slower or faster.
    pub fn all_statements(&self) -> StatementComparison<'_> {
        StatementComparison::new(self.sides.each_ref().map(|side| &side.calls), self.own_exposures())
    }

    /// Of each side as it came, at its own mix of routes.
    fn own_exposures(&self) -> [f64; 2] {
        self.sides.each_ref().map(|side| side.exposure(self.per).unwrap_or(1.0))
    }

    /// Whether neither side has any sampling noise.
    pub fn is_exact(&self) -> bool {
        self.sampling == [ErrorModel::Exact; 2]
    }

    /// Whether any route or command has counts on both sides.
    pub fn compares_counts(&self) -> bool {
        self.sides[1].counts.overlaps(&self.sides[0].counts)
    }

    /// The counts that have risen by over `percent` in a route or a script, the most telling first.
    pub fn count_rises(&self, percent: f64) -> Vec<CountRise> {
        self.sides[1].counts.rises_since(&self.sides[0].counts, percent)
    }

    /// The worst significant rise of over `percent`: in a route, or else in the whole, or else in a function.
    ///
    /// A new function counts only through its callers, so that renaming one is no regression.
    pub fn regression(&self, percent: f64) -> Option<(Regression, Difference)> {
        let is_over = |change: Difference| change.significant && change.percent().is_some_and(|rise| rise > percent);
        // Counts are judged route by route where they can be, since their sum follows the traffic. How long a server took
        // to answer one run of a command is much a matter of chance.
        let metric = self.sides[1].profile.metric;
        let is_of_commands = self.sides.iter().all(|side| side.profile.summary.captures.iter().all(|c| c.has_command));
        if (metric == Metric::Calls || metric == Metric::Io && is_of_commands) && self.compares_counts() {
            return None;
        }
        // A route's requests can be too short for any of the earlier ones to have had a sample.
        let has_risen = |cost: Difference| is_over(cost) || cost.significant && cost.before == 0.0;
        if self.sides.iter().all(|side| side.traffic.counts != CountAccuracy::Inferred)
            && let Some(route) = self.routes().into_iter().find(|route| has_risen(route.cost))
        {
            return Some((Regression::Route(route.rows[1].name()), route.cost));
        }
        if is_over(self.whole) {
            return Some((Regression::Overall, self.whole));
        }
        let matters = |change: Difference| change.delta() >= LEAST_SHARE * self.whole.before;
        let risen = self.functions.iter().filter(|function| is_over(function.total) && matters(function.total));
        let worst = risen.max_by(|a, b| a.total.delta().total_cmp(&b.total.delta()))?;
        Some((Regression::Function(worst.name.clone()), worst.total))
    }
}

fn compared<'a>(sides: &'a [Side; 2], mixed: Option<&'a [Profile; 2]>) -> [&'a Profile; 2] {
    mixed.map_or_else(|| sides.each_ref().map(|side| &side.profile), <[_; 2]>::each_ref)
}

/// `None` if the routes have little or nothing to say of the metric.
fn at_mix(mix: &Mix<'_>, sides: &[Side; 2], per: Per, exposures: [f64; 2]) -> Option<[Mixed; 2]> {
    let outside = [sides[0].outside.as_ref()?, sides[1].outside.as_ref()?];
    let cost = |row: &Row| row.costs.total(outside[0].metric).value as f64;
    let before = mix.cost(0, cost);
    if before == 0.0 || mix.misses_most(cost) {
        return None;
    }
    let own_exposure = if per == Per::Request {
        mix.requests()
    } else {
        // The time in which the first side's requests, counted or not, cost as much as those of the mix.
        let Traffic { whole, partial, .. } = &sides[0].traffic;
        exposures[0] * before / whole.iter().chain(partial).map(cost).sum::<f64>()
    };
    Some([0, 1].map(|side| mix.apply(side, outside[side], exposures[side], own_exposure)))
}

/// Each function's own cost and its total, before and after.
fn costs_by_name(profiles: [&Profile; 2]) -> HashMap<String, [[Weight; 2]; 2]> {
    let mut costs = HashMap::<String, [[Weight; 2]; 2]>::default();
    for (side, profile) in profiles.into_iter().enumerate() {
        let profile = by_name(profile);
        for cost in function_costs(&profile) {
            let [own, total] = costs.entry(profile.frames[cost.frame].name.to_string()).or_default();
            own[side] = cost.own;
            total[side] = cost.total;
        }
    }
    costs
}

/// A remark, if the times depend much on what else the host was running.
fn busy_host(sides: &[Side; 2]) -> Option<String> {
    let [before, after] = sides.each_ref().map(|side| side.profile.run_queue_share());
    (before.max(after) >= BUSY_SHARE).then(|| {
        let [before, after] = [before, after].map(|share| share * 100.0);
        format!(
            "Waiting for a CPU took {before:.0}% of the time before and {after:.0}% after, so other load sways these \
             times; try `--metric cpu`."
        )
    })
}

/// Whether several functions changed, but none of them by more than its share of the whole.
fn is_even(test: &SignificanceTest, sampling: [ErrorModel; 2], wholes: [Weight; 2], own: &[[Weight; 2]]) -> bool {
    let shares =
        SignificanceTest::new(wholes.map(|whole| whole.value.max(1) as f64), sampling, wholes, own.iter().copied());
    own.iter().filter(|&&pair| test.change(pair).significant).count() > 1
        && !own.iter().any(|&pair| shares.change(pair).significant)
}

/// Files and lines move from one version to the next, so frames of one name become one frame.
fn by_name(profile: &Profile) -> Profile {
    let mut first = HashMap::default();
    profile.with_named_waits().mapped(|frame| first.entry(frame.name.clone()).or_insert_with(|| frame.clone()).clone())
}
