//! A system-wide PHP profiler built on eBPF. The command line is the interface; see the README.
//! docs/architecture.md has a map of these modules.

mod analysis;
mod bpf;
mod capture;
mod cli;
mod dump;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod linux;
mod model;
mod native;
mod output;
mod parallel;
mod php;
mod recording;
mod render;
mod report;
mod serve;
mod snapshot;
mod target;
mod top;
mod usage;

pub use cli::main;
