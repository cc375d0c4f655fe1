//! Means and paired ratios, with 95% confidence intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// An estimate and its 95% interval. With one observation the interval is unbounded.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// The mean, with Student's interval.
    pub fn mean(values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().collect();
        let count = values.len() as f64;
        let margin = StudentsT::new(0.0, 1.0, count - 1.0)
            .map_or(f64::INFINITY, |t| t.inverse_cdf(0.975) * values.iter().std_dev() / count.sqrt());
        let value = values.mean();
        Self { value, low: value - margin, high: value + margin }
    }

    /// The geometric mean of `a / b`. Dividing within each pair cancels the machine's drift, and
    /// logarithms make twice as slow and twice as fast weigh the same.
    pub fn ratio(pairs: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::mean(pairs.into_iter().map(|(a, b)| (a / b).ln())).map(f64::exp)
    }

    /// Converts units; `convert` must be increasing.
    pub fn map(self, convert: impl Fn(f64) -> f64) -> Self {
        Self { value: convert(self.value), low: convert(self.low), high: convert(self.high) }
    }

    /// As `12.3 µs [11.9, 12.7]`.
    pub fn show(self, decimals: usize, unit: &str) -> String {
        let Self { value, low, high } = self;
        format!("{value:.decimals$}{unit} [{low:.decimals$}, {high:.decimals$}]")
    }
}

/// Runs both halves of a pair. Which goes first alternates, so that neither always inherits the
/// other's warm caches.
pub fn pair<A, B, E>(
    round: u32,
    a: impl FnOnce() -> Result<A, E>,
    b: impl FnOnce() -> Result<B, E>,
) -> Result<(A, B), E> {
    if round.is_multiple_of(2) {
        Ok((a()?, b()?))
    } else {
        let second = b()?;
        Ok((a()?, second))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn mean_matches_the_t_table() {
        // The standard error is 0.7071, and t is 2.776 at four degrees of freedom.
        let mean = Estimate::mean([1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(mean.show(3, " s"), "3.000 s [1.037, 4.963]");
    }

    #[test]
    fn one_observation_claims_no_precision() {
        assert_eq!(Estimate::mean([2.0]).show(0, ""), "2 [-inf, inf]");
    }

    #[test]
    fn pairing_cancels_drift() {
        let ratio = Estimate::ratio([1.0, 5.0, 40.0].map(|base| (base * 1.02, base)));
        assert_eq!(ratio.show(4, ""), "1.0200 [1.0200, 1.0200]");
    }

    #[test]
    fn opposite_ratios_cancel() {
        let ratio = Estimate::ratio([(2.0, 1.0), (1.0, 2.0)]);
        assert!((ratio.value - 1.0).abs() < 1e-12);
    }

    #[test]
    fn interval_covers_the_true_ratio_95_times_in_100() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = || 0.9 + 0.2 * random.f64();
        let covered = (0..2000)
            .map(|_| Estimate::ratio((0..10).map(|_| (1.03 * noise(), noise()))))
            .filter(|ratio| (ratio.low..ratio.high).contains(&1.03))
            .count();
        assert!((1860..1940).contains(&covered), "{covered}");
    }

    #[test]
    fn order_alternates_and_results_keep_their_places() {
        let clock = Cell::new(0);
        let tick = || Ok::<_, ()>(clock.replace(clock.get() + 1));
        assert_eq!(pair(0, tick, tick), Ok((0, 1)));
        assert_eq!(pair(1, tick, tick), Ok((3, 2)));
    }
}
