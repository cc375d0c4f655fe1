//! One receiver's thread: takes what is queued in order, and tries each until it arrives or is given up.

use std::time::{Duration, Instant};

use super::Client;
use super::client::{PushError, Verdict};
use super::queue::{Dropped, Payload, Queue};

const RETRIES: u32 = 10;
/// It doubles with each retry, so that they span about eight minutes.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// Pyroscope refuses a profile that started over an hour ago.
const MAX_AGE: Duration = Duration::from_secs(50 * 60);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

pub fn run(client: Client, queue: &Queue) {
    let mut sender = Sender { client, queue, warned: None, is_failing: false };
    while let Some(payload) = queue.take() {
        queue.conclude(sender.deliver(&payload));
    }
}

struct Sender<'a> {
    client: Client,
    queue: &'a Queue,
    warned: Option<Instant>,
    /// The last that the user has been told.
    is_failing: bool,
}

impl Sender<'_> {
    fn deliver(&mut self, payload: &Payload) -> Result<(), Dropped> {
        let mut retries = 0;
        while payload.made.elapsed() < MAX_AGE {
            let is_last_chance = self.queue.is_closed();
            let outcome = self.client.send(&payload.body);
            self.tell(outcome.as_ref().err());
            let asked = match outcome.map_err(|failure| failure.verdict) {
                Ok(()) => return Ok(()),
                Err(Verdict::Drop(reason)) => return Err(reason),
                Err(Verdict::Retry(_)) if is_last_chance => return Err(Dropped::Shutdown),
                Err(Verdict::Retry(asked)) => asked.min(MAX_AGE),
            };
            // What the receiver asked for holds for the next profile too, and at shutdown.
            std::thread::sleep(asked);
            if retries == RETRIES {
                break;
            }
            // The jitter keeps a fleet from coming back all at once.
            let pause = (FIRST_PAUSE * (1 << retries)).mul_f64(0.75 + fastrand::f64() / 2.0);
            self.queue.back_off(pause.saturating_sub(asked));
            retries += 1;
        }
        Err(Dropped::Expired)
    }

    fn tell(&mut self, failure: Option<&PushError>) {
        let protocol = self.client.protocol;
        let Some(PushError { verdict, cause }) = failure else {
            if std::mem::take(&mut self.is_failing) {
                log::info!("Pushing to {protocol} works again");
            }
            return;
        };
        let is_due = self.warned.is_none_or(|warned| warned.elapsed() >= BETWEEN_WARNINGS);
        if is_due {
            self.warned = Some(Instant::now());
            self.is_failing = true;
        }
        let dropped = format!("dropped a {}", protocol.noun());
        let sequel = if matches!(verdict, Verdict::Retry(_)) { "will retry" } else { &dropped };
        let level = if is_due { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "can't push to {protocol} ({sequel}): {cause}");
    }
}
