//! Events, and what they refer to. Nothing here does I/O.

mod access;
mod alloc;
mod call;
mod code_location;
mod conditions;
mod dictionary;
mod event;
mod extras;
mod field;
mod frame;
mod loss;
mod metric;
mod process;
mod profile;
mod request;
mod route;
mod sample;
mod stack;
mod summary;
mod table_of;
mod time;
mod trace_parent;
pub mod words;

pub use access::{AccessEvent, AccessKind, Observation};
pub use alloc::{AllocChange, AllocEvent, AllocTrace, EntryPoint};
pub use call::{CONNECT, CallClass, CallTotal, MULTIPLEXED, SQLITE, TLS_HANDSHAKE};
pub use code_location::CodeLocation;
pub use conditions::{CpuShortage, OpcacheState, Settings, ShortageCause};
pub use dictionary::{Capture, CaptureId, Dictionary};
pub use event::{Event, Sink};
pub use extras::{PeekedVariable, SampleExtras};
pub use field::{Field, FieldId};
pub use frame::{CallKind, Frame, FrameId, FrameKind, Pseudo, Text, class_name, closure_name};
pub use loss::{Loss, Losses};
pub use metric::{Metric, Unit};
pub use process::{Process, ProcessId};
pub use profile::{CallCounts, MatchedWork, Profile};
pub use request::{
    CompletedRequest, CountedRun, Failure, Method, Outcome, Request, RequestId, Responded, Routed, Saturation,
    ScriptEnd, Thread, UrlId,
};
pub use route::{Route, RouteId, RouteName, RouteNameId};
pub use sample::{Sample, Weight};
pub use stack::{Site, StackId, Stacks};
pub use summary::{AllocSummary, CaptureSummary};
pub use table_of::{Id, TableOf};
pub use time::Time;
pub use trace_parent::{TraceParent, Traced};
