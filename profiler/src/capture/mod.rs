//! Live capture: follows processes, and turns what the BPF programs send into events.

mod closures;
mod decode;
mod extras;
mod intake;
mod members;
mod options;
mod requests;
mod session;
pub mod sources;
mod stacks;
mod tracker;

pub use extras::ExtrasOptions;
pub use options::{CaptureOptions, Counting};
pub use requests::RequestRules;
pub use session::{Session, release_free_memory};
