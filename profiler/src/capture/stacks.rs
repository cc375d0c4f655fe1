//! Builds stacks from the ids and lines that the programs send.

use foldhash::HashMap;
use profiler_common::wire::{Ending, Name, NameKind, Phase, RawSite, StackHeader, Tag};

use super::closures::Closures;
use crate::bpf::record::RawStack;
use crate::model::{Dictionary, Frame, FrameId, FrameKind, Loss, Losses, Pseudo, Site, StackId, TableOf};
use crate::native::{Native, PhpFrame};
use crate::php::naming;
use crate::php::versions::Version;

#[derive(Default)]
pub struct StackBuilder {
    /// Under `--native`.
    pub native: Option<Native>,
    pub names: FramesByName,
    closures: Closures,
    opcodes: HashMap<(u32, u8), FrameId>,
    sites: Vec<RawSite>,
}

/// By the programs' ids.
#[derive(Default)]
pub struct FramesByName {
    frames: HashMap<u64, FrameId>,
    /// What was known before the last [`StackBuilder::forget`], for the records that were on their way then.
    earlier: HashMap<u64, Frame>,
}

impl FramesByName {
    #[inline]
    pub fn site(&mut self, site: RawSite, frames: &mut TableOf<Frame>, losses: &mut Losses) -> Site {
        let known = self.frames.get(&site.name).copied().or_else(|| {
            let frame = frames.intern(self.earlier.remove(&site.name)?);
            Some(*self.frames.entry(site.name).or_insert(frame))
        });
        let frame = known.unwrap_or_else(|| {
            let (loss, pseudo) = match site {
                RawSite::CUT => (Loss::Truncated, Pseudo::Truncated),
                _ => (Loss::NameMissing, Pseudo::Unknown),
            };
            losses.add(loss, 1);
            frames.intern(pseudo.into())
        });
        Site { frame, line: site.line }
    }
}

impl StackBuilder {
    pub fn new(native: bool) -> Self {
        Self { native: native.then(Native::new), ..Self::default() }
    }

    pub fn learn(&mut self, name: &Name, strings: &[u8], names: &mut Dictionary) {
        let frame = match name.kind {
            NameKind::Hook => {
                let function = self.frame_of(u64::from(name.class_line) << 32 | u64::from(name.line), names);
                function.and_then(|function| naming::hook_call(function, strings))
            }
            NameKind::Closure => naming::frame(name, strings).map(|frame| self.closures.name_apart(name, frame)),
            _ => naming::frame(name, strings),
        };
        self.names.frames.extend(frame.map(|frame| (name.id, names.frames.intern(frame))));
    }

    pub fn frame_of<'a>(&'a self, name: u64, names: &'a Dictionary) -> Option<&'a Frame> {
        self.names.frames.get(&name).map(|&frame| &names.frames[frame]).or_else(|| self.names.earlier.get(&name))
    }

    pub fn name_count(&self) -> usize {
        self.names.frames.len()
    }

    /// Drops every id of the dictionary that has been replaced.
    pub fn forget(&mut self, old: &Dictionary) {
        let FramesByName { frames, earlier } = &mut self.names;
        earlier.clear();
        earlier.extend(frames.drain().map(|(name, frame)| (name, old.frames[frame].clone())));
        self.opcodes.clear();
        self.closures.forget();
        if let Some(native) = &mut self.native {
            native.forget_frames();
        }
    }

    pub fn build(
        &mut self,
        raw: &RawStack<'_>,
        version: Option<Version>,
        Dictionary { frames, stacks, .. }: &mut Dictionary,
        losses: &mut Losses,
    ) -> StackId {
        self.sites.clear();
        self.sites.extend(raw.sites());
        let header = &raw.header;
        let root = self.root(header, losses).map(|pseudo| frames.intern(pseudo.into()).into());
        self.sites.split_mut(|site| site.delegating == 0).for_each(<[_]>::reverse);
        let opcode = u8::try_from(header.opcode).ok().zip(version).map(|(opcode, version)| {
            let name = || format!("<VM>::{}", version.opcode_name(opcode));
            let frame = self.opcodes.entry((version.index(), opcode));
            Site::from(*frame.or_insert_with(|| frames.intern(Frame::bare(FrameKind::Opcode, name()))))
        });
        let named = self.sites.iter().rev().map(|&site| self.names.site(site, frames, losses));
        let Some(native) = self.native.as_mut().filter(|_| header.tag == Tag::CpuSample) else {
            return stacks.intern(root.into_iter().chain(named).chain(opcode));
        };

        let named: Vec<_> = named.chain(opcode).collect();
        // C frames are matched from the leaf, so they go no further than a cut.
        let cut = self.sites.iter().rev().position(|&site| site == RawSite::CUT);
        let (outer, inner) = named.split_at(cut.map_or(0, |cut| cut + 1));
        let php = PhpFrame::all(inner, self.sites.iter().rev().skip(outer.len()), frames);
        let is_whole = header.ending == Ending::Root && cut.is_none();
        let woven = native.take(header.tid, header.time).among(&php, is_whole, frames, losses);
        stacks.intern(root.into_iter().chain(outer.iter().copied()).chain(woven))
    }

    /// What goes beneath the sites, if anything.
    fn root(&mut self, header: &StackHeader, losses: &mut Losses) -> Option<Pseudo> {
        let phase = match header.phase {
            Phase::Startup => Some(Pseudo::Startup),
            Phase::Running => None,
            Phase::Shutdown => Some(Pseudo::Shutdown),
            Phase::Outside => Some(Pseudo::OutsidePhp),
        };
        // A walk that ends well with nothing to show has met only PHP's own dummy frames.
        if header.ending == Ending::Root && (phase.is_some() || !self.sites.is_empty()) {
            return phase;
        }
        // Of a chain of generators that was cut, it is the inner end that is missing.
        while self.sites.pop_if(|site| site.delegating != 0).is_some() {}
        let truncated = header.ending == Ending::Truncated;
        losses.add(if truncated { Loss::Truncated } else { Loss::Incomplete }, 1);
        Some(if truncated { Pseudo::Truncated } else { Pseudo::Incomplete })
    }
}
