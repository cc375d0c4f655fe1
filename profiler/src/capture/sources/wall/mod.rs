//! Waits.

pub mod sleepers;
pub mod waits;
