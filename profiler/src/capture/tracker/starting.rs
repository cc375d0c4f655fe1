//! Watches a php-fpm that has just started until it has workers, since only their titles say if it is in the target.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::linux::process;
use crate::target::survey;

/// How long a server gets to fork its workers. Later ones are found by their first sample.
const LONGEST_START: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Starting {
    /// The processes that have no worker's title yet, each with the time at which it is given up.
    untitled: HashMap<u32, Instant>,
    titled: HashSet<u32>,
}

impl Starting {
    /// How often [`Self::new_workers`] should be called.
    pub const INTERVAL: Duration = Duration::from_millis(3);

    pub fn add(&mut self, master: u32) {
        self.untitled.insert(master, Instant::now() + LONGEST_START);
    }

    pub fn is_empty(&self) -> bool {
        self.untitled.is_empty()
    }

    /// Those that have taken their title since the last call. A master that is a daemon is itself a child.
    pub fn new_workers(&mut self) -> Vec<u32> {
        let now = Instant::now();
        for (parent, until) in self.untitled.clone() {
            let children = process::children(parent).into_iter().filter(|child| !self.titled.contains(child));
            self.untitled.extend(children.map(|child| (child, until)));
        }
        let mut workers = Vec::new();
        self.untitled.retain(|&pid, until| {
            let Some(title) = survey::command_line(pid) else { return false };
            let is_worker = !title.pool().is_empty();
            workers.extend(is_worker.then_some(pid));
            !is_worker && now < *until
        });
        self.titled.extend(&workers);
        if self.is_empty() {
            self.titled.clear();
        }
        workers
    }
}
