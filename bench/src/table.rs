//! A scenario's results as a Markdown table.

use std::fmt;

pub struct Table {
    title: &'static str,
    /// The conditions of the run, printed above the rows.
    conditions: String,
    rows: Vec<Row>,
}

#[derive(Default)]
pub struct Row {
    measure: String,
    ours: String,
    peers: Vec<String>,
    target: String,
    result: &'static str,
}

impl Table {
    pub fn new(title: &'static str, conditions: String) -> Self {
        Self { title, conditions, rows: Vec::new() }
    }

    pub fn row(&mut self, measure: impl Into<String>, ours: String) -> &mut Row {
        self.rows.push_mut(Row { measure: measure.into(), ours, ..Row::default() })
    }
}

impl Row {
    /// Adds another tool's figure, if that tool was there to be measured.
    pub fn peer(&mut self, name: &str, figure: impl Into<Option<String>>) -> &mut Self {
        self.peers.extend(figure.into().map(|figure| format!("{name}: {figure}")));
        self
    }

    /// `met` is `None` when the run lacks what it takes to judge.
    pub fn target(&mut self, target: impl Into<String>, met: impl Into<Option<bool>>) {
        self.target = target.into();
        self.result = match met.into() {
            Some(true) => "met",
            Some(false) => "**missed**",
            None => "not judged",
        };
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n\n{}\n", self.title, self.conditions)?;
        writeln!(f, "| measure | phpbpf | peer | target | result |")?;
        writeln!(f, "|---|---|---|---|---|")?;
        for Row { measure, ours, peers, target, result } in &self.rows {
            let peers = peers.join("; ");
            writeln!(f, "| {measure} | {ours} | {peers} | {target} | {result} |")?;
        }
        Ok(())
    }
}
