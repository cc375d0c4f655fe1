//! Allocation tracing: which processes get probes, and when.
//!
//! A probe must never be in a PHP that is starting: with `opcache.huge_code_pages` it would copy the
//! breakpoint, and die. So probes go in only once a request has begun, and since they survive an exec,
//! every process that has them is held at its exec until they are out.

mod addresses;
pub(super) mod calls;
mod check;
mod live_blocks;
mod options;
mod picker;
mod probed;
mod tracer;

pub use self::check::support;
pub use self::options::AllocOptions;
pub use self::tracer::AllocSource;
