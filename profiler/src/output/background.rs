//! Output that is written during a capture. A thread does the writing, so that a reader who has stopped
//! reading can't keep phpbpf from letting go of a process, detaching its probes, or ending on time.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::model::{Event, Loss};

/// The bytes that may wait for the reader.
const BACKLOG: usize = 4 << 20;
/// A reader who takes nothing for this long has stalled. One who is only slow is waited for.
const PATIENCE: Duration = Duration::from_secs(1);
const PIECE: usize = 16 << 10;

pub struct BackgroundWriter {
    queue: Sender<Vec<u8>>,
    thread: Option<JoinHandle<io::Result<()>>>,
    queued: usize,
    written: Arc<AtomicUsize>,
    /// What had been written when the reader was first seen to be this far, and when that was.
    progress: Option<(usize, Instant)>,
}

impl BackgroundWriter {
    pub fn new(mut file: File) -> io::Result<Self> {
        let (queue, inbox) = channel::<Vec<u8>>();
        let written = Arc::<AtomicUsize>::default();
        let total = Arc::clone(&written);
        let mut write = move |piece: &[u8]| {
            file.write_all(piece)?;
            total.fetch_add(piece.len(), Ordering::Relaxed);
            Ok(())
        };
        let copy = move || inbox.iter().try_for_each(|bytes| bytes.chunks(PIECE).try_for_each(&mut write));
        let thread = Some(thread::Builder::new().name("output".into()).spawn(copy)?);
        Ok(Self { queue, thread, queued: 0, written, progress: None })
    }

    /// Waits for a slow reader to make room.
    pub fn has_stalled(&mut self) -> bool {
        !self.falls_to(BACKLOG)
    }

    /// Whether the reader has everything, or takes it within `time`.
    pub fn is_written_within(&mut self, time: Duration) -> io::Result<bool> {
        let is_written = self.falls_within(0, time);
        self.flush().map(|()| is_written)
    }

    /// The event itself, or while the reader has stalled, the count of its loss.
    pub fn drop_if_stalled(&mut self, event: Event) -> Event {
        match event {
            Event::Sample(sample) if self.has_stalled() => Event::Lost(Loss::Stalled, sample.count),
            Event::Responded(_) | Event::Completed(_) if self.has_stalled() => Event::Lost(Loss::Uncounted, 1),
            _ => event,
        }
    }

    /// Waits until the reader has everything. The capture must be over.
    pub fn finish(&mut self) -> io::Result<()> {
        if !self.falls_to(0) {
            for signal in [libc::SIGINT, libc::SIGTERM] {
                // SAFETY: the default action runs no code of ours.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            log::info!("The capture is over, and waits for its output to be read; Ctrl-C gives that up");
            while !self.falls_to(0) {
                thread::sleep(PATIENCE / 10);
            }
        }
        self.flush()
    }

    /// Waits until at most `bytes` are unwritten, or writing has failed. False if the reader stalls first.
    fn falls_to(&mut self, bytes: usize) -> bool {
        self.falls_within(bytes, PATIENCE)
    }

    fn falls_within(&mut self, bytes: usize, patience: Duration) -> bool {
        loop {
            let written = self.written.load(Ordering::Relaxed);
            if self.queued.wrapping_sub(written) <= bytes || self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
                return true;
            }
            self.progress.take_if(|(before, _)| *before != written);
            if self.progress.get_or_insert_with(|| (written, Instant::now())).1.elapsed() >= patience {
                return false;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Write for BackgroundWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.queued = self.queued.wrapping_add(bytes.len());
        // The thread's failure is given by the next flush.
        let _ = self.queue.send(bytes.to_vec());
        Ok(bytes.len())
    }

    /// It doesn't wait, but tells of an earlier write that has failed.
    fn flush(&mut self) -> io::Result<()> {
        match self.thread.take_if(|thread| thread.is_finished()) {
            Some(ended) => ended.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => Ok(()),
        }
    }
}
