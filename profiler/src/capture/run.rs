//! Runs a command that captures.

use std::process::ExitCode;

use anyhow::Result;

use super::{CaptureOptions, Session};
use crate::output::messages;

/// Attaches and runs `capture`, all on one thread. However that ends, a launched command isn't left behind.
/// Its exit status is the result.
pub fn with_session(
    options: CaptureOptions,
    capture: impl AsyncFnOnce(&mut Session) -> Result<()>,
) -> Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut session = Session::attach(options)?;
        let failure = match capture(&mut session).await {
            Ok(()) => None,
            Err(error) if messages::is_closed_pipe(&error) => {
                session.interrupt_command();
                None
            }
            Err(error) => Some(messages::fail(&error)),
        };
        let status = session.close().await?;
        Ok(failure.unwrap_or(status))
    })
}
