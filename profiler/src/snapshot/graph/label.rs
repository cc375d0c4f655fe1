//! How one node refers to another.

use super::ids::{NameId, NodeId};

/// Names are bare: `seen`, with no `$` and no mangling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EdgeLabel {
    /// Adds nothing to a path: from a reference to its value, or to a frame, class or function,
    /// which has a name of its own. The root's edges to frames go innermost first.
    Through,
    /// `->name`, declared.
    Property(NameId),
    /// `->name`, dynamic, by the node of its name's string. It may be private data.
    DynamicProperty(NodeId),
    /// `[5]`, in an array or a container.
    Index(i64),
    /// `['key']`, by the node of the key's string.
    Key(NodeId),
    /// To the string, or in a container the object, that is a key.
    KeyItself,
    /// `$name`: global from the root; else of a frame, generator or closure. `$this` too.
    Variable(NameId),
    /// An argument that has no name, from 0.
    Argument(u32),
    /// `::$name`, of a class or function; or a closure's `static $name`.
    Static(NameId),
    /// `::NAME` of a class, or `NAME` from the root.
    Constant(NameId),
    /// A slot that PHP code can't name, in a word or two: `temporary`, `literals`, `autoloaders`.
    Internal(NameId),
    /// The same, but it keeps nothing alive: a `WeakMap`'s key, a `WeakReference`'s object.
    Weak(NameId),
}

const PAYLOAD_BITS: u32 = 28;
/// Nodes, names and wide keys each number fewer than this.
pub(super) const CAPACITY: usize = 1 << PAYLOAD_BITS;
const WIDE_INDEX: u32 = 11;
const WEAK: u32 = 12;

#[derive(Clone, Copy, Debug)]
pub(super) struct Packed(u32);

impl Packed {
    pub fn new(label: EdgeLabel, wide_keys: &mut Vec<i64>) -> Self {
        let (tag, payload) = match label {
            EdgeLabel::Through => (0, 0),
            EdgeLabel::Property(name) => (1, name.0),
            EdgeLabel::DynamicProperty(string) => (2, string),
            EdgeLabel::Index(index) if (0..CAPACITY as i64).contains(&index) => (3, index as u32),
            EdgeLabel::Key(string) => (4, string),
            EdgeLabel::KeyItself => (5, 0),
            EdgeLabel::Variable(name) => (6, name.0),
            EdgeLabel::Argument(position) => (7, position),
            EdgeLabel::Static(name) => (8, name.0),
            EdgeLabel::Constant(name) => (9, name.0),
            EdgeLabel::Internal(name) => (10, name.0),
            EdgeLabel::Index(index) => {
                wide_keys.push(index);
                (WIDE_INDEX, wide_keys.len() as u32 - 1)
            }
            EdgeLabel::Weak(name) => (WEAK, name.0),
        };
        Self(tag << PAYLOAD_BITS | payload.min(CAPACITY as u32 - 1))
    }

    pub fn unpack(self, wide_keys: &[i64]) -> EdgeLabel {
        let payload = self.0 & (CAPACITY as u32 - 1);
        let name = NameId(payload);
        match self.0 >> PAYLOAD_BITS {
            0 => EdgeLabel::Through,
            1 => EdgeLabel::Property(name),
            2 => EdgeLabel::DynamicProperty(payload),
            3 => EdgeLabel::Index(payload.into()),
            4 => EdgeLabel::Key(payload),
            5 => EdgeLabel::KeyItself,
            6 => EdgeLabel::Variable(name),
            7 => EdgeLabel::Argument(payload),
            8 => EdgeLabel::Static(name),
            9 => EdgeLabel::Constant(name),
            10 => EdgeLabel::Internal(name),
            WIDE_INDEX => EdgeLabel::Index(wide_keys[payload as usize]),
            _ => EdgeLabel::Weak(name),
        }
    }

    pub fn is_weak(self) -> bool {
        self.0 >> PAYLOAD_BITS == WEAK
    }
}
