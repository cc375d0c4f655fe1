//! Decides the [`Phase`] of a thread that has no PHP frame.

use crate::maps::Engine;
use crate::wire::Phase;

/// A process that has run no script after this long is a server's master, not a PHP that is starting.
const STARTUP_NANOSECONDS: u64 = 2_000_000_000;
/// How far up its C stack a thread that is running PHP may have its `EG(bailout)`.
pub const BAILOUT_REACH: u64 = 1 << 20;

/// Whether the globals that a thread sees are its own. Without ZTS, the threads of a host, or of a library such as
/// curl, share those of the one that runs PHP. `is_parked` says that a request is open, with no frame and not ending.
#[inline(always)]
pub fn owns_globals(engine: &Engine, is_main: bool, bailout: u64, sp: u64, is_parked: bool) -> bool {
    // PHP sets a bailout while it starts a request or runs a file, so a host that has parked one is in its own code.
    let is_likely = is_main && (!engine.has(Engine::EMBEDDED) || bailout == 0 && !is_parked);
    engine.has(Engine::THREADED) || is_likely || bailout.wrapping_sub(sp) <= BAILOUT_REACH
}

/// Whether a request that has no frame is past its script, and is reporting an uncaught exception. PHP flags its
/// shutdown only after that. `object_count` is `EG(objects_store).top`, which is 1 until a request makes an object.
#[inline(always)]
pub fn has_thrown(object_count: u32, opline_before_exception: u64) -> bool {
    object_count > 1 && opline_before_exception != 0
}

/// From `EG(active)`, and `EG_FLAGS_IN_SHUTDOWN` or [`has_thrown`]. `None` before the first request.
#[inline(always)]
pub fn without_frame(active: bool, in_shutdown: bool, is_script: bool) -> Option<Phase> {
    match (active, in_shutdown) {
        (true, false) => Some(Phase::Startup),
        (true, true) => Some(Phase::Shutdown),
        // A request has ended: a command-line script is on its way out, and a server goes on.
        (false, true) => Some(if is_script { Phase::Shutdown } else { Phase::Outside }),
        (false, false) => None,
    }
}

/// `age` is the thread's, in nanoseconds.
#[inline(always)]
pub fn before_any_request(age: u64) -> Phase {
    if age < STARTUP_NANOSECONDS { Phase::Startup } else { Phase::Outside }
}
