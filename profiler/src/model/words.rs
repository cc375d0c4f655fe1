//! Numbers and long names in sentences.

use std::time::Duration;

use super::Unit;

/// "1 sample", "2 processes".
pub fn count(n: u64, noun: &str) -> String {
    let ending = match n {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{n} {noun}{ending}")
}

/// `part` as a percentage of `whole`, which may be zero.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// "101", "2.5" or "0.03"
pub fn mean_count(mean: f64) -> String {
    let decimals = match mean {
        _ if mean.fract() == 0.0 || mean >= 100.0 => 0,
        1.0.. => 1,
        _ => 2,
    };
    format!("{mean:.decimals$}")
}

/// Without its middle, since the end of a query says more than its list of columns does.
pub fn shortened(text: &str, width: usize) -> String {
    let length = text.chars().count();
    if length <= width {
        return text.to_owned();
    }
    let head = width / 3;
    let tail = text.chars().skip(length - (width - head).saturating_sub(1));
    text.chars().take(head).chain(['…']).chain(tail).collect()
}

pub fn human_length(length: Duration) -> String {
    Unit::Nanoseconds.human(length.as_nanos().try_into().unwrap_or(u64::MAX))
}
