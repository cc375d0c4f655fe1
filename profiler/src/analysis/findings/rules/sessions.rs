//! Requests of one visitor that queue for their session's lock.

use crate::analysis::findings::Finding;
use crate::analysis::findings::evidence::Review;

pub fn lock(review: &mut Review<'_>) -> Vec<Finding> {
    // Files are locked with `flock`. The handlers for Redis and Memcached sleep, and try again.
    let is_queued = |stack| {
        let mut names = review.frames(stack).map(|frame| &*frame.name);
        matches!(names.next(), Some("[wait: lock]" | "[wait: sleep]")) && names.any(|name| name == "session_start")
    };
    let Some(impact) = review.gather_time(is_queued) else { return Vec::new() };
    review.explain(&impact);
    let title = "Requests queue for their session's lock".to_owned();
    let evidence = "session_start() waits until the same visitor's other request has ended.".to_owned();
    let fix = "Call session_write_close() before slow work, or start with ['read_and_close' => true] to only read.";
    vec![impact.finding("session-lock", title, review.caller(&impact), evidence, fix)]
}
