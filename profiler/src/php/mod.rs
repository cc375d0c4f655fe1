//! PHP seen from outside: its binaries, its versions, and where a running one keeps its state.
//! Files and memory belong to the target, and are untrusted.

pub mod allocator;
mod binary;
pub mod collector;
mod copies;
mod engine;
mod finder;
mod frameless;
pub mod functions;
pub mod globals;
mod image;
pub mod landmarks;
mod mappings;
mod memory;
pub mod objects;
pub mod opcache;
mod placement;
pub mod request;
pub mod response;
pub mod storage;
pub mod threads;
mod tsrm;
pub mod values;
pub mod versions;

pub use binary::{Binary, Overrides, Vm};
pub use copies::{Copies, Host};
pub use engine::{Refusal, Sighting};
pub use finder::{Finder, Found, key_of, process_stat};
pub use mappings::{Mapping, mappings, open_inside, open_regular};
pub use memory::Memory;
pub use placement::{Placement, Placements, cgroup_path};
