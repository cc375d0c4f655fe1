//! What a thread last sent. It mostly waits for the answer at once, and that wait has the same stack.

use profiler_common::hash::mix;
use profiler_common::io::Sent;
use profiler_common::values::at;
use profiler_common::walk::Walk;

use crate::user;

/// In nanoseconds. Any later, the same frame may be that of another call.
const SOON: u64 = 200_000;

#[repr(C)]
pub struct LastSend {
    /// 0 until there has been one.
    pub time: u64,
    /// The id of its stack, until the answer comes; then 0.
    pub stack: u64,
    pub request_time: u64,
    pub has_url: u32,
    pub descriptor: u32,
    /// Its socket, if it was long enough to have more to come; else 0.
    pub long_message_on: u64,
    /// The address of `EG(current_execute_data)`, and a hash of the frame there.
    running: u64,
    frame: u64,
}

impl LastSend {
    /// Notes the frame that a walk is about to start from, and says whether it is that of the last send.
    #[inline(always)]
    pub fn enter(&mut self, executor: u64, walk: &Walk) -> bool {
        let frame = hash_of(walk.start.frame);
        self.running = at(executor, walk.layout.eg_frame);
        core::mem::replace(&mut self.frame, frame) == frame
    }

    #[inline(always)]
    pub fn remember(&mut self, sent: &Sent) {
        self.stack = sent.stack;
        self.request_time = sent.request_time;
        self.has_url = sent.has_url.into();
        self.descriptor = sent.descriptor;
    }

    /// Whether the thread is still in the function that sent it.
    #[inline(always)]
    pub fn is_current(&self, now: u64) -> bool {
        let is_recent = self.stack != 0 && self.frame != 0 && now.wrapping_sub(self.time) < SOON;
        is_recent && hash_of(user::word(self.running)) == self.frame
    }
}

/// Of a frame's address, function, `$this` and number of arguments; 0 if there is no frame.
#[inline(always)]
fn hash_of(frame: u64) -> u64 {
    let mut words = [0u64; 3];
    let from = at(frame, profiler_common::layout::FRAME_FUNCTION);
    if frame != 0 && user::read(from, bytemuck::bytes_of_mut(&mut words)) {
        mix(mix(frame, words[0]), words[1] ^ words[2])
    } else {
        0
    }
}
