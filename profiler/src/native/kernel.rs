//! Names the kernel's frames, from `/proc/kallsyms`.

use blazesym::MaybeDefault;
use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{Input, Symbolizer};
use foldhash::HashMap;

use crate::model::{CodeLocation, Frame, FrameId, TableOf};

pub struct Kernel {
    /// `None` if the symbols are hidden.
    symbolizer: Option<Symbolizer>,
    source: Source<'static>,
    frames: HashMap<u64, FrameId>,
}

impl Kernel {
    pub fn new() -> Self {
        let source = source::Kernel {
            vmlinux: MaybeDefault::None,
            kaslr_offset: Some(0),
            debug_syms: false,
            ..Default::default()
        };
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_code_info(false).build();
        let mut kernel = Self { symbolizer: Some(symbolizer), source: source.into(), frames: HashMap::default() };
        // Every address that is listed lies below this one, unless they all read as 0.
        if kernel.name(u64::MAX - 1).is_none() {
            log::warn!(
                "the kernel hides its symbols, so its frames will show as [kernel]; run phpbpf as root or give it \
                 CAP_SYSLOG, and set kernel.kptr_restrict to 1 or less"
            );
            kernel.symbolizer = None;
        }
        kernel
    }

    /// From the leaf first to the root first. An address never becomes a name: it would give away KASLR's offset.
    pub fn frames(&mut self, addresses: &[u64], frames: &mut TableOf<Frame>) -> Vec<FrameId> {
        let mut found = Vec::with_capacity(addresses.len());
        for (depth, &address) in addresses.iter().enumerate().rev() {
            // A call that never returns can be the last instruction of its function.
            let address = address.wrapping_sub((depth > 0).into());
            let frame = self.frames.get(&address).copied().unwrap_or_else(|| {
                let name = self.name(address).map_or_else(|| "[kernel]".to_owned(), |name| format!("{name}_[k]"));
                frames.intern(Frame::native(CodeLocation::Kernel, "", &name))
            });
            self.frames.insert(address, frame);
            found.push(frame);
        }
        if self.symbolizer.is_none() {
            found.truncate(1);
        }
        found
    }

    pub fn forget_frames(&mut self) {
        self.frames.clear();
    }

    fn name(&self, address: u64) -> Option<String> {
        let symbol = self.symbolizer.as_ref()?.symbolize_single(&self.source, Input::AbsAddr(address)).ok()?;
        symbol.into_sym().filter(|symbol| symbol.addr != 0).map(|symbol| symbol.name.into_owned())
    }
}
