//! `phpbpf dump`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::output::ListFormat;
use super::private::PrivateArgs;
use super::target::TargetArgs;
use crate::dump::{self, DumpOptions, Problem};
use crate::linux::user::GET_ACCESS;
use crate::model::words::count;
use crate::php::Finder;
use crate::target::survey::survey;

/// Show what every PHP process is doing right now, and what it is blocked on
#[derive(Debug, clap::Args)]
#[group(id = "dump")]
pub struct Args {
    /// How to print it
    #[arg(long, default_value = "text")]
    format: ListFormat,

    /// Show the arguments and variables of each call; they can hold secrets
    #[arg(long, help_heading = "Private data")]
    locals: bool,

    #[command(flatten)]
    private: PrivateArgs,

    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let target = args.target.target();
    let survey = survey(&target, &mut Finder::new(args.target.overrides()))?;
    let denied = count(survey.denied.len() as u64, "process");
    match (survey.members.is_empty(), survey.denied.is_empty()) {
        (true, true) => bail!("no PHP process matches ({}); `phpbpf ps` lists what is running", target.describe()),
        (true, false) => bail!("{denied} couldn't be looked into, and no other is PHP; {GET_ACCESS}"),
        (false, false) => log::warn!("{denied} couldn't be looked into; {GET_ACCESS}"),
        (false, true) => {}
    }

    let dump = dump::take(&survey.members, &DumpOptions { locals: args.locals, private: args.private.private() });

    for Problem { pid, problem } in &dump.problems {
        log::warn!("process {pid}: {problem}");
    }
    if !dump.problems.is_empty() && dump.threads.is_empty() && dump.idle == 0 {
        bail!("no process could be read; the warnings say why");
    }
    let text = match args.format {
        ListFormat::Text => dump.to_string(),
        ListFormat::Json => serde_json::to_string_pretty(&dump)? + "\n",
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
