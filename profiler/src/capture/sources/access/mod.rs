//! `-e access`: watches one field of one sampled object at a time, with hardware watchpoints. They
//! change nothing in the process, and go when their descriptors are closed.

mod picker;
pub(super) mod turn;
mod watcher;

pub use watcher::AccessSource;
