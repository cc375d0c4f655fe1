//! Waits that end with an error on Ctrl-C, so that destructors stop servers and delete files.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn catch_signals() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// Fails once the benchmark has been asked to stop.
pub fn check() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

pub fn pause(length: Duration) -> Result<()> {
    let end = Instant::now() + length;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        check()?;
        thread::sleep(left.min(Duration::from_millis(250)));
    }
    Ok(())
}

/// Polls until `done`, for at most two minutes.
pub fn until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    const LIMIT: Duration = Duration::from_secs(120);
    let start = Instant::now();
    while !done()? {
        let waited = start.elapsed();
        ensure!(waited < LIMIT, "waited {LIMIT:?} in vain for {what}");
        // Some waits are measurements. Backing off keeps their error near 1% at little cost.
        pause((waited / 100).max(Duration::from_millis(1)))?;
    }
    Ok(())
}
