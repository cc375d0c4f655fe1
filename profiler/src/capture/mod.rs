//! Live capture: loads the BPF programs, follows processes, and turns the ring buffer into events.

mod access;
pub mod alloc;
mod beside;
mod bpf;
mod btf;
mod clocks;
mod decode;
mod follow;
mod hold;
mod hooks;
pub mod host;
mod intake;
mod launch;
mod limits;
mod members;
mod naming;
mod notes;
mod options;
pub mod outside;
mod perf;
mod programs;
mod requests;
mod session;
mod sleepers;
pub mod snapshot;
mod stacks;
mod stop;
pub mod survey;
mod target;
mod waits;

pub use notes::Asked;
pub use options::{Counting, Options};
pub use programs::try_loading;
pub use requests::Rules;
pub use session::{Session, release_free_memory};
pub use target::Target;
