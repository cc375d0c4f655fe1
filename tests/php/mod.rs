//! The tests that depend on the PHP build. `cargo xtask test --matrix` runs them against each.

mod access;
mod alloc;
mod binaries;
mod calls;
mod cgroups;
mod common;
mod dump;
mod events;
mod features;
mod heap_walk;
mod io;
mod jobs;
mod kernel;
mod lines;
mod names;
mod native;
mod opcache;
mod refusal;
mod requests;
mod settings;
mod snapshot;
mod stacks;
mod threads;
