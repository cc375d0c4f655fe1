//! Judges the runs. What can't be judged is never a pass.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::figures::Figures;
use super::{Limit, Measure, TracedPeaks};
use crate::analysis::calls::Loops;
use crate::analysis::place::SourceLine;
use crate::analysis::runs::{Run, Work};
use crate::model::{CallClass, CallKind, CaptureSummary, Dictionary, Event, Loss, RequestId};

/// Takes the runs of events that haven't been shaped.
pub struct BudgetMeter {
    accounts: Vec<Account>,
    loops: Loops,
    summary: CaptureSummary,
}

struct Account {
    limit: Limit,
    whole: BTreeMap<Work, Figures>,
    /// Their figures are lower bounds, so they can fail and can't pass.
    partial: BTreeMap<Work, Figures>,
}

pub struct Verdict {
    pub limit: Limit,
    /// The highest first.
    pub figures: Vec<Figure>,
    /// Why it can't pass, even if no figure is over the limit.
    pub objection: Option<String>,
}

pub struct Figure {
    pub work: Work,
    pub value: u64,
    pub runs: u64,
    pub is_lower_bound: bool,
    /// The rest is known only of one that is over the limit.
    pub request: Option<RequestId>,
    pub responsible: Option<(SourceLine, u64)>,
}

impl BudgetMeter {
    pub fn new(limits: &[Limit]) -> Self {
        let account =
            |limit: &Limit| Account { limit: limit.clone(), whole: BTreeMap::new(), partial: BTreeMap::new() };
        let accounts = limits.iter().map(account).collect();
        Self { accounts, loops: Loops::default(), summary: CaptureSummary::default() }
    }

    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        self.loops.add(event);
        self.summary.add_event(names, event);
    }

    pub fn add(&mut self, run: &Run, names: &Dictionary) {
        for Account { limit, whole, partial } in &mut self.accounts {
            // Counting calls distorts all else.
            if run.recorded.function_calls == matches!(limit.measure, Measure::Calls(_)) {
                let by_work = if run.is_whole { whole } else { partial };
                by_work.entry(run.work.clone()).or_default().add(&limit.measure, run, names);
            }
        }
    }

    pub fn finish(self, peaks: &TracedPeaks, names: &Dictionary) -> Vec<Verdict> {
        self.accounts.iter().map(|account| account.judge(peaks, &self, names)).collect()
    }
}

impl Account {
    fn judge(&self, peaks: &TracedPeaks, meter: &BudgetMeter, names: &Dictionary) -> Verdict {
        let Limit { measure, most } = &self.limit;
        let traced = peaks.0.iter().filter(|_| *measure == Measure::PeakHeap);
        let whole: Vec<_> = self.whole.iter().chain(traced).collect();
        let figure = |(work, figures): (&Work, &Figures), is_lower_bound| {
            let value = figures.value(measure);
            let responsible = if value > *most { figures.responsible(measure, &meter.loops, names) } else { None };
            let request = figures.worst_request();
            Figure { work: work.clone(), value, runs: figures.runs, is_lower_bound, request, responsible }
        };
        let mut figures: Vec<_> = whole.iter().map(|&entry| figure(entry, false)).collect();
        figures.retain(|figure| figure.runs > 0);
        // One slow request at the end of a capture says nothing of a percentile or a mean.
        let is_of_worst = !matches!(measure, Measure::Length(_) | Measure::Cpu);
        let is_news = |part: &Figure| {
            let route = format!(" {}", part.work);
            let mut alike = figures.iter().filter(|whole| format!(" {}", whole.work).ends_with(&route));
            part.value > *most && alike.all(|whole| is_of_worst && whole.value <= *most)
        };
        let partial: Vec<_> = self.partial.iter().map(|entry| figure(entry, true)).filter(is_news).collect();
        let objection = self.objection(&whole, &figures, &meter.summary, names);
        figures.extend(partial);
        figures.sort_by_key(|figure| Reverse(figure.value));
        Verdict { limit: self.limit.clone(), figures, objection }
    }

    fn objection(
        &self,
        whole: &[(&Work, &Figures)],
        judged: &[Figure],
        summary: &CaptureSummary,
        names: &Dictionary,
    ) -> Option<String> {
        let measure = &self.limit.measure;
        let advice = measure.advice();
        let has_measure = match measure {
            Measure::Io(_) => summary.has_calls(),
            Measure::Calls(_) => summary.function_calls().is_some() || !judged.is_empty(),
            _ => !judged.is_empty() || whole.is_empty(),
        };
        let has_any_query = || names.frames.iter().any(|(_, frame)| frame.call_kind() == Some(CallKind::Sql));
        let unmeasured = whole.iter().find(|(_, figures)| figures.runs == 0);
        let loss = summary.losses.iter().find(|&(loss, _)| spoils(loss, measure));
        Some(match (measure, unmeasured) {
            _ if !has_measure => format!("{measure} wasn't recorded, or the filters keep none of it; {advice}"),
            _ if judged.is_empty() => format!(
                "no request or script was recorded from its start to its end, or the filters keep none; {advice}"
            ),
            (Measure::Calls(function), _) if judged.iter().all(|figure| figure.value == 0) => {
                format!("no function named {function} was called; give its name as the function table has it")
            }
            (Measure::Io(CallClass::Queries), _) if whole.iter().any(|(_, figures)| figures.has_uncounted) => {
                "SQLite's queries aren't counted; use a measure such as calls:PDOStatement::execute".to_owned()
            }
            // SQLite shows only in samples, which quick queries can escape.
            (Measure::Io(CallClass::Queries), _) if self.limit.most > 0 && !has_any_query() => {
                "no query at all was recorded; if none is expected use 'queries > 0', and for SQLite use a measure \
                 such as calls:PDOStatement::execute"
                    .to_owned()
            }
            (Measure::PeakHeap, Some((work, _))) if work.is_script() => {
                format!("{work} was killed or was still running, so its peak heap isn't known")
            }
            (Measure::Length(_) | Measure::PeakHeap, Some((work, _))) => {
                format!("{measure} wasn't recorded for {work}; {advice}")
            }
            _ if summary.cut => "the recording was cut short; record again".to_owned(),
            _ if loss.is_some() => format!("the recording is incomplete ({}); record again", summary.losses),
            _ => return None,
        })
    }
}

/// Whether a loss can have made a measure seem lower than it was.
fn spoils(loss: Loss, measure: &Measure) -> bool {
    let own: &[Loss] = match measure {
        Measure::Io(_) => &[Loss::Socket],
        Measure::Cpu => &[Loss::RingFull],
        Measure::Calls(_) => &[Loss::FunctionCall, Loss::LetGo, Loss::Untraced, Loss::Unwatched],
        Measure::PeakHeap => &[Loss::AllocCall, Loss::LetGo, Loss::Untraced, Loss::Request],
        Measure::Length(_) => &[],
    };
    let general = [Loss::UnwrittenTime, Loss::Unwritten, Loss::DamagedFile, Loss::Stalled, Loss::TableFull];
    own.contains(&loss) || general.contains(&loss)
}

impl Verdict {
    pub fn breaches(&self) -> impl Iterator<Item = &Figure> {
        self.figures.iter().take_while(|figure| figure.value > self.limit.most)
    }
}
