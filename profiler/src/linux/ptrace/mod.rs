//! Stops threads at chosen moments, with ptrace. No code is changed to do it.
//!
//! A thread that is being traced stops at every signal until its tracer answers, so phpbpf is not the tracer itself.
//! A small [helper](helper) process is, and it also owns all that would slow or stop PHP: the stop triggers and the
//! uprobes. When phpbpf ends, or keeps it waiting, the helper takes those out, lets every thread go and exits.

mod calls;
mod client;
mod helper;
mod link;
mod pause;
mod protocol;

pub use self::calls::shares_memory;
pub use self::client::{PtraceEvent, PtraceHandle, Ptracer, StopTrigger, Stopped};
pub use self::helper::run as run_helper;
pub use self::link::explain;
pub use self::pause::Pauser;
pub use self::protocol::{HELPER_COMMAND, StopReason, Trigger};
