//! `-e io`: the calls that real clients make to real servers.

mod applications;
mod clients;
mod commands;
pub mod expected;
