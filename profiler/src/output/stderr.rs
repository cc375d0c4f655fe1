//! Writes to stderr on a thread, so that a terminal or a pipe that takes nothing can't hold up a capture.

use std::io::{self, Write};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// How long a message is waited for. That keeps it in order with other output, unless stderr has stalled.
const PATIENCE: Duration = Duration::from_millis(50);
const MAX_BACKLOG: usize = 1 << 20;

struct Backlog {
    text: String,
    is_writing: bool,
    /// The messages that there was no room for.
    dropped: u64,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { text: String::new(), is_writing: false, dropped: 0 });
static CHANGED: Condvar = Condvar::new();
static HAS_THREAD: LazyLock<bool> = LazyLock::new(|| thread::Builder::new().name("stderr".into()).spawn(copy).is_ok());

impl Backlog {
    fn is_busy(&mut self) -> bool {
        self.is_writing || !self.text.is_empty()
    }
}

pub fn write(text: String) {
    if !*HAS_THREAD {
        return write_now(&text);
    }
    let mut backlog = lock();
    if backlog.text.len() > MAX_BACKLOG {
        backlog.dropped += 1;
        return;
    }
    let is_behind = backlog.is_busy();
    backlog.text.push_str(&text);
    CHANGED.notify_all();
    if !is_behind {
        drop(CHANGED.wait_timeout_while(backlog, PATIENCE, Backlog::is_busy));
    }
}

/// For text that is soon out of date.
pub fn write_if_idle(text: String) {
    if !lock().is_busy() {
        write(text);
    }
}

/// Waits until all is written.
pub fn finish() {
    drop(CHANGED.wait_while(lock(), Backlog::is_busy));
}

fn copy() {
    loop {
        let waited = CHANGED.wait_while(lock(), |backlog| backlog.text.is_empty());
        let mut backlog = waited.unwrap_or_else(PoisonError::into_inner);
        let mut text = std::mem::take(&mut backlog.text);
        if let dropped @ 1.. = std::mem::take(&mut backlog.dropped) {
            text += &format!("warning: {dropped} more messages were dropped while stderr wasn't being read\n");
        }
        backlog.is_writing = true;
        drop(backlog);
        write_now(&text);
        lock().is_writing = false;
        CHANGED.notify_all();
    }
}

/// One write keeps a line whole beside a launched command's output. A closed stderr is no failure.
fn write_now(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn lock() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}
