//! What the benchmark compares allocation tracing with. Neither records anything.

use std::env;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// The same probes, with a program that returns at once.
    Empty,
    /// The same programs, with a probe at each function's symbol and a return probe on each that allocates.
    Symbols,
}

impl Baseline {
    pub fn chosen() -> Option<Self> {
        match env::var("PHPBPF_BENCH_BASELINE").as_deref() {
            Ok("empty") => Some(Self::Empty),
            Ok("symbols") => Some(Self::Symbols),
            _ => None,
        }
    }
}
