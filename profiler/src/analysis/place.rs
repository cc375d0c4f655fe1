//! A line of source that is to answer for a cost.

use std::fmt;

use foldhash::HashMap;

use crate::model::{Dictionary, Site, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub function: Text,
    /// Empty where no PHP code was running.
    pub file: Text,
    /// 0 where it isn't known.
    pub line: u32,
}

impl SourceLine {
    pub fn of(site: Site, names: &Dictionary) -> Self {
        let frame = &names.frames[site.frame];
        Self { function: frame.name.clone(), file: frame.file.clone(), line: site.line }
    }

    /// The line that has most of these costs, and how much that is.
    pub fn costliest(costs: impl Iterator<Item = (Site, u64)>, names: &Dictionary) -> Option<(Self, u64)> {
        let mut sums = HashMap::<Site, u64>::default();
        for (site, cost) in costs {
            let sum = sums.entry(site).or_default();
            *sum = sum.saturating_add(cost);
        }
        let (site, cost) = sums.into_iter().max_by_key(|&(site, cost)| (cost, site.frame, site.line))?;
        Some((Self::of(site, names), cost))
    }

    /// "/app/Shop.php:12"
    pub fn location(&self) -> String {
        match self.line {
            _ if self.file.is_empty() => self.function.to_string(),
            0 => self.file.to_string(),
            line => format!("{}:{line}", self.file),
        }
    }
}

/// "App\Shop::cart (/app/Shop.php:12)". Scripts and closures have only their place.
impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.function.contains(&*self.file) {
            true => f.write_str(&self.location()),
            false => write!(f, "{} ({})", self.function, self.location()),
        }
    }
}
