//! The rules. docs/findings.md has each one's thresholds.

mod autoloading;
mod capacity;
mod code;
mod http;
mod loops;
mod sessions;
mod settings;
mod statements;

use super::Finding;
use super::evidence::Review;

/// A rule that knows a cause comes before those that only see its time.
pub const ALL: [fn(&mut Review<'_>) -> Vec<Finding>; 15] = [
    settings::opcache,
    settings::xdebug,
    autoloading::disk_search,
    sessions::lock,
    loops::n_plus_one,
    statements::repeated,
    http::in_series,
    statements::slow,
    statements::reconnecting,
    capacity::cpu,
    capacity::workers,
    capacity::memory,
    code::collector,
    code::exceptions,
    code::large_shares,
];
