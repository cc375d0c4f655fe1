//! Tells a change in cost from the luck of sampling.
//!
//! The number of samples that land in a function is taken to be Poisson. Each pair of counts gets a
//! likelihood-ratio test, and Bonferroni's correction shares one budget of false alarms among them all.
//! A route's requests also differ from each other, so its cost has to pass a t-test as well.

use std::f64::consts::FRAC_2_PI;

use crate::model::{Metric, Profile, Weight};

/// At most this share of comparisons of unchanged code report any change at all.
const FALSE_ALARMS: f64 = 0.01;
/// Fewer samples than this, on both sides together, show nothing and are not tested.
const LEAST_SAMPLES: u64 = 10;
/// A rise in the mean of exact counts must be this many standard errors.
pub const CERTAINTY: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Difference {
    /// Costs for each request, second or run, in the metric's unit.
    pub before: f64,
    pub after: f64,
    /// It is more than sampling noise explains.
    pub significant: bool,
}

impl Difference {
    pub fn delta(self) -> f64 {
        self.after - self.before
    }

    /// `None` for a cost that is new.
    pub fn percent(self) -> Option<f64> {
        (self.before > 0.0).then(|| 100.0 * self.delta() / self.before)
    }
}

/// What sets the error of a profile's weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorModel {
    /// The number of samples in each.
    Counted,
    /// Counts are blocks, and one unit of value takes this many samples.
    Scaled(f64),
    /// Each sample adds this much to a count, or less.
    Parts(f64),
    Exact,
}

impl ErrorModel {
    pub fn of(profile: &Profile) -> Self {
        let heap = &profile.summary.alloc;
        let metric = profile.metric;
        let error = heap.errors.get(&metric).copied().unwrap_or(0.0);
        match metric {
            Metric::Calls => Self::Exact,
            _ if !metric.needs_alloc_trace() => Self::Counted,
            _ if heap.sample_bytes == 0 => Self::Exact,
            Metric::Allocations => Self::Scaled(profile.total().value as f64 / error.powi(2).max(1.0)),
            _ if metric.is_level() && heap.is_mean => Self::Scaled(heap.held_in as f64 / heap.sample_bytes as f64),
            _ => Self::Scaled(1.0 / heap.sample_bytes as f64),
        }
    }

    fn counted(self, weight: Weight) -> Weight {
        match self {
            Self::Counted => weight,
            Self::Scaled(samples) => Weight { count: (weight.value as f64 * samples).ceil() as u64, ..weight },
            Self::Parts(parts) => Weight { count: (weight.count as f64 / parts).round() as u64, ..weight },
            // Beside a sampled profile, it is one whose own error is too small to matter.
            Self::Exact => Weight { count: weight.value.saturating_mul(1000), ..weight },
        }
    }
}

/// The costs of several requests.
#[derive(Clone, Copy, Debug)]
pub struct Observations {
    pub count: f64,
    pub sum: f64,
    /// The sum of their squares.
    pub squares: f64,
}

impl Observations {
    pub fn mean(self) -> f64 {
        self.sum / self.count
    }

    /// The square of the mean's standard error.
    pub fn variance_of_mean(self) -> f64 {
        self.scatter() / self.count / self.count
    }

    /// The sum of the squares of their distances from the mean.
    fn scatter(self) -> f64 {
        (self.squares - self.sum * self.mean()).max(0.0)
    }
}

/// Judges one family of comparisons between two profiles.
#[derive(Clone, Copy, Debug)]
pub struct SignificanceTest {
    /// The requests, seconds or runs that each profile covers.
    exposures: [f64; 2],
    sampling: [ErrorModel; 2],
    wholes: [Weight; 2],
    /// The chance of a false alarm that each test is allowed.
    budget: f64,
    /// In standard deviations.
    threshold: f64,
}

impl SignificanceTest {
    /// `family` is every pair that will be judged.
    pub fn new(
        exposures: [f64; 2],
        sampling: [ErrorModel; 2],
        wholes: [Weight; 2],
        family: impl Iterator<Item = [Weight; 2]>,
    ) -> Self {
        let tests = family.filter(|&pair| is_testable(counted(sampling, pair))).count().max(1);
        let budget = FALSE_ALARMS / tests as f64;
        Self { exposures, sampling, wholes: counted(sampling, wholes), budget, threshold: threshold(budget) }
    }

    /// For one of two families in a comparison: its routes, and its functions.
    pub fn with_half_the_budget(self) -> Self {
        let budget = self.budget / 2.0;
        Self { budget, threshold: threshold(budget), ..self }
    }

