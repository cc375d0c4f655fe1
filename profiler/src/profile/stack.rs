//! Stacks, stored as a tree so that common callers are stored once.

use super::{FrameId, Id, TableOf};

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
pub struct Stacks(TableOf<(StackId, Site)>);

impl Stacks {
    /// The stack on which `caller` has called `site`.
    pub fn push(&mut self, caller: StackId, site: Site) -> StackId {
        StackId(self.0.intern((caller, site)).index() as u32 + 1)
    }

    /// As [`Self::push`], if there is such a stack already.
    pub fn find(&self, caller: StackId, site: Site) -> Option<StackId> {
        self.0.find(&(caller, site)).map(|id| StackId(id.index() as u32 + 1))
    }

    pub fn intern(&mut self, root_first: impl IntoIterator<Item = Site>) -> StackId {
        root_first.into_iter().fold(StackId::EMPTY, |stack, site| self.push(stack, site))
    }

    /// The callers and the leaf of a stack that is not empty.
    pub fn pop(&self, stack: StackId) -> Option<(StackId, Site)> {
        Some(self.0[Id::at(stack.index().checked_sub(1)?)])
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
        self.0.len() + 1
    }

    /// Every stack but the empty one, with its caller and its leaf; callers come first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StackId, StackId, Site)> {
        self.0.iter().map(|(id, &(caller, site))| (StackId(id.index() as u32 + 1), caller, site))
    }
}
