//! Does the slow steps of attaching at the same time.

use std::panic::resume_unwind;
use std::sync::Mutex;
use std::thread;

/// Gives `first` a thread, or runs it afterwards if none is to be had.
pub fn both<A: Send, B>(first: impl FnMut() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    let first = Mutex::new(first);
    let run = || first.lock().unwrap_or_else(|poisoned| poisoned.into_inner())();
    thread::scope(|scope| {
        let spawned = thread::Builder::new().spawn_scoped(scope, run);
        let second = second();
        (spawned.map_or_else(|_| run(), |thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))), second)
    })
}
