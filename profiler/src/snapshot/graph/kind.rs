//! The sorts of node.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum NodeKind {
    Root,
    /// A call, named after its function. It owns its part of the VM stack.
    Frame,
    /// Named after its class. It owns its table of dynamic properties, and what C keeps for it.
    Object,
    /// It owns its header and its table.
    Array,
    String,
    /// A `zend_reference`. Paths pass through it unseen.
    Reference,
    /// It owns what C keeps for it, such as a stream's buffer.
    Resource,
    /// A `zend_class_entry`, by name, with its tables.
    Class,
    /// A function, method or script, by name, with its opcodes.
    Function,
    /// Any other part of the engine, named for what it is: `VM stack`, `object store`.
    Internal,
    /// Where a pointer led to nothing sound.
    Unreadable,
}

impl NodeKind {
    /// Whether the node's address is that of a reference count.
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Object | Self::Array | Self::String | Self::Reference | Self::Resource)
    }
}
