//! Cuts a series into profiles that fit Pyroscope's default limits, which are tighter than a collector's.

use foldhash::{HashMap, HashSet};

use crate::model::{Dictionary, FrameId, FrameKind, Metric, Profile, Pseudo, Site, StackId, Weight};

const MAX_STACKS: usize = 16_000;
/// Pyroscope would cut a deeper stack's inner frames, and so charge its cost to the wrong function.
const MAX_DEPTH: usize = 1000;
/// Before compression. Pyroscope's rate limiter never admits more than 2 MiB at once, and a part can pass this
/// by its last stack.
const MAX_BYTES: usize = 1 << 20;

/// Upper bounds on what each thing takes in either encoding, besides its strings.
const STACK_BYTES: usize = 32;
const INDEX_BYTES: usize = 3;
const SITE_BYTES: usize = 24;
const FRAME_BYTES: usize = 32;

/// Each stack is in one of the parts, with its opcode and its statement charged to its function.
pub fn parts(names: &Dictionary, metric: Metric, stacks: &[(StackId, Weight)]) -> impl Iterator<Item = Profile> {
    let mut rest = stacks.iter().peekable();
    std::iter::from_fn(move || {
        rest.peek()?;
        let mut part = Part::new(metric);
        for &(stack, weight) in rest.by_ref().take(MAX_STACKS) {
            part.add(names, stack, weight);
            if part.bytes >= MAX_BYTES {
                break;
            }
        }
        Some(part.profile)
    })
}

struct Part {
    profile: Profile,
    copies: HashMap<FrameId, FrameId>,
    sites: HashSet<Site>,
    bytes: usize,
}

impl Part {
    fn new(metric: Metric) -> Self {
        Self { profile: Profile::new(metric), copies: HashMap::default(), sites: HashSet::default(), bytes: 0 }
    }

    fn add(&mut self, names: &Dictionary, stack: StackId, weight: Weight) {
        let is_code =
            |site: &Site| !matches!(names.frames[site.frame].kind, FrameKind::Opcode | FrameKind::Statement(_));
        let mut sites: Vec<_> = names.stacks.leaf_first(stack).filter(is_code).collect();
        let mut copy = StackId::EMPTY;
        if sites.is_empty() || sites.len() > MAX_DEPTH {
            let root = if sites.is_empty() { Pseudo::Unknown } else { Pseudo::Truncated };
            copy = self.profile.stacks.push(copy, self.profile.frames.intern(root.into()).into());
            sites.truncate(MAX_DEPTH - 1);
        }
        self.bytes += STACK_BYTES + INDEX_BYTES * sites.len();
        for site in sites.into_iter().rev() {
            let frame = *self.copies.entry(site.frame).or_insert_with(|| {
                let frame = &names.frames[site.frame];
                self.bytes += FRAME_BYTES + frame.name.len() + frame.file.len();
                self.profile.frames.intern(frame.clone())
            });
            self.bytes += SITE_BYTES * usize::from(self.sites.insert(site));
            copy = self.profile.stacks.push(copy, Site { frame, ..site });
        }
        self.profile.add(copy, weight);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Frame;

    #[test]
    fn shallow_stacks_are_split_by_their_number() {
        let mut names = Dictionary::default();
        let frame = names.frames.intern(Frame::bare(FrameKind::Function, "f"));
        let stack = |n: u32| names.stacks.intern([n / 200, n % 200].map(|line| Site { frame, line }));
        let stacks: Vec<_> = (0..40_000).map(stack).map(|stack| (stack, Weight { value: 7, count: 1 })).collect();
        let sizes = parts(&names, Metric::Cpu, &stacks).map(|part| (part.weighted().count(), part.total().value));
        assert_eq!(Vec::from_iter(sizes), [(16_000, 112_000), (16_000, 112_000), (8000, 56_000)]);
    }
}
