//! What is worked out from a trace of an allocator.

pub mod behaviour;
pub mod heap_profile;
pub mod ledger;