    /// For a member of the family that is the cost of requests of its own.
    pub fn change_of_mean(&self, pair: [Weight; 2], requests: [Observations; 2]) -> Difference {
        let change = Self { exposures: requests.map(|side| side.count), ..*self }.change(pair);
        Difference { significant: change.significant && deviations_of_means(requests) > self.threshold, ..change }
    }

    pub fn change(&self, pair: [Weight; 2]) -> Difference {
        let [before, after] = [0, 1].map(|side| pair[side].value as f64 / self.exposures[side]);
        let pair = counted(self.sampling, pair);
        let significant = match self.sampling {
            [ErrorModel::Exact, ErrorModel::Exact] => before != after,
            _ => is_testable(pair) && self.deviations(pair) > self.threshold,
        };
        Difference { before, after, significant }
    }

    fn deviations(&self, pair: [Weight; 2]) -> f64 {
        // How many samples one unit of cost would yield on each side; rates may differ.
        let yields = [0, 1].map(|side| {
            let like = if pair[side].value > 0 { pair[side] } else { self.wholes[side] };
            self.exposures[side] * like.count as f64 / like.value.max(1) as f64
        });
        let counts = pair.map(|weight| weight.count as f64);
        let cost_if_unchanged = (counts[0] + counts[1]) / (yields[0] + yields[1]);
        let terms = (counts.into_iter().zip(yields).filter(|&(count, _)| count > 0.0))
            .map(|(count, per_cost)| count * (count / (per_cost * cost_if_unchanged)).ln());
        (2.0 * terms.sum::<f64>()).max(0.0).sqrt()
    }
}

/// How far apart two means are, by Student's t, as standard deviations of a normal distribution.
fn deviations_of_means([before, after]: [Observations; 2]) -> f64 {
    let freedom = before.count.min(after.count) - 1.0;
    let distance = after.mean() - before.mean();
    if freedom < 1.0 || distance == 0.0 {
        return 0.0;
    }
    // A few requests can all miss a rare slow case, or all but one can. Each estimate is safe from one of those.
    let apart: f64 = [before, after].iter().map(|side| side.scatter() / (side.count - 1.0) / side.count).sum();
    let pooled = (before.scatter() + after.scatter()) / (before.count + after.count - 2.0);
    let variance = apart.max(pooled * (before.count.recip() + after.count.recip()));
    (freedom * (distance * distance / variance / freedom).ln_1p()).sqrt()
}

fn counted(sampling: [ErrorModel; 2], pair: [Weight; 2]) -> [Weight; 2] {
    [0, 1].map(|side| sampling[side].counted(pair[side]))
}

fn is_testable([before, after]: [Weight; 2]) -> bool {
    before.count.saturating_add(after.count) >= LEAST_SAMPLES
}

/// The `z` beyond which the two tails of a normal distribution hold at most `p`, by Mills's bound `2φ(z)/z`.
fn threshold(p: f64) -> f64 {
    (0..10).fold(3.0, |z: f64, _| (2.0 * (FRAC_2_PI.sqrt() / (p * z)).ln()).sqrt())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::{SignificanceTest, Weight, threshold};

    #[test]
    fn thresholds_lie_just_above_those_of_the_normal_table() {
        for (p, z) in [(0.01, 2.576), (0.001, 3.291), (0.000_001, 4.892)] {
            assert!((z..z + 0.05).contains(&threshold(p)), "{p}: {}", threshold(p));
        }
    }

    #[test]
    fn false_alarms_stay_within_the_budget_over_many_functions() {
        let mut runner = TestRunner::deterministic();
        let mut poisson = |mean: f64| {
            let mut count = 0;
            let mut time = 0.0;
            loop {
                time -= (1.0 - f64::from(any::<u32>().new_tree(&mut runner).unwrap().current()) / 2f64.powi(32)).ln();
                if time > mean {
                    return count;
                }
                count += 1;
            }
        };
        // The second profile is twice as long, at half the rate.
        let pair = |counts: [u64; 2]| [0, 1].map(|s| Weight { value: (counts[s] * 1000) << s, count: counts[s] });
        let alarms = (0..300).filter(|_| {
            let family: Vec<_> =
                (1..=50).map(|rank| pair([(); 2].map(|()| poisson(300.0 / f64::from(rank))))).collect();
            let test = SignificanceTest::new(
                [1.0, 2.0],
                [super::ErrorModel::Counted; 2],
                pair([1, 1]),
                family.iter().copied(),
            );
            family.iter().any(|&pair| test.change(pair).significant)
        });
        assert!(alarms.count() <= 8);
    }
}
