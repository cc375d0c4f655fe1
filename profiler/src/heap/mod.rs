//! A heap at one moment: its snapshot, the walk of its allocator, and the graph of what holds what.
//! Nothing here knows of a live process.

mod allocator;
pub mod analysis;
pub mod graph;
pub mod snapshot;
pub mod walk;
