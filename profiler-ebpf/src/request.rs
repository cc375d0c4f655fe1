//! Says which request a stack is part of: a job, or else a server's.

use crate::globals::status;
use crate::maps::setting;
use crate::thread::Thread;
use crate::work::WORK;
use crate::{jobs, url};

/// Whether user space knows the request of the stack that has been walked. `status` is from `prepare_walk`.
#[inline(always)]
pub fn refresh(slot: u32, thread: &mut Thread, status: u32) -> bool {
    // SAFETY: the reference isn't used after the calls below.
    let Some(work) = (unsafe { WORK.get(slot) }).filter(|_| status & status::IN_REQUEST != 0) else { return false };
    if setting!(jobs_only) == 0 && work.sapi.method != 0 {
        return url::refresh(slot, thread);
    }
    (work.innermost.frame | thread.job_start) != 0 && jobs::place_in_job(slot) != 0
}
