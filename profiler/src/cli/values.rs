//! Parses the values that the flags of several commands take.

use std::error::Error;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

/// "4096", "4KiB" or "4k". As in php.ini, every unit is a power of 1,024.
pub fn size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text).ok();
    size.filter(|&size| size > 0).ok_or_else(|| "give a size such as 512, 4KiB or 128M".to_owned())
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| "give a length such as 30s, 500ms or 5m".to_owned())
}

pub fn percent(text: &str) -> Result<f64, &'static str> {
    // A bare 0.1 could mean a tenth or a thousandth.
    let is_clear = |&percent: &f64| text.ends_with('%') || percent == 0.0 || percent >= 1.0;
    let percent = text.strip_suffix('%').unwrap_or(text).trim().parse().ok();
    percent
        .filter(|percent| (0.0..f64::INFINITY).contains(percent))
        .filter(is_clear)
        .ok_or("give a percentage, such as 10%")
}

/// Parses an enum by name, and lists the names in help and errors.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err: Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}
