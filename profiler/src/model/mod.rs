//! Events, and what they refer to. Nothing here does I/O.

mod access;
mod alloc;
mod dictionary;
mod event;
mod extras;
mod frame;
mod home;
mod loss;
mod metric;
mod profile;
mod request;
mod stack;
mod summary;
mod table_of;
pub mod words;

pub use access::{AccessEvent, AccessKind, Field, FieldId, Seen};
pub use alloc::{Change, EntryPoint, HeapEvent, Trace};
pub use dictionary::{Capture, CaptureId, Dictionary, Process, ProcessId, UrlId};
pub use event::{Event, Request, Sample, Sink, Thread, Time};
pub use extras::{Notes, Peeked};
pub use frame::{Frame, FrameId, FrameKind, Pseudo, Text, class_name, closure_name};
pub use home::Home;
pub use loss::{Loss, Losses};
pub use metric::{Metric, Unit};
pub use profile::{Profile, Weight};
pub use request::{Method, Responded, Served};
pub use stack::{Site, StackId, Stacks};
pub use summary::{About, HeapAbout};
pub use table_of::{Id, TableOf};
