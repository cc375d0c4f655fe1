//! Heap snapshots: taking one, its file, the walk that makes it a graph, and what retains what.
//! Only `take` knows of a live process.

mod allocator;
pub mod file;
pub mod graph;
pub mod retention;
pub mod take;
pub mod walk;
