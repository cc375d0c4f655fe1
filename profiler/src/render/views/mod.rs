//! What `--view` names, and the reports of `diff`: each as text and as data.

pub mod change;
pub mod costs;
pub mod diff;
pub mod diff_flamegraph;
mod diff_routes;
mod diff_statements;
pub mod findings;
pub mod incident;
pub mod io;
pub mod memory;
pub mod owners;
pub mod requests;
pub mod runtime;
pub mod slowest;
pub mod snapshot;
pub mod verdicts;
pub mod waterfall;
