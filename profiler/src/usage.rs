//! The error that ends a run with exit status 2.

/// A mistake in the call that clap can't see, such as flags that don't go together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
