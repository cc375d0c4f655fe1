//! What a run of a plan has found out besides its outputs, and the exit status that its budgets give.

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::analysis::budgets::Verdict;
use crate::analysis::findings::Findings;
use crate::model::CaptureSummary;
use crate::render::views::verdicts;

/// The exit status of a budget that is exceeded, and of a regression.
pub const OVER_LIMIT: u8 = 3;

#[derive(Default)]
pub struct Reported {
    /// What the reports cover.
    pub summary: CaptureSummary,
    pub findings: Option<Findings>,
    pub verdicts: Vec<Verdict>,
}

impl Reported {
    /// Says how each budget has fared. It fails if one can't be judged, unless another is exceeded.
    pub fn judge(&self) -> Result<ExitCode> {
        let mut is_over = false;
        let mut objections = Vec::new();
        for verdict in &self.verdicts {
            let breaches = verdicts::breaches(verdict);
            is_over |= !breaches.is_empty();
            let lines = match &verdict.objection {
                _ if !breaches.is_empty() => breaches,
                None => Vec::from_iter(verdicts::highest(verdict)),
                Some(cause) => {
                    objections.push(format!("--fail-if '{}' can't be judged: {cause}", verdict.limit));
                    continue;
                }
            };
            lines.iter().for_each(|line| log::info!("{line}"));
        }
        let failure = if is_over { None } else { objections.pop() };
        objections.iter().for_each(|objection| log::error!("{objection}"));
        match failure {
            Some(failure) => bail!(failure),
            None => Ok(ExitCode::from(if is_over { OVER_LIMIT } else { 0 })),
        }
    }
}
