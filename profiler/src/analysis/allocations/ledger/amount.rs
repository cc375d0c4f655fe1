//! Bytes and blocks, weighted for the chance that a block was picked.

use derive_more::{AddAssign, Neg};

/// Weights are multiples of one part in this many, so that adding and taking away a block leaves no residue.
const GRAIN: f64 = 1024.0;

/// Floats count exactly up to 2^53, and no size in a damaged file can overflow them.
#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign, Neg)]
pub struct Amount {
    pub bytes: f64,
    pub blocks: f64,
    /// What sampling adds to each estimate.
    pub bytes_variance: f64,
    pub blocks_variance: f64,
}

impl Amount {
    /// Bytes in an unknown number of blocks.
    pub fn of_bytes(bytes: f64) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// What one picked block stands for: itself, divided by its chance (Horvitz and Thompson's estimator).
    #[inline]
    pub fn of_block(size: u64, sample_bytes: u64) -> Self {
        let bytes = size as f64;
        if sample_bytes == 0 || size == 0 {
            return Self { bytes, blocks: 1.0, ..Self::default() };
        }
        let chance = -(-bytes / sample_bytes as f64).exp_m1();
        let grained = |value: f64| (value * GRAIN).round() / GRAIN;
        let variance = (1.0 - chance) / (chance * chance);
        Self {
            bytes: grained(bytes / chance),
            blocks: grained(1.0 / chance),
            bytes_variance: bytes * bytes * variance,
            blocks_variance: variance,
        }
    }

    /// Its part in a mean of `n`.
    pub fn over(self, n: u64) -> Self {
        let n = n.max(1) as f64;
        Self {
            bytes: self.bytes / n,
            blocks: self.blocks / n,
            bytes_variance: self.bytes_variance / (n * n),
            blocks_variance: self.blocks_variance / (n * n),
        }
    }

    pub fn is_positive(self) -> bool {
        self.bytes > 0.0 || self.blocks > 0.0
    }
}
