//! phpbpf's folded output, turned back into counts of samples.

use std::io::Write;

use anyhow::{Context, Result};

/// Distinct stacks, root first, and how many samples each has.
pub struct Folded(Vec<(String, u64)>);

/// How many of a profiler's stacks reach from the running function down to the entry point.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stacks {
    pub all: u64,
    pub complete: u64,
}

impl Stacks {
    pub fn percent_complete(parts: impl Iterator<Item = Self> + Clone) -> f64 {
        let complete: u64 = parts.clone().map(|part| part.complete).sum();
        100.0 * complete as f64 / parts.map(|part| part.all).sum::<u64>() as f64
    }
}

impl Folded {
    /// Values are microseconds, and a sample weighs one period of `rate`.
    pub fn parse(text: &str, rate: u32) -> Result<Self> {
        let parse_line = |line: &str| {
            let (stack, micros) = line.rsplit_once(' ')?;
            let samples = micros.parse::<f64>().ok()? * f64::from(rate) / 1e6;
            Some((stack.to_owned(), samples.round() as u64))
        };
        text.lines()
            .map(|line| parse_line(line).with_context(|| format!("not a folded stack: {line}")))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn distinct(&self) -> usize {
        self.0.len()
    }

    pub fn samples(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    /// Leaves out samples taken while no PHP code ran: they had no stack to get wrong.
    pub fn stacks(&self) -> Stacks {
        let mut stacks = Stacks::default();
        for (stack, count) in &self.0 {
            let mut frames = stack.split(';');
            if frames.clone().any(|frame| matches!(frame, "[incomplete]" | "[truncated]")) {
                stacks.all += count;
            } else if frames.any(|frame| !frame.starts_with('[')) {
                stacks.all += count;
                stacks.complete += count;
            }
        }
        stacks
    }

    /// Writes a line for each sample, in a fixed random order, as a sampler would emit them.
    pub fn write_unmerged(&self, mut out: impl Write) -> Result<()> {
        let mut lines: Vec<&str> =
            self.0.iter().flat_map(|(stack, count)| (0..*count).map(|_| stack.as_str())).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut lines);
        for stack in lines {
            writeln!(out, "{stack} 1")?;
        }
        Ok(out.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT_99_HZ: &str = "/a b.php;f 30303\n[incomplete];f 10101\n[outside PHP] 20202\n";

    #[test]
    fn samples_without_a_stack_are_neither_complete_nor_broken() {
        let folded = Folded::parse(AT_99_HZ, 99).unwrap();
        assert_eq!(folded.samples(), 6);
        assert_eq!(folded.stacks(), Stacks { all: 4, complete: 3 });
    }

    #[test]
    fn unmerged_text_has_a_line_for_each_sample() {
        let mut text = Vec::new();
        Folded::parse(AT_99_HZ, 99).unwrap().write_unmerged(&mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert_eq!(text.lines().count(), 6);
        assert_eq!(text.matches("/a b.php;f 1\n").count(), 3);
    }
}
