//! The `.pbpf` file, which docs/recording.md describes, and readers for other profilers' files.

mod heap;
#[cfg(test)]
mod heap_tests;
pub mod import;
pub mod pprof;
mod reader;
#[cfg(test)]
mod tests;
mod wire;
mod writer;

pub use reader::read;
pub use writer::Writer;
