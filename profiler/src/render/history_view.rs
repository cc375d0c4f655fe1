//! What `serve` asks its page to show.

use std::ops::Range;

use serde::Serialize;

use crate::analysis::history::History;
use crate::model::{RequestId, Time};

#[derive(Debug)]
pub struct HistoryView {
    pub history: History,
    /// Of all that there is to show.
    pub held: Range<Time>,
    /// The page is about one route, or one request.
    pub route: Option<String>,
    pub request: Option<RequestId>,
    pub details: Details,
    pub has_directory: bool,
}

/// Whether the page has a report's tabs too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Details {
    Shown,
    /// They would take a while.
    Offered,
    TooLarge,
    Absent,
}
