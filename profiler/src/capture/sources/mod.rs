//! One module for each kind of event.

pub mod access;
pub mod alloc;
pub mod wall;
