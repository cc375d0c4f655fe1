//! Counts that can have fractions, summed by stack and then made whole.

use indexmap::IndexMap;

use super::builder::{Import, ImportError};
use crate::model::{Capture, Metric, StackId, Text, Time, Weight};

/// Rounding would distort the shares of a smaller total.
const LEAST_TOTAL: f64 = 100.0;
/// In the subject of a file whose counts were multiplied, this is followed by the factor.
const SCALED: &str = ", with counts multiplied by ";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    whole: u64,
    fraction: f64,
}

impl From<u64> for Count {
    fn from(whole: u64) -> Self {
        Self { whole, fraction: 0.0 }
    }
}

impl Count {
    /// `None` unless it is from 0 to 2^64.
    pub fn new(value: f64) -> Option<Self> {
        (0.0..=u64::MAX as f64).contains(&value).then(|| Self { whole: value as u64, fraction: value.fract() })
    }

    fn value(self) -> f64 {
        self.whole as f64 + self.fraction
    }
}

#[derive(Default)]
pub struct ImportedCounts(IndexMap<StackId, Count, foldhash::fast::RandomState>);

impl ImportedCounts {
    pub fn add(&mut self, stack: StackId, count: Count) {
        let sum = self.0.entry(stack).or_default();
        sum.whole = sum.whole.saturating_add(count.whole);
        sum.fraction += count.fraction;
    }

    /// Starts the capture, and emits a sample for each stack.
    pub fn start_and_emit(self, import: &mut Import<'_>) -> Result<(), ImportError> {
        let factor = self.factor();
        if factor > 1.0 {
            import.subject = Text::new(format!("{}{SCALED}{factor}", import.subject));
        }
        import.start(Time(0))?;
        let thread = import.thread(0);
        // What one stack gains or loses by rounding goes to the next, so the total stays true.
        let mut owed = 0.0;
        for (stack, count) in self.0 {
            owed += count.fraction * factor;
            let rounded = owed.round().max(0.0);
            owed -= rounded;
            let value = count.whole.saturating_mul(factor as u64).saturating_add(rounded as u64);
            if value > 0 {
                import.sample(thread, stack, Metric::Samples, Weight { value, count: 1 })?;
            }
        }
        Ok(())
    }

    /// The power of a thousand that lets the counts be rounded, as a file in seconds needs.
    fn factor(&self) -> f64 {
        let fractional = self.0.values().filter(|count| count.fraction.fract() != 0.0).count();
        if fractional == 0 {
            return 1.0;
        }
        let total: f64 = self.0.values().map(|count| count.value()).sum();
        let least = LEAST_TOTAL.max(fractional as f64);
        [1.0, 1e3, 1e6, 1e9, 1e12].into_iter().find(|factor| total * factor >= least).unwrap_or(1e15)
    }
}

/// Counts can be added up or compared only if they were multiplied alike.
pub fn check_factors<'a>(captures: impl IntoIterator<Item = &'a Capture>) -> Result<(), ImportError> {
    let mut factors = captures.into_iter().map(subject_and_factor);
    let Some((first, factor)) = factors.next() else { return Ok(()) };
    let Some((second, other)) = factors.find(|&(_, other)| other != factor) else { return Ok(()) };
    Err(ImportError::File(format!(
        "to keep their fractions, the counts of {first} had to be multiplied by {factor} and those of {second} by \
         {other}; write both in a smaller unit"
    )))
}

fn subject_and_factor(capture: &Capture) -> (&str, &str) {
    capture.subject.rsplit_once(SCALED).unwrap_or((&capture.subject, "1"))
}
