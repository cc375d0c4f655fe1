//! The PHP programs that get profiled.

mod load;
mod php;
mod redis;
mod script;
mod wordpress;

use std::time::Duration;

use anyhow::Result;

pub use load::{Load, PAGES};
pub use php::{Extension, Php};
pub use redis::Redis;
pub use script::Script;
pub use wordpress::{Pool, Site};

use crate::profilers::Target;

/// A fixed amount of work in long-lived processes, for timing with and without a profiler.
pub trait Workload {
    fn target(&self) -> &Target;

    /// Does the work once, under Excimer if given a rate, and returns its wall time.
    fn batch(&self, excimer_rate: Option<u32>) -> Result<Duration>;
}
