//! One [`Source`](super::source::Source) for each kind of event. `session::plan` picks those of a capture.

pub mod access;
pub mod alloc;
pub mod conditions;
pub mod cpu;
pub mod exceptions;
pub mod execs;
mod function_calls;
pub mod gc;
pub mod io;
pub mod jobs;
pub mod pools;
pub mod requests;
pub mod scripts;
#[cfg(test)]
mod tests;
pub mod tracing;
pub mod wall;
