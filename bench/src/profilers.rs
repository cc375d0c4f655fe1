//! The profilers that attach from outside. Excimer runs inside PHP: see assets/excimer.php.

mod empty;
mod phpbpf;
mod phpspy;
mod tracer;
mod watchpoint;

pub use empty::EmptyProgram;
pub use phpbpf::{Phpbpf, Recorder, Recording};
pub use phpspy::Phpspy;
pub use tracer::{Trace, Tracer};
pub use watchpoint::BareWatchpoint;

/// PHP that the benchmark started; nothing else on the host is profiled.
pub struct Target {
    /// The CLI process, or the php-fpm master.
    pub pid: u32,
    /// The master's children; none for a CLI process.
    pub workers: Vec<u32>,
}

impl Target {
    /// The processes that run PHP code.
    pub fn runners(&self) -> &[u32] {
        match self.workers.as_slice() {
            [] => std::slice::from_ref(&self.pid),
            workers => workers,
        }
    }
}
