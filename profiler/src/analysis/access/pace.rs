//! How often a field is accessed, on a clock that watching it doesn't distort.
//!
//! A trap costs a thousand times more than the access that causes it, so by the time of day every busy
//! field looks equally busy. The clock here ticks once for each use of the object, which is a read of
//! its class pointer, and a little for each turn, which is what counts for an object that is seldom used.

const TICKS_PER_TURN: f64 = 0.125;
/// A turn with more accesses than this for each use, and as many again, may have been held back by its own traps.
const MOST_PER_USE: f64 = 12.0;

/// Sums over the turns of one field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub turns: u64,
    pub ticks: f64,
    pub accesses: f64,
    /// The accesses of the turns that the clock didn't keep up with.
    unpaced: f64,
    /// Of ticks squared, ticks times accesses, and accesses squared.
    products: [f64; 3],
}

impl Pace {
    pub fn add_turn(&mut self, uses: u32, accesses: f64) {
        let ticks = f64::from(uses) + TICKS_PER_TURN;
        self.turns += 1;
        self.ticks += ticks;
        self.accesses += accesses;
        self.unpaced += if accesses > MOST_PER_USE * (f64::from(uses) + 1.0) { accesses } else { 0.0 };
        for (sum, product) in self.products.iter_mut().zip([ticks * ticks, ticks * accesses, accesses * accesses]) {
            *sum += product;
        }
    }

    /// The standard error of a ratio estimator, as a share of the estimate, and never less than a count's.
    pub fn relative_error(&self) -> Option<f64> {
        let [tt, ta, aa] = self.products;
        let rate = self.accesses / self.ticks;
        let turns = self.turns as f64;
        let variance = (aa - 2.0 * rate * ta + rate * rate * tt) * turns / (turns - 1.0);
        (self.turns > 1 && self.accesses > 0.0).then(|| variance.max(self.accesses).sqrt() / self.accesses)
    }

    /// Whether the rate is only a lower bound.
    pub fn is_held_back(&self) -> bool {
        self.unpaced > 0.1 * self.accesses
    }
}

#[cfg(test)]
mod tests {
    use super::Pace;

    #[test]
    fn the_error_covers_the_true_rate_as_often_as_it_should() {
        let mut random = fastrand::Rng::with_seed(7);
        let is_covered = |_: &u32| {
            // Half of the objects have the field accessed at each use, and the others never.
            let mut pace = Pace::default();
            for _ in 0..60 {
                let uses = random.u32(0..128);
                pace.add_turn(uses, if random.bool() { f64::from(uses) } else { 0.0 });
            }
            let rate = pace.accesses / pace.ticks;
            (rate - 0.5).abs() <= 2.0 * rate * pace.relative_error().unwrap()
        };
        let covered = (0..1000).filter(is_covered).count();
        assert!((920..=980).contains(&covered), "{covered}");
    }

    #[test]
    fn accesses_without_uses_are_a_lower_bound() {
        let mut paced = Pace::default();
        let mut unpaced = Pace::default();
        paced.add_turn(128, 400.0);
        unpaced.add_turn(1, 400.0);
        assert!(!paced.is_held_back() && unpaced.is_held_back());
        assert_eq!(paced.relative_error(), None);
    }
}
