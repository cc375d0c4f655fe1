//! Accesses to the fields of sampled objects.

use super::{FieldId, Request, StackId, Thread, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessEvent {
    pub time: Time,
    pub thread: Thread,
    pub request: Request,
    pub field: FieldId,
    pub seen: Observation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The field was watched on one object for a while. The turn's `Hits` follow.
    Turn {
        /// How often PHP read the object's class pointer meanwhile.
        uses: u32,
        /// It ended because the object was freed.
        freed: bool,
    },
    Hits {
        stack: StackId,
        reads: u32,
        writes: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    /// A write of the reference count.
    Refcount,
}
