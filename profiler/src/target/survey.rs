//! The processes that are running now, from /proc.

use std::{fs, io};

use anyhow::{Result, bail};

use super::{CommandLine, Target};
use crate::linux::placement::Placement;
use crate::linux::process;
use crate::linux::process::{all_pids, is_kernel_thread, with_descendants};
use crate::linux::user::{GET_ACCESS, can_read_any_process};
use crate::model::Settings;
use crate::model::Text;
use crate::php::settings;
use crate::php::{Finder, Overrides, PhpProcess};
use profiler_common::maps::Engine;

/// A PHP process in the target.
pub struct TargetProcess {
    pub php: PhpProcess,
    pub command_line: CommandLine,
    pub placement: Placement,
}

impl TargetProcess {
    pub fn of(php: PhpProcess) -> Self {
        let command_line = command_line(php.pid).unwrap_or_default();
        Self { command_line, placement: Placement::of(php.pid).unwrap_or_default(), php }
    }

    pub fn is_in(&self, target: &Target) -> bool {
        target.admits(&self.command_line, &self.placement)
    }

    /// It is a server, not a script or a host that embeds PHP in a way of its own.
    pub fn serves_requests(&self) -> bool {
        match self.php.binary.sapi {
            "cli" => self.command_line.0.split(' ').any(|word| word.starts_with("-S")),
            sapi => ["fpm", "cgi", "apache", "litespeed"].contains(&sapi),
        }
    }

    /// `engine` is from [`PhpProcess::inspect`].
    pub fn settings(&self, engine: &Engine) -> Option<Settings> {
        settings::read(&self.php, engine, self.serves_requests() || self.php.binary.sapi == "frankenphp")
    }

    /// What is amiss in those.
    pub fn remarks(&self, engine: &Engine) -> Vec<&'static str> {
        self.settings(engine).map(Settings::remarks).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Survey {
    pub members: Vec<TargetProcess>,
    /// Processes that this user may not look into, and that could be in the target.
    pub denied: Vec<u32>,
}

pub fn survey(target: &Target, finder: &mut Finder) -> Result<Survey> {
    let mut survey = Survey::default();
    for pid in if target.pids.is_empty() { all_pids() } else { with_descendants(&target.pids)? } {
        match finder.process(pid) {
            Ok((_, Some(php))) => {
                survey.members.extend(Some(TargetProcess::of(php)).filter(|member| member.is_in(target)));
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_kernel_thread(pid) => {
                let may_be_meant = command_line(pid).is_none_or(|line| target.may_admit(&line));
                survey.denied.extend(may_be_meant.then_some(pid));
            }
            // Not PHP, or it has ended.
            _ => {}
        }
    }
    Ok(survey)
}

pub fn command_line(pid: u32) -> Option<CommandLine> {
    fs::read(format!("/proc/{pid}/cmdline")).ok().map(|bytes| CommandLine::new(&bytes))
}

/// The PHP processes that are in the target now. A `--pid` must have one.
pub fn find_members(target: &Target, overrides: Overrides) -> Result<(Finder, Vec<TargetProcess>)> {
    let mut finder = Finder::new(overrides);
    if !target.command.is_empty() {
        return Ok((finder, Vec::new()));
    }
    let all = survey(target, &mut finder)?;
    // A large pool is slow to survey, and the members of a lone pid have shown enough.
    for &pid in target.pids.iter().filter(|_| target.pids.len() > 1 || all.members.is_empty()) {
        let family = survey(&Target { pids: vec![pid], ..Target::default() }, &mut finder)?;
        if family.members.is_empty() && !family.denied.is_empty() {
            bail!("can't look into process {pid}; {GET_ACCESS}");
        } else if family.members.is_empty() {
            let name = Text::new(process::stat(pid).map(|stat| stat.comm).unwrap_or_default());
            bail!(
                "process {pid} ({name}) is not PHP, and has no PHP among its descendants; `phpbpf ps` lists the \
                 PHP processes, and --target-regex or --cgroup waits for ones to come"
            );
        }
    }
    if !all.denied.is_empty() && !can_read_any_process() {
        log::warn!("other users' PHP may be missed or lack lines; {GET_ACCESS}");
    }
    Ok((finder, all.members))
}
