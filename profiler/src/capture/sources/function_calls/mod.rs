//! `-e calls`: a watchpoint on `EG(current_execute_data)`, which PHP writes as it enters and leaves any function, with
//! or without the JIT. [`tracing`](super::tracing) decides which processes get it.

mod decoder;
mod watchpoints;

pub use self::decoder::{CountScope, FunctionCallDecoder};
pub use self::watchpoints::Watchpoints;
