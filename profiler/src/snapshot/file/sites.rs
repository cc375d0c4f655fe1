//! Which stack allocated each block.

use foldhash::HashMap;

use crate::model::{Dictionary, Site, StackId};

#[derive(Debug, Default)]
pub struct AllocationSites {
    /// Only its frames and stacks are filled in.
    pub dictionary: Dictionary,
    /// By address. A block that was allocated before tracing began isn't here.
    pub blocks: Vec<(u64, StackId)>,
}

impl AllocationSites {
    /// Keeps only as much of `names` as the blocks refer to.
    pub fn new(names: &Dictionary, mut blocks: Vec<(u64, StackId)>) -> Self {
        let mut dictionary = Dictionary::default();
        let mut copied = HashMap::default();
        for (_, stack) in &mut blocks {
            *stack = *copied.entry(*stack).or_insert_with(|| {
                let copy =
                    |site: Site| Site { frame: dictionary.frames.intern(names.frames[site.frame].clone()), ..site };
                let leaf_first: Vec<_> = names.stacks.leaf_first(*stack).map(copy).collect();
                dictionary.stacks.intern(leaf_first.into_iter().rev())
            });
        }
        blocks.sort_unstable();
        Self { dictionary, blocks }
    }

    /// The stack that allocated the block which starts at `address`.
    pub fn stack_of(&self, address: u64) -> Option<StackId> {
        self.blocks.binary_search_by_key(&address, |&(start, _)| start).ok().map(|index| self.blocks[index].1)
    }
}
