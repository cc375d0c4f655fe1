//! `phpbpf top`

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::capture::{CaptureArgs, duration, hide_access_flags, with_session};
use crate::output::messages;
use crate::top::{self, Window};

/// Watch the costliest functions, processes, URLs and waits, live; piped, it prints plain tables
#[derive(Debug, clap::Args)]
#[group(id = "top")]
#[command(mut_args = hide_access_flags)]
pub struct Args {
    /// How far back the figures reach
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "10s")]
    window: Duration,

    /// How often they are refreshed
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s")]
    interval: Duration,

    /// Only requests whose path matches
    #[arg(long, value_name = "RE")]
    url: Vec<regex::Regex>,

    #[command(flatten)]
    capture: CaptureArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let interactive = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let options = args.capture.options(&args.url, !interactive)?;
    args.capture.refuse_access("top")?;
    let traces_memory = options.tracing.is_some();
    with_session(options, async |session| {
        let mut window = Window::new(args.window);
        if traces_memory {
            window.follow_heaps(session.names_mut());
        }
        session.start(&mut window)?;
        if interactive {
            let held = messages::hold();
            top::show(session, &mut window, args.interval).await?;
            drop(held);
            // Unless the user has left, they have yet to read the last figures.
            if session.has_stopped() {
                top::print_tables(session, &mut window, &mut io::stdout())?;
            }
        } else {
            top::print(session, &mut window, args.interval).await?;
        }
        if window.summary.is_empty() {
            session.require_php()?;
            log::warn!("no samples: {}", session.explain_silence());
        }
        log::info!("Watched {}", window.summary);
        Ok(())
    })
}
