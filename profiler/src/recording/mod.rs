//! The `.pbpf` file, which docs/recording.md describes, and readers for other profilers' files.

mod alloc;
#[cfg(test)]
mod alloc_tests;
pub mod import;
pub mod index;
pub mod pprof;
mod reader;
pub mod recorder;
pub mod spool;
#[cfg(test)]
mod tests;
mod wire;
mod writer;

pub use reader::read;
pub use writer::Writer;
