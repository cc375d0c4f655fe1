//! C and kernel frames: unwinds the copy of the C stack that comes with a sample, names what it
//! finds, and puts it among the PHP frames. The copy goes no further than this module.
//!
//! Files and stacks belong to the target, and are untrusted.

mod catalog;
mod debug_file;
mod guard;
mod kernel;
mod module;
mod roles;
mod signing;
mod space;
mod symbols;
mod tables;
mod unwind;
mod weave;

use foldhash::HashMap;
use profiler_common::native::NativeStack;

use self::guard::guarded;
use self::kernel::Kernel;
pub use self::roles::PhpFrame;
use self::space::AddressSpaces;
use self::tables::Cache;
use self::unwind::Unwound;
use crate::model::{Frame, FrameId, Loss, Losses, Pseudo, Site, TableOf};

/// More than the CPUs that can be between the two records of a sample at once.
const MAX_WAITING: usize = 4096;

pub struct Native {
    spaces: AddressSpaces,
    kernel: Kernel,
    cache: Cache,
    /// What waits for its sample, by thread and time.
    waiting: HashMap<(u32, u64), NativeFrames>,
}

/// The C and kernel frames of one sample.
#[derive(Default)]
pub struct NativeFrames {
    user: Unwound,
    /// The root first.
    kernel: Vec<FrameId>,
}

impl Native {
    /// Reads the kernel's symbols now, while no short process is waiting to be looked at.
    pub fn new() -> Self {
        Self {
            spaces: AddressSpaces::default(),
            kernel: Kernel::new(),
            cache: Cache::default(),
            waiting: HashMap::default(),
        }
    }

    /// To be called when the table of frames is replaced.
    pub fn forget_frames(&mut self) {
        self.spaces.catalog.modules().for_each(|module| module.forget_frames());
        self.kernel.forget_frames();
        self.waiting.clear();
    }

    pub fn unwind(&mut self, header: &NativeStack, stack: &[u8], frames: &mut TableOf<Frame>) {
        if self.spaces.forget_if_large() {
            self.cache = Cache::default();
        }
        let space = self.spaces.of(header.pid, header.space);
        let user = guarded(|| Some(unwind::unwind(header, stack, &space, &mut self.cache, frames)));
        let kernel = header.kernel.get(..header.kernel_frames as usize).unwrap_or_default();
        let kernel = self.kernel.frames(kernel, frames);
        // Samples that a full ring has lost never collect theirs.
        if self.waiting.len() >= MAX_WAITING {
            self.waiting.clear();
        }
        self.waiting.insert((header.tid, header.time), NativeFrames { user: user.unwrap_or_default(), kernel });
    }

    /// What was unwound for a sample: no frames, if a full ring has lost them.
    pub fn take(&mut self, tid: u32, time: u64) -> NativeFrames {
        self.waiting.remove(&(tid, time)).unwrap_or_default()
    }
}

impl NativeFrames {
    /// The whole stack. `php` is all of PHP's if `is_whole`. Both it and the result have the root first.
    pub fn among(
        self,
        php: &[PhpFrame],
        is_whole: bool,
        frames: &mut TableOf<Frame>,
        losses: &mut Losses,
    ) -> Vec<Site> {
        let gap = || {
            losses.add(if self.user.calls.is_empty() { Loss::NativeMissing } else { Loss::NativeCut }, 1);
            frames.intern(Pseudo::NativeGap.into())
        };
        let mut sites = weave::weave(php, is_whole, &self.user, gap);
        sites.extend(self.kernel.into_iter().map(Site::from));
        sites
    }
}
