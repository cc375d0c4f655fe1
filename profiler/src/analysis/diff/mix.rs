//! Weighs the routes of two profiles alike, so that what clients happened to ask for is no part of a comparison.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::analysis::noise::ErrorModel;
use crate::analysis::traffic::{CountAccuracy, Row, Traffic, shared_routes};
use crate::model::words::count;
use crate::model::{Profile, StackId, Weight};

/// Weights in a mixed profile are multiples of one part in this many.
const GRAIN: f64 = 1024.0;
/// If each side has this many routes of one shape that the other lacks, they are of one kind, such as articles.
const LEAST_OF_A_KIND: usize = 5;
/// Ways to tell a route's shape from its segments, the strictest first: `/blog/2024/*`, and then `/blog/*/*`.
const SHAPES: [fn(&[&str]) -> String; 2] = [
    |segments| segments[..segments.len() - 1].join("/"),
    |segments| format!("{} {}", segments.len(), segments[..segments.len().min(3) - 1].join("/")),
];

/// Requests that are expected to cost the same on both sides: one route, or those of one kind.
struct Stratum<'a> {
    rows: [Vec<&'a Row>; 2],
}

impl Stratum<'_> {
    fn requests(&self, side: usize) -> f64 {
        self.rows[side].iter().map(|row| row.count() as f64).sum()
    }

    /// Its weight in the mix. Taking the lesser count means that no sample has to stand for several.
    fn weight(&self) -> f64 {
        self.requests(0).min(self.requests(1))
    }

    /// The share of one side's costs that belongs in the mix.
    fn share(&self, side: usize) -> f64 {
        self.weight() / self.requests(side)
    }
}

pub struct Mix<'a> {
    strata: Vec<Stratum<'a>>,
    /// Routes that only one side has.
    left_out: [Vec<&'a Row>; 2],
}

/// One side at the mix.
pub struct Mixed {
    pub profile: Profile,
    pub exposure: f64,
    pub sampling: ErrorModel,
}

impl<'a> Mix<'a> {
    /// `None` unless both sides counted requests that can be matched.
    pub fn of(traffic: [&'a Traffic; 2]) -> Option<Self> {
        if traffic.iter().any(|traffic| traffic.counts == CountAccuracy::Inferred) {
            return None;
        }
        let shared = shared_routes(traffic);
        let names: HashSet<_> = shared.iter().map(|[row, _]| row.name()).collect();
        let mut left_out =
            traffic.map(|traffic| Vec::from_iter(traffic.whole.iter().filter(|row| !names.contains(&row.name()))));
        let mut strata: Vec<_> = shared.into_iter().map(|rows| Stratum { rows: rows.map(|row| vec![row]) }).collect();
        for shape in SHAPES {
            strata.extend(take_kinds(&mut left_out, shape));
        }
        (!strata.is_empty()).then_some(Self { strata, left_out })
    }

    /// Whether it leaves out most of what each side's requests cost, and so can't speak for them.
    pub fn misses_most(&self, of_row: impl Fn(&Row) -> f64) -> bool {
        (0..2).all(|side| {
            let kept: f64 = self.strata.iter().flat_map(|stratum| &stratum.rows[side]).map(|row| of_row(row)).sum();
            self.left_out[side].iter().map(|row| of_row(row)).sum::<f64>() > kept
        })
    }

    /// How many requests it has.
    pub fn requests(&self) -> f64 {
        self.strata.iter().map(Stratum::weight).sum()
    }

    /// What those requests cost on one side.
    pub fn cost(&self, side: usize, of_row: impl Fn(&Row) -> f64) -> f64 {
        let cost = |stratum: &Stratum<'_>| stratum.rows[side].iter().map(|row| of_row(row)).sum::<f64>();
        self.strata.iter().map(|stratum| cost(stratum) * stratum.share(side)).sum()
    }

    /// Adds a side's requests to `outside`, which has its other samples. The side covers `exposure` requests or
    /// seconds, and the mix is taken to cover `own_exposure`.
    pub fn apply(&self, side: usize, outside: &Profile, exposure: f64, own_exposure: f64) -> Mixed {
        let outside_share = own_exposure / exposure;
        let shares = self.strata.iter().map(|stratum| stratum.share(side));
        // With no share above one, a sum of shares of samples varies no more than that many whole samples do.
        let largest = shares.chain(outside.weighted().next().map(|_| outside_share)).fold(f64::MIN_POSITIVE, f64::max);

        let mut profile = Profile::new(outside.metric);
        profile.frames = outside.frames.clone();
        profile.stacks = outside.stacks.clone();
        let mut add = |stack: StackId, weight: Weight, share: f64| {
            let scaled = |n: u64| (n as f64 * GRAIN * share / largest).round() as u64;
            profile.add(stack, Weight { value: scaled(weight.value), count: scaled(weight.count) });
        };
        for (stack, weight) in outside.weighted() {
            add(stack, weight, outside_share);
        }
        for stratum in &self.strata {
            let share = stratum.share(side);
            let costs = stratum.rows[side].iter().flat_map(|row| row.costs.iter());
            for (_, stack, weight) in costs.filter(|&(metric, ..)| metric == outside.metric) {
                add(stack, weight, share);
            }
        }
        Mixed { profile, exposure: own_exposure * GRAIN / largest, sampling: ErrorModel::Parts(GRAIN) }
    }

    /// For the reader, unless there is one route and so no mix to speak of.
    pub fn note(&self) -> Option<String> {
        let note = "Costs are at one mix of routes, whatever each file's own.";
        match self.left_out.iter().map(Vec::len).sum() {
            0usize if self.strata.len() == 1 => None,
            0 => Some(note.to_owned()),
            n => Some(format!("{note} It leaves out {} that only one file has.", count(n as u64, "route"))),
        }
    }
}

/// Takes out the routes of each shape that both sides have enough of.
fn take_kinds<'a>(unmatched: &mut [Vec<&'a Row>; 2], shape: fn(&[&str]) -> String) -> Vec<Stratum<'a>> {
    let mut kinds = BTreeMap::<_, [Vec<&Row>; 2]>::new();
    for (side, rows) in unmatched.iter_mut().enumerate() {
        for row in rows.drain(..) {
            let segments: Vec<_> = row.route.name.trim_end_matches('/').split('/').collect();
            kinds.entry((&*row.method, shape(&segments))).or_default()[side].push(row);
        }
    }
    let mut strata = Vec::new();
    for rows in kinds.into_values() {
        if rows.iter().all(|rows| rows.len() >= LEAST_OF_A_KIND) {
            strata.push(Stratum { rows });
        } else {
            unmatched.iter_mut().zip(rows).for_each(|(unmatched, rows)| unmatched.extend(rows));
        }
    }
    strata
}
