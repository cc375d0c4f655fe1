//! What the graph leaves in the snapshot: strings, reference counts and ids.

use profiler_common::heap::OBJECT_SIZE;
use profiler_common::layout::{FUNCTION_TYPE, STRING_BYTES, STRING_LENGTH, USER_FUNCTION};
use profiler_common::values::{ARRAY_COUNT, ARRAY_DATA, ARRAY_MASK, OBJECT_HANDLE};

use crate::model::Text;
use crate::snapshot::file::Snapshot;
use crate::snapshot::graph::{Graph, NodeId, NodeKind, Type};

/// `GC_IMMUTABLE`, in the second half of a `zend_refcounted_h`. On a string it is `IS_STR_INTERNED`.
const IMMUTABLE: u64 = 1 << (32 + 6);
const MAX_PATH: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub graph: &'a Graph,
    pub(super) snapshot: &'a Snapshot,
    /// Whether the reader asked for private data.
    pub shows_values: bool,
}

impl<'a> Contents<'a> {
    fn field<T: bytemuck::Pod>(self, node: NodeId, kind: NodeKind, offset: u32) -> Option<T> {
        (self.graph.kind(node) == kind).then(|| self.snapshot.get(self.graph.address(node), offset))?
    }

    fn header(self, node: NodeId) -> Option<u64> {
        self.graph.kind(node).is_counted().then(|| self.snapshot.get(self.graph.address(node), 0u32))?
    }

    /// `None` for what PHP doesn't count.
    pub fn refcount(self, node: NodeId) -> Option<u32> {
        self.header(node).filter(|header| header & IMMUTABLE == 0).map(|header| header as u32)
    }

    /// What `spl_object_id()` returns.
    pub fn object_id(self, node: NodeId) -> Option<u32> {
        self.field(node, NodeKind::Object, OBJECT_HANDLE)
    }

    /// Of a string in bytes, or of an array in elements.
    pub fn length(self, node: NodeId) -> Option<u64> {
        let elements = || self.field::<u32>(node, NodeKind::Array, ARRAY_COUNT).map(u64::from);
        self.field(node, NodeKind::String, STRING_LENGTH).or_else(elements)
    }

    /// The start of a string, if private data is shown.
    pub fn string(self, node: NodeId, most: u64) -> Option<&'a [u8]> {
        self.shows_values.then(|| self.bytes(node, most))?
    }

    /// The same, but an interned string is always shown: it was written in the program's code.
    pub fn identifier(self, node: NodeId, most: u64) -> Option<&'a [u8]> {
        (self.shows_values || self.header(node)? & IMMUTABLE != 0).then(|| self.bytes(node, most))?
    }

    /// An integer key, unless it may be private, as a customer's id is. A position in a list is not.
    pub fn index(self, array: NodeId, index: i64) -> Option<i64> {
        (self.shows_values || (0..self.length(array)? as i64).contains(&index)).then_some(index)
    }

    fn bytes(self, node: NodeId, most: u64) -> Option<&'a [u8]> {
        (self.graph.kind(node) == NodeKind::String).then(|| self.bytes_at(self.graph.address(node), most))?
    }

    fn bytes_at(self, string: u64, most: u64) -> Option<&'a [u8]> {
        let length: u64 = self.snapshot.get(string, STRING_LENGTH)?;
        self.snapshot.bytes(string.checked_add(STRING_BYTES.into())?, length.min(most))
    }

    /// Where a closure is declared, as `FILE:LINE`. A copy of its function follows the object.
    pub fn closure_source(self, node: NodeId) -> Option<String> {
        let function = self.graph.address(node) + u64::from(OBJECT_SIZE);
        let layout = &self.snapshot.layouts.stack;
        if self.type_name(self.graph.type_of(node)) != "Closure"
            || u32::from(self.snapshot.get::<u8>(function, FUNCTION_TYPE)?) != USER_FUNCTION
        {
            return None;
        }
        let file = Text::new(self.bytes_at(self.snapshot.get(function, layout.function_file)?, MAX_PATH)?);
        Some(format!("{file}:{}", self.snapshot.get::<u32>(function, layout.function_line)?))
    }

    /// Where the block of an array's table starts: `HT_GET_DATA_ADDR`.
    pub(super) fn table(self, node: NodeId) -> Option<u64> {
        let mask: u32 = self.field(node, NodeKind::Array, ARRAY_MASK)?;
        self.field::<u64>(node, NodeKind::Array, ARRAY_DATA)?.checked_sub(4 * u64::from(mask.wrapping_neg()))
    }

    /// An object's class, or else the kind: "Entry", "string".
    pub fn type_name(self, of: Type) -> &'a str {
        match (of.kind, &**self.graph.name(of.name)) {
            (NodeKind::Object, class) if !class.is_empty() => class,
            (kind, _) => kind.into(),
        }
    }
}
