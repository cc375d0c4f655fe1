//! Why a capture has nothing to show.

use anyhow::{Result, bail};
use profiler_common::maps::Counter;

use super::Session;
use crate::capture::{Mode, Sampling, Timing};
use crate::target::Target;

impl Session {
    /// Whether PHP in the target was running at the start, or has been sampled since.
    pub fn has_seen_php(&self) -> bool {
        self.attached > 0 || self.names().processes.len() > 0
    }

    /// For a capture that has ended with nothing. It fails unless there was PHP, which could have been profiled.
    pub fn require_php(&mut self) -> Result<()> {
        if let Some(refusal) = self.refusal() {
            bail!("nothing was captured: {refusal}");
        }
        if self.has_seen_php() || self.has_unsampled_php() {
            return Ok(());
        }
        let subject = self.options.target.describe();
        if self.has_command() {
            bail!("nothing was captured: {subject} ran no PHP; for PHP that it only talks to, use --pid or --pool");
        }
        bail!("nothing was captured: no process matched ({subject}); `phpbpf ps` lists what is running")
    }

    /// PHP that started meanwhile may have been too idle or too brief for a single sample.
    fn has_unsampled_php(&mut self) -> bool {
        let mut target = Target { command: Vec::new(), ..self.options.target.clone() };
        // The programs apply no filter but that of a process tree.
        if target.is_everything()
            && (self.context.tracker.has_met_php || self.context.ring.total(Counter::PhpStart) > 0)
        {
            return true;
        }
        target.pids.extend(self.context.command);
        !self.context.tracker.binaries.survey(&target).is_empty()
    }

    /// Why a PHP in the target couldn't be profiled.
    pub fn refusal(&self) -> Option<String> {
        self.context
            .sources
            .iter()
            .fold(self.context.tracker.binaries.refusal.clone(), |other, source| source.refusal(other))
    }

    /// Why PHP that [was there](Self::require_php) has given nothing.
    pub fn explain_silence(&self) -> &'static str {
        match self.options.mode {
            Mode::Access(_) => "the objects that were watched weren't used meanwhile; add load or time",
            _ if !self.options.urls.is_empty() => "no request's path matched --url, or none ran",
            Mode::Sample(Sampling { timing: None, .. }) => "no such event happened",
            Mode::Sample(Sampling { timing: Some(Timing::Cpu), .. }) => {
                "PHP was idle, or ran too briefly; only time on a CPU is sampled, so add load, time or --rate"
            }
            Mode::Sample(_) | Mode::Trace(_) => "PHP was idle; add load or time",
        }
    }
}
