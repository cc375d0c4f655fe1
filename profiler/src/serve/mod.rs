//! `phpbpf serve`: a capture without end, and the HTTP endpoints that show it.
//!
//! Sampling, HTTP, allocation tracing and the upkeep of `--dir` each have a thread. They share only locks that are held for a moment, so
//! that no client and no trace can stall the sampling.

mod archive;
mod heap;
mod history;
mod http;
mod metrics;
pub mod push;
mod recent;
mod requests;
mod rolling;
mod sampling;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use archive::{Archive, Retention};
pub use heap::{HeapProfiler, TracingLimits};
pub use http::{Address, Listener, Token};
pub use sampling::{Outputs, run};

/// A panic in one request is no reason to stop serving.
fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
