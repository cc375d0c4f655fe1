//! A system-wide PHP profiler built on eBPF. The command line is the interface; see the README.
//! docs/architecture.md has a map of these modules.

mod analysis;
mod bpf;
mod capture;
mod cli;
mod doctor;
mod dump;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod heap;
mod linux;
mod model;
mod native;
mod output;
mod parallel;
mod php;
mod ps;
mod record;
mod recording;
mod render;
mod report;
mod serve;
mod snapshot;
mod source;
mod target;
mod top;
mod trace;
mod usage;

pub use cli::main;
