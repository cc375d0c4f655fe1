//! Allocation tracing, on the system's PHP. What depends on the build is in `php::alloc`.

pub mod common;
mod guards;
mod harmless;
mod huge_pages;
mod requests;
pub mod results;
