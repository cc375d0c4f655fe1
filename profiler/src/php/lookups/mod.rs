//! Paths through PHP's variables: how they are written, the steps that BPF takes for them, and what it finds.

mod facts;
mod path;
mod remote;
mod trees;

pub use facts::{Facts, KeyTables};
pub use path::{Path, Scope};
pub use remote::read_remotely;
pub use trees::Trees;
