//! Events, and what they refer to. Nothing here does I/O.

mod access;
mod alloc;
mod code_location;
mod dictionary;
mod event;
mod extras;
mod frame;
mod loss;
mod metric;
mod profile;
mod request;
mod stack;
mod summary;
mod table_of;
pub mod words;

pub use access::{AccessEvent, AccessKind, Field, FieldId, Observation};
pub use alloc::{AllocChange, AllocEvent, AllocTrace, EntryPoint};
pub use code_location::CodeLocation;
pub use dictionary::{Capture, CaptureId, Dictionary, Process, ProcessId, UrlId};
pub use event::{Event, Request, Sample, Sink, Thread, Time};
pub use extras::{PeekedVariable, SampleExtras};
pub use frame::{Frame, FrameId, FrameKind, Pseudo, Text, class_name, closure_name};
pub use loss::{Loss, Losses};
pub use metric::{Metric, Unit};
pub use profile::{Profile, Weight};
pub use request::{CompletedRequest, Method, Responded};
pub use stack::{Site, StackId, Stacks};
pub use summary::{AllocSummary, CaptureSummary};
pub use table_of::{Id, TableOf};
