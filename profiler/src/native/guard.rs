//! Keeps a library's panic on a damaged file from ending the capture.

use std::panic;
use std::panic::AssertUnwindSafe;

/// Runs another crate's parser on what a target controls. A panic there costs only that result.
pub fn guarded<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(parse)).ok()?
}
