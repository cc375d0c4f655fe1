//! Live capture: follows processes, and turns what the BPF programs send into events.
//!
//! A [`Session`] runs a [`Source`](source::Source) for each kind of event. The rest is what they share.

mod budget;
mod calls;
mod closures;
mod decoder;
mod extras;
mod members;
mod options;
mod requests;
mod run;
mod session;
mod source;
pub mod sources;
mod stacks;
mod tracker;

pub use budget::Budget;
pub use extras::ExtrasOptions;
pub use options::{CaptureOptions, Counting, Mode, Sampling, Timing};
pub use run::with_session;
pub use session::Session;
pub use source::TICK;
