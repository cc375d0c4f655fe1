//! Counts requests, and says which to trace under `--url`, `--requests` and `--one-in`.

use super::options::TracingOptions;

#[derive(Default)]
pub struct RequestPicker {
    /// Matching requests that have begun, those of them that were given probes, and those that have ended.
    seen: u64,
    pub begun: u64,
    pub ended: u64,
}

impl RequestPicker {
    pub fn is_done(&self, options: &TracingOptions) -> bool {
        options.requests.is_some_and(|requests| self.ended >= requests)
    }

    /// Whether a request is worth a look. Most, under `--one-in`, are only counted.
    pub fn considers(&mut self, options: &TracingOptions) -> bool {
        let is_skipped = options.urls.is_empty() && !self.is_due(options);
        self.seen += u64::from(is_skipped);
        !is_skipped && options.requests.is_none_or(|requests| self.begun < requests)
    }

    /// Of a request that it [considers](Self::considers). If this one can't be traced, the next is due.
    pub fn picks(&mut self, options: &TracingOptions, path: &str) -> bool {
        if !options.urls.is_empty() && !options.urls.iter().any(|pattern| pattern.is_match(path)) {
            return false;
        }
        let is_due = self.is_due(options);
        self.seen += 1;
        is_due
    }

    fn is_due(&self, options: &TracingOptions) -> bool {
        self.seen >= self.begun.saturating_mul(options.one_in.unwrap_or(0))
    }
}
