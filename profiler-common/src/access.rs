//! What the programs are told of a watched object, and what they report of it.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::heap::STORE_TOP;
use crate::layout::OBJECT_CLASS;
use crate::values::{at, half};
use crate::wire::Tag;

/// A turn ends after this many uses of the object, so that it covers as much work whichever field is watched.
pub const MAX_USES: u32 = 128;
/// And after this many accesses to the field, for code that reaches it without reading the object's class.
pub const MAX_ACCESSES: u32 = 1024;

/// An object that was found in `EG(objects_store)`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    pub address: u64,
    /// Its `zend_class_entry`.
    pub class: u64,
    /// The address of the store.
    pub store: u64,
    pub handle: u64,
}

impl Instance {
    /// `zend_objects_store_del` takes an object out of the store before it frees the properties, and
    /// `zend_object_std_init` puts one in only after it has written the class. So this is false both at
    /// the last access to the class pointer of one object and at the first of the next, of whatever class.
    #[inline(always)]
    pub fn is_alive(&self, word: impl Fn(u64) -> u64) -> bool {
        // Above `top`, a new request's store can still hold the last one's pointers.
        self.handle < half(at(self.store, STORE_TOP), &word).into()
            && word(word(self.store).wrapping_add(self.handle * 8)) == self.address
            && word(at(self.address, OBJECT_CLASS)) == self.class
    }
}

/// One turn of the watchpoints.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Watch {
    pub instance: Instance,
    /// So far.
    pub uses: u32,
    pub accesses: u32,
    pub is_over: u64,
}

#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Hit {
    pub tag: Tag,
    pub kind: HitKind,
    /// The thread's last [`Url`](crate::wire::Url) is this request's.
    pub has_url: bool,
    pub padding: u16,
    /// As in a [`StackHeader`](crate::wire::StackHeader).
    pub request_time: u64,
    pub stack: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u8)]
pub enum HitKind {
    /// The object's class pointer was read.
    Use = 0,
    /// The field was read or written.
    Access,
    /// The field was written, which gives an `Access` too.
    Write,
    /// These two end the turn.
    Full,
    Freed,
}

impl Hit {
    /// One that has no stack.
    #[inline(always)]
    pub fn new(kind: HitKind) -> Self {
        Self { tag: Tag::Hit, kind, ..Self::zeroed() }
    }
}
