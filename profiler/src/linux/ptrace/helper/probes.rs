//! The uprobes and watchpoints that slow each process, and their removal, which is done in the background.
//!
//! A thread that exits closes its descriptors before it lets go of what it traces. So as long as the tracing thread
//! alone has the probes, they are out before PHP can run on from an exec, even if the helper is killed.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};

use foldhash::HashMap;

use crate::linux::perf;
use crate::linux::uprobes::{Links, OpenSet, has_breakpoint};

#[derive(Default)]
pub struct AttachedProbes {
    attached: HashMap<u32, (OpenSet, Links)>,
    /// phpbpf has these open too, so closing them isn't enough.
    events: HashMap<u32, Vec<OwnedFd>>,
    removals: Vec<Removal>,
}

struct Removal {
    pid: u32,
    threads: Vec<JoinHandle<()>>,
    is_quick: bool,
    /// Where the probes are, until they are seen to be out. Most of a thread's time goes in waiting after that.
    addresses: Option<Vec<u64>>,
}

impl AttachedProbes {
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.attached.keys().chain(self.events.keys()).copied()
    }

    pub fn guard(&mut self, pid: u32, events: Vec<OwnedFd>) {
        self.events.entry(pid).or_default().extend(events);
    }

    pub fn add(&mut self, pid: u32, set: OpenSet) -> io::Result<()> {
        let mut links = Links::new();
        let attached = set.attach(pid, &mut links);
        self.attached.insert(pid, (set, links));
        attached.inspect_err(|_| self.remove(pid))
    }

    pub fn remove(&mut self, pid: u32) {
        for event in self.events.remove(&pid).unwrap_or_default() {
            let _ = perf::set_enabled(&event, false);
        }
        if let Some((set, links)) = self.attached.remove(&pid) {
            self.removals.push(Removal::start(pid, &set, links));
        }
    }

    pub fn remove_all(&mut self) {
        for pid in self.pids().collect::<Vec<_>>() {
            self.remove(pid);
        }
    }

    /// Gives a child its full speed back, unless it has been given probes of its own.
    pub fn remove_inherited(&mut self, parent: u32, child: u32) {
        if let Some((set, _)) = self.attached.get(&parent).filter(|_| !self.attached.contains_key(&child))
            && let Ok(links) = set.cover_inherited(child)
        {
            self.removals.push(Removal::start(child, set, links));
        }
    }

    pub fn is_removing(&mut self) -> bool {
        self.forget_finished();
        !self.removals.is_empty()
    }

    /// Whether some removal will take seconds.
    pub fn is_slow(&self) -> bool {
        self.removals.iter().any(|removal| !removal.is_quick)
    }

    /// Whether the probes that a stopped process had are out. Its code shows that sooner than the threads do, but
    /// not after an exec: the probes come back as the new program maps its libraries.
    pub fn are_out(&mut self, pid: u32, has_execed: bool) -> bool {
        self.forget_finished();
        self.removals.iter_mut().filter(|removal| removal.pid == pid).all(|Removal { addresses, .. }| {
            addresses.take_if(|addresses| !has_execed && matches!(has_breakpoint(pid, addresses), Ok(false)));
            addresses.is_none()
        })
    }

    fn forget_finished(&mut self) {
        self.removals.retain(|removal| !removal.threads.iter().all(JoinHandle::is_finished));
    }
}

impl Removal {
    /// Side by side, the groups of links wait out one grace period, and not one each.
    fn start(pid: u32, set: &OpenSet, links: Links) -> Self {
        let threads = links.into_iter().filter_map(close_in_background).collect();
        Self { pid, threads, is_quick: set.detaches_quickly(), addresses: Some(set.addresses()) }
    }
}

/// The thread gets a table of descriptors of its own, which holds only `links`. If there can be no thread, they are
/// closed here, which is only slower.
fn close_in_background(links: Vec<OwnedFd>) -> Option<JoinHandle<()>> {
    let numbers: Vec<RawFd> = links.iter().map(AsRawFd::as_raw_fd).collect();
    let handover = Arc::new(Barrier::new(2));
    let theirs = Arc::clone(&handover);
    let close = move || {
        let copies = keep_only(numbers);
        theirs.wait();
        theirs.wait();
        drop(copies);
    };
    let thread = thread::Builder::new().spawn(close).ok()?;
    handover.wait();
    drop(links);
    handover.wait();
    Some(thread)
}

/// Gives the calling thread its own copies of these descriptors, and no others.
fn keep_only(mut numbers: Vec<RawFd>) -> Vec<OwnedFd> {
    // SAFETY: from here on, the thread uses no descriptor but those that this returns.
    if unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return Vec::new();
    }
    numbers.sort_unstable();
    let mut first = 0;
    for &kept in numbers.iter().chain(&[RawFd::MAX]) {
        // SAFETY: these are copies that nothing refers to. An empty range is refused, and does nothing.
        unsafe { libc::syscall(libc::SYS_close_range, first, (kept - 1).max(0), 0) };
        first = kept.saturating_add(1);
    }
    // SAFETY: the copies are open, and this thread's alone.
    numbers.into_iter().map(|number| unsafe { OwnedFd::from_raw_fd(number) }).collect()
}
