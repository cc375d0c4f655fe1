//! One file for each format that `--format` or `trace --template` names.

pub mod boxes;
pub mod call_counts;
pub mod callgrind;
pub mod chrome;
pub mod flamegraph;
pub mod folded;
pub mod jeprof;
pub mod json;
pub mod memprof;
pub mod phpspy;
pub mod pprof;
mod restyle;
pub mod speedscope;
pub mod text;
pub mod trace;
