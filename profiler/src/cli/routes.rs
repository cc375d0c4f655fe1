//! The flag that gives the user's own routes, shared by every command that shows any.

use crate::analysis::route::RoutePattern;
use crate::model::Text;

#[derive(Debug, clap::Args)]
pub struct RouteArgs {
    /// Count the paths that match this as one route, whatever the framework says. In '/shop/{item}' the braces stand for
    /// one segment, and a * would for any number. Repeatable
    #[arg(long = "route", value_name = "PATTERN")]
    pub patterns: Vec<RoutePattern>,
}

impl RouteArgs {
    /// For a recording to keep.
    pub fn texts(&self) -> Vec<Text> {
        self.patterns.iter().map(|pattern| pattern.text.clone()).collect()
    }
}
