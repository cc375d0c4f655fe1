//! Events, and what they refer to. Nothing here does I/O.

mod access;
mod alloc;
mod dictionary;
mod event;
mod extras;
mod frame;
mod code_location;
mod loss;
mod metric;
mod profile;
mod request;
mod stack;
mod summary;
mod table_of;
pub mod words;

pub use access::{AccessEvent, AccessKind, Field, FieldId, Observation};
pub use alloc::{AllocChange, EntryPoint, AllocEvent, AllocTrace};
pub use dictionary::{Capture, CaptureId, Dictionary, Process, ProcessId, UrlId};
pub use event::{Event, Request, Sample, Sink, Thread, Time};
pub use extras::{SampleExtras, PeekedVariable};
pub use frame::{Frame, FrameId, FrameKind, Pseudo, Text, class_name, closure_name};
pub use code_location::CodeLocation;
pub use loss::{Loss, Losses};
pub use metric::{Metric, Unit};
pub use profile::{Profile, Weight};
pub use request::{Method, Responded, CompletedRequest};
pub use stack::{Site, StackId, Stacks};
pub use summary::{CaptureSummary, AllocSummary};
pub use table_of::{Id, TableOf};
