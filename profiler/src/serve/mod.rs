//! `phpbpf serve`: a capture without end, and the HTTP endpoints that show it.
//!
//! Sampling, HTTP and allocation tracing each have a thread. They share only locks that are held for a moment, so
//! that no client and no trace can stall the sampling.

mod archive;
mod heap;
mod http;
mod metrics;
pub mod push;
mod recent;
mod rolling;
mod sampling;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use archive::{Archive, Retention};
pub use heap::{HeapProfiler, TracingLimits};
pub use http::{Address, Listener, Token};
pub use sampling::run;

/// A panic in one request is no reason to stop serving.
fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
