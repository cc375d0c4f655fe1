//! The processes to look at: which they are, finding them in /proc, launching one, and waiting for their end.

mod filter;
pub mod launch;
pub mod stop;
pub mod survey;

pub use filter::{CommandLine, ContainerFilter, Target};
