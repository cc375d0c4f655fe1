//! What `--view` names, and the reports of `diff`: each as text and as data.

pub mod change;
pub mod diff;
mod diff_routes;
pub mod incident;
pub mod memory;
pub mod requests;
pub mod runtime;
pub mod snapshot;
