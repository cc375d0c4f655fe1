//! Stacks, stored as a tree so that common callers are stored once.

use foldhash::HashMap;

use super::FrameId;

/// A frame and the line that it is running: 0 where that is unknown or has no meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub frame: FrameId,
    pub line: u32,
}

impl From<FrameId> for Site {
    fn from(frame: FrameId) -> Self {
        Self { frame, line: 0 }
    }
}

/// A whole stack. A caller's id is always lower than those of its callees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(u32);

impl StackId {
    pub const EMPTY: Self = Self(0);

    /// A dense index, below [`Stacks::len`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// The caller and the leaf of each stack but the empty one.
    calls: Vec<(StackId, Site)>,
    /// Those that don't come straight after their caller. Most do, since a new path is added from the root.
    branches: HashMap<(StackId, Site), StackId>,
}

impl Stacks {
    /// The stack on which `caller` has called `site`.
    pub fn push(&mut self, caller: StackId, site: Site) -> StackId {
        let new = StackId(self.len() as u32);
        if caller.index() != self.calls.len() {
            if let Some(known) = self.find(caller, site) {
                return known;
            }
            self.branches.insert((caller, site), new);
        }
        self.calls.push((caller, site));
        new
    }

    /// As [`Self::push`], if there is such a stack already.
    pub fn find(&self, caller: StackId, site: Site) -> Option<StackId> {
        if self.calls.get(caller.index()) == Some(&(caller, site)) {
            return Some(StackId(caller.0 + 1));
        }
        self.branches.get(&(caller, site)).copied()
    }

    pub fn intern(&mut self, root_first: impl IntoIterator<Item = Site>) -> StackId {
        root_first.into_iter().fold(StackId::EMPTY, |stack, site| self.push(stack, site))
    }

    /// The callers and the leaf of a stack that is not empty.
    pub fn pop(&self, stack: StackId) -> Option<(StackId, Site)> {
        Some(self.calls[stack.index().checked_sub(1)?])
    }

    /// The callers and the leaf of the stack with this [index](StackId::index), if there is one.
    pub fn at(&self, index: usize) -> Option<(StackId, Site)> {
        (index < self.len()).then(|| self.pop(StackId(index as u32)))?
    }

    pub fn leaf_first(&self, mut stack: StackId) -> impl Iterator<Item = Site> + Clone {
        std::iter::from_fn(move || {
            let site;
            (stack, site) = self.pop(stack)?;
            Some(site)
        })
    }

    /// How many stacks there are, the empty one included.
    pub fn len(&self) -> usize {
        self.calls.len() + 1
    }

    /// Every stack but the empty one, with its caller and its leaf; callers come first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StackId, StackId, Site)> {
        self.calls.iter().enumerate().map(|(index, &(caller, site))| (StackId(index as u32 + 1), caller, site))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::{FrameId, Site, Stacks};

    proptest! {
        #[test]
        fn a_path_has_one_id_and_an_id_one_path(paths in vec(vec(0..3usize, 0..6), 0..40)) {
            let mut stacks = Stacks::default();
            let mut ids = BTreeMap::new();
            for path in paths.iter().chain(&paths) {
                let stack = stacks.intern(path.iter().map(|&frame| Site::from(FrameId::at(frame))));
                prop_assert_eq!(*ids.entry(path).or_insert(stack), stack);
                prop_assert!(stacks.leaf_first(stack).map(|site| site.frame.index()).eq(path.iter().rev().copied()));
            }
        }
    }
}
