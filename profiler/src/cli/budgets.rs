//! `--fail-if`

use std::path::PathBuf;

use super::output::OutputArgs;
use super::values::{duration, size};
use crate::analysis::budgets::{Limit, Measure};
use crate::model::{CallClass, Text};

const MEASURES: &str = "queries, cache, http, p50, p95, cpu, peak-heap or calls:FUNCTION";

#[derive(Debug, clap::Args)]
pub struct BudgetArgs {
    /// Exit 3 if a route or a script exceeds this, as in 'queries > 20' or 'p95 > 300ms'. The measure is queries, cache,
    /// http, p50, p95, cpu, peak-heap or calls:FUNCTION. Repeatable
    #[arg(long, value_name = "'MEASURE > LIMIT'", value_parser = limit, help_heading = "Budgets")]
    pub fail_if: Vec<Limit>,
}

impl BudgetArgs {
    /// What to write if no output is named. A budget's verdict stands alone, unless a view is asked for.
    pub fn outputs<'a>(&self, output: &OutputArgs, usual: &'a [PathBuf]) -> &'a [PathBuf] {
        if self.fail_if.is_empty() || output.named_view().is_some() { usual } else { &[] }
    }
}

fn limit(text: &str) -> Result<Limit, String> {
    let Some((measure, most)) = text.rsplit_once('>').filter(|(measure, _)| !measure.ends_with('-')) else {
        return Err(
            "give a measure, > and a limit, in quotes so that the shell leaves the > alone: 'queries > 20'".into()
        );
    };
    if measure.replace("->", "").contains('>') {
        return Err("give each budget a --fail-if of its own".to_owned());
    }
    let most = most.trim();
    if most.starts_with('=') {
        return Err("use >, with the most that is allowed".to_owned());
    }
    let measure = self::measure(measure.trim())?;
    let most = match measure {
        Measure::Io(_) | Measure::Calls(_) => {
            most.parse().map_err(|_| format!("the limit of {measure} is a whole number"))?
        }
        // Nobody means a limit of 300 seconds, or of 64 bytes.
        _ if most.parse::<f64>().is_ok() => {
            let example = if measure == Measure::PeakHeap { "64M" } else { "300ms" };
            return Err(format!("give the limit of {measure} a unit, as in {example}"));
        }
        Measure::PeakHeap => size(most)?,
        Measure::Length(_) | Measure::Cpu => duration(most)?.as_nanos().try_into().unwrap_or(u64::MAX),
    };
    Ok(Limit { measure, most })
}

fn measure(text: &str) -> Result<Measure, String> {
    let (name, function) = text.split_once(':').unwrap_or((text, ""));
    // As PHP's own messages write a function.
    let function = function.trim().trim_start_matches('\\').trim_end_matches("()").replace("->", "::");
    Ok(match (&*name.trim().to_lowercase(), &*function) {
        ("queries", "") => Measure::Io(CallClass::Queries),
        ("cache", "") => Measure::Io(CallClass::Cache),
        ("http", "") => Measure::Io(CallClass::Http),
        ("p50", "") => Measure::Length(50),
        ("p95", "") => Measure::Length(95),
        ("cpu", "") => Measure::Cpu,
        ("peak-heap", "") => Measure::PeakHeap,
        ("calls", "") => return Err(r"name the function, as in 'calls:App\Cart::total > 1'".to_owned()),
        ("calls", _) => Measure::Calls(Text::new(function).to_string()),
        _ => return Err(format!("the measure can be {MEASURES}")),
    })
}

#[cfg(test)]
mod tests {
    use super::limit;

    #[test]
    fn a_budget_is_read_however_it_is_spaced_and_spelled() {
        for (given, read) in [
            ("queries>20", "queries > 20"),
            (" P95 >  0.3s ", "p95 > 300.0 ms"),
            ("peak-heap > 64M", "peak-heap > 64.0 MiB"),
            (r"calls:\App\Cart->total() > 0", r"calls:App\Cart::total > 0"),
        ] {
            assert_eq!(limit(given).unwrap().to_string(), read);
        }
        for (given, cause) in [
            ("queries", "in quotes"),
            ("calls:Cart->total", "in quotes"),
            ("queries > 3 && http > 0", "of its own"),
            ("queries >= 5", "use >"),
            ("queries > 2.5", "whole number"),
            ("p95 > 300", "a unit"),
            ("calls > 3", "name the function"),
            ("p99 > 1s", "can be queries"),
        ] {
            assert!(limit(given).unwrap_err().contains(cause), "{given}");
        }
    }
}
