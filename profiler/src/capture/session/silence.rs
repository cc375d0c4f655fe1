//! Why a capture has nothing to show.

use super::Session;

impl Session {
    /// Why a PHP in the target couldn't be profiled.
    pub fn refusal(&self) -> Option<String> {
        let refusal = self.tracer.as_ref().and_then(|tracer| tracer.refusal.clone());
        refusal.or_else(|| self.intake.follower.refusal.clone()).or_else(|| self.watcher.as_ref()?.refusal())
    }

    /// Why nothing was captured.
    pub fn explain_silence(&self) -> String {
        let subject = self.options.target.describe();
        let is_running = self.attached > 0;
        match self.refusal() {
            Some(refusal) => refusal,
            None if self.watcher.is_some() => {
                "the objects that were watched weren't used meanwhile; add load or time".to_owned()
            }
            None if !self.options.rules.urls.is_empty() => "no request's path matched --url, or none ran".to_owned(),
            None if self.options.has_events() && !self.options.cpu && (is_running || self.has_command()) => {
                "no such event happened".to_owned()
            }
            None if is_running && (self.tracer.is_some() || self.options.wall) => {
                "PHP was idle; add load or time".to_owned()
            }
            None if is_running => {
                "PHP was idle, or ran too briefly; only time on a CPU is sampled, so add load, time or --rate"
                    .to_owned()
            }
            None if self.has_command() && self.tracer.is_some() => format!("{subject} ran no PHP"),
            None if self.has_command() => {
                format!("{subject} ran no PHP, or too briefly to sample; try a higher --rate")
            }
            None => {
                format!("no process matched ({subject}), or none ran long enough; `phpbpf ps` lists what is running")
            }
        }
    }
}
