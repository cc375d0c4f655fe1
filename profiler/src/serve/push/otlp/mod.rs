//! OTLP over HTTP: profiles, traces, and the answers to both.

mod envelope;
pub mod profiles;
pub mod traces;
mod wire;

pub use self::envelope::{explanation, rejection};
