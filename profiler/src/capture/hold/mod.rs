//! Stops processes at chosen moments, with ptrace and hardware breakpoints. No code is changed, and if
//! phpbpf is killed the kernel lets them all go.

mod gate;
mod holder;
mod ptrace;

use std::io;
use std::thread::JoinHandle;

use tokio::sync::mpsc::UnboundedReceiver;

pub use self::gate::Gate;
pub use self::holder::{Held, Holder, Moment};
pub use self::ptrace::shares_memory;

/// A [`Holder`] that lets go of everything when it is dropped.
pub struct Holding {
    pub holder: Holder,
    held: UnboundedReceiver<Held>,
    thread: Option<JoinHandle<()>>,
}

impl Holding {
    pub fn new() -> io::Result<Self> {
        Holder::spawn().map(|(holder, held, thread)| Self { holder, held, thread: Some(thread) })
    }

    /// The next process that has stopped. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Held> {
        self.held.recv().await
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.holder.release(Vec::new());
        self.thread.take().map(JoinHandle::join);
    }
}
