//! Stops a thread once, for as long as a read takes. No signal is sent.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::net::sockopt::{self, Timeout};

use super::link::HelperLink;
use super::protocol::{self, Command, Order, Outcome};
use crate::linux::task::{Registers, Task};

/// How long a thread has to get a CPU, or to come out of the kernel, and stop.
const PATIENCE: Duration = Duration::from_secs(2);

/// It starts its helper when it first needs one. Several threads can use it at once.
#[derive(Default)]
pub struct Pauser(Mutex<Option<Arc<HelperLink>>>);

impl Pauser {
    /// What `read` gives, with the thread stopped. A system call that it was in goes on afterwards.
    pub fn while_paused<T>(&self, task: Task, read: impl FnOnce(Registers) -> T) -> io::Result<T> {
        let link = self.link()?;
        let (ours, theirs) = protocol::socket_pair()?;
        sockopt::set_socket_timeout(&ours, Timeout::Recv, Some(PATIENCE))?;
        link.send(&Command::Pause(task.tid), &[theirs.as_fd()])?;
        drop(theirs);
        let result = match protocol::receive::<Outcome<Registers>>(&ours) {
            Ok((Ok(registers), _)) => {
                let value = read(registers);
                link.call(Order::Confirm(task.tid), &[]).map(|()| value)
            }
            Ok((Err(failure), _)) => return Err(failure.into()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(io::ErrorKind::TimedOut.into()),
            Err(_) => Err(link.broke()),
        };
        link.tell(&Command::Resume(task.tid));
        result
    }

    fn link(&self) -> io::Result<Arc<HelperLink>> {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(broken) = current.take_if(|link| link.is_broken()) {
            broken.close()?;
        }
        let link = match current.take() {
            Some(link) => link,
            None => Arc::new(HelperLink::spawn()?.0),
        };
        Ok(Arc::clone(current.insert(link)))
    }
}

impl Drop for Pauser {
    fn drop(&mut self) {
        if let Some(link) = self.0.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let _ = link.close();
        }
    }
}
