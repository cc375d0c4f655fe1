//! A system-wide PHP profiler built on eBPF. The command line is the interface; see the README.
//!
//! Imports point down this list: `fuzzing`, `cli`, `agent`, `top`, `dump`, `report`, `capture`, `native`, `render`,
//! `heap`, `recording`, `php`, `profile`.

mod agent;
mod capture;
mod cli;
mod dump;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod heap;
mod native;
#[cfg(target_env = "gnu")]
mod nss;
mod php;
mod profile;
mod recording;
mod render;
mod report;
mod top;
mod usage;
mod user;

pub use cli::main;
