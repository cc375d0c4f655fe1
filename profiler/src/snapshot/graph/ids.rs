//! How nodes and names are referred to.

/// Nodes are numbered from 0, in the order in which they were added.
pub type NodeId = u32;

pub const ROOT: NodeId = 0;

/// A name from the program's code: of a class, function, property, variable or file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(pub(super) u32);

impl NameId {
    pub const NONE: Self = Self(0);
}
