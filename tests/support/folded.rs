//! Reads folded stacks, and judges shares of them.

use std::fmt;

/// Stacks, root first, with their values.
#[derive(Clone, Default)]
pub struct Folded(pub Vec<(Vec<String>, u64)>);

impl Folded {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let parse = |line: &str| {
            let (stack, value) = line.rsplit_once(' ')?;
            Some((stack.split(';').map(str::to_owned).collect(), value.parse().ok()?))
        };
        Self(text.lines().map(|line| parse(line).unwrap_or_else(|| panic!("not a folded stack: {line}"))).collect())
    }

    pub fn stacks(&self) -> impl Iterator<Item = &[String]> {
        self.0.iter().map(|(stack, _)| &stack[..])
    }

    pub fn filter(&self, keep: impl Fn(&[String]) -> bool) -> Self {
        Self(self.0.iter().filter(|(stack, _)| keep(stack)).cloned().collect())
    }

    /// The stacks that hold `frame`.
    pub fn with(&self, frame: &str) -> Self {
        self.filter(|stack| stack.iter().any(|name| name == frame))
    }

    /// The stacks whose innermost frames are `frames`, which is written `caller;leaf`.
    pub fn ending(&self, frames: &str) -> Self {
        let frames: Vec<_> = frames.split(';').map(str::to_owned).collect();
        self.filter(|stack| stack.ends_with(&frames))
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|(_, value)| value).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// For a failure's message, so long stacks lose their middle.
impl fmt::Display for Folded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(stack, value)| match stack.len() {
            ..=16 => writeln!(f, "{} {value}", stack.join(";")),
            n => writeln!(f, "{};({} more);{} {value}", stack[..8].join(";"), n - 16, stack[n - 8..].join(";")),
        })
    }
}

/// Asserts that `part` of `whole` samples is within five standard deviations of the share `expected`.
#[track_caller]
pub fn assert_share(what: &str, part: u64, whole: u64, expected: f64) {
    assert!(whole >= 100, "{what}: {whole} samples are too few to judge a share");
    let share = part as f64 / whole as f64;
    let n = whole as f64;
    let error = 5.0 * (expected * (1.0 - expected) / n).sqrt() + 1.0 / n;
    assert!(
        (share - expected).abs() <= error,
        "{what}: {part} of {whole} is {share:.3}, not {expected:.3} ± {error:.3}"
    );
}
