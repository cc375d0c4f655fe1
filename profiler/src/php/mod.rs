//! PHP seen from outside: its binaries, its versions, and where a running one keeps its state.
//! Files and memory belong to the target, and are untrusted.

pub mod allocator;
pub mod array;
mod binary;
pub mod collector;
mod copies;
pub mod declared;
pub mod drivers;
mod engine;
mod finder;
mod frameless;
pub mod frameworks;
pub mod functions;
pub mod globals;
mod image;
pub mod landmarks;
pub mod lookups;
pub mod marks;
pub mod naming;
pub mod objects;
pub mod opcache;
pub mod remote;
pub mod request;
pub mod scoreboard;
pub mod settings;
pub mod storage;
mod tsrm;
pub mod values;
pub mod versions;
pub mod watch_points;
pub mod workers;

pub use binary::{Binary, Overrides, Vm};
pub use copies::{CopiedVariables, HostExecutable};
pub use engine::{Hints, Refusal};
pub use finder::{Finder, PhpProcess, key_of};
