//! A run of `serve` that pushes, and the books on it.

use std::collections::BTreeMap;
use std::process::Command;

use regex::Regex;

use super::decode::{Pushed, are_distinct, decode};
use super::receiver::Receiver;
use crate::support::{Folded, Fpm, Php, Scratch, Serve, Signal, phpbpf, run, wait_until};

/// In microseconds.
const PERIOD: u64 = 1000;
pub const PROTOCOLS: [&str; 2] = ["pyroscope", "otlp"];

pub struct Run {
    pub fpm: Fpm,
    pub serve: Serve,
    files: Scratch,
}

pub struct Ended {
    pub stderr: String,
    /// CPU time, and wall time.
    pub recorded: [Folded; 2],
}

impl Run {
    pub fn start(flags: &str) -> Self {
        Self::with(flags, |serve| serve)
    }

    /// `wrap` can change the command, or put it inside another.
    pub fn with(flags: &str, wrap: impl FnOnce(Command) -> Command) -> Self {
        let fpm = Fpm::start(&Php::under_test(), "");
        let files = Scratch::default();
        let pool = fpm.pool(0);
        let dir = files.path("recordings").display().to_string();
        let mut serve = phpbpf(&format!("serve --listen 127.0.0.1:0 -F 1000 --pool {pool} --dir {dir} {flags}"));
        // Nothing may leave this machine.
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
            serve.env_remove(name).env_remove(name.to_lowercase());
        }
        Self { serve: Serve::spawn(&mut wrap(serve)), fpm, files }
    }

    /// Keeps PHP busy until something holds.
    #[track_caller]
    pub fn work_until(&self, what: &str, holds: impl Fn() -> bool) {
        wait_until(what, || {
            self.fpm.get("split.php?seconds=0.05");
            holds()
        });
    }

    /// A figure from /metrics, such as `sent_total`.
    pub fn count(&self, name: &str, protocol: &str) -> u64 {
        self.serve.metric(&format!("phpbpf_push_{name}{{receiver=\"{protocol}\"}}")) as u64
    }

    pub fn dropped(&self, reason: &str, protocol: &str) -> u64 {
        self.serve.metric(&format!("phpbpf_push_dropped_total{{receiver=\"{protocol}\",reason=\"{reason}\"}}")) as u64
    }

    pub fn stop(self) -> Ended {
        let stderr = self.serve.process.stop(Signal::TERM).exited(0).stderr;
        let report = |metric| phpbpf(&format!("report --format folded --metric {metric}"));
        let recorded = ["cpu", "wall"].map(|metric| run(report(metric).arg(self.files.path("recordings"))).ok());
        Ended { stderr, recorded: recorded.map(|text| Folded::parse(&text)) }
    }
}

impl Ended {
    /// Asserts that each recorded sample arrived once for each metric, or is among those that the closing line calls dropped.
    /// Returns what arrived, and the reasons for any drops.
    #[track_caller]
    pub fn audit(&self, protocol: &str, receiver: &Receiver) -> (Vec<Pushed>, String) {
        let name = if protocol == "otlp" { "the OTLP receiver" } else { "Pyroscope" };
        let closing = format!(r"Pushed to {name}: (\d+) profiles?(?:; dropped \d+ with (\d+) samples? \((.*)\))?\n");
        let closing = Regex::new(&closing).unwrap().captures(&self.stderr).expect(&self.stderr);
        let number = |group| closing.get(group).map_or(0, |digits| digits.as_str().parse::<u64>().unwrap());

        let mut arrived = Vec::new();
        let mut acknowledged = Folded::default();
        let mut sent = 0;
        for request in receiver.requests().iter().filter(|request| request.is_stored) {
            let pushed = decode(request);
            if request.is_answered {
                acknowledged.0.extend(pushed.stacks.0.clone());
                sent += 1;
            }
            arrived.push(pushed);
        }
        assert!(are_distinct(arrived.iter().map(|pushed| &pushed.id)), "a profile arrived twice");
        let starts = arrived.iter().map(|pushed| (pushed.is_wall, pushed.start.as_millis()));
        assert!(are_distinct(starts), "two profiles share a start");
        assert_eq!(number(1), sent, "{}", self.stderr);
        let [cpu, wall] = self.recorded.each_ref().map(Folded::total);
        assert!(cpu > 0);
        assert_eq!(acknowledged.total() + number(2) * PERIOD, cpu + wall, "{}", self.stderr);
        (arrived, closing.get(3).map_or("", |reasons| reasons.as_str()).to_owned())
    }
}

/// Each distinct stack's total.
pub fn sums<'a>(parts: impl IntoIterator<Item = &'a Folded>) -> BTreeMap<Vec<String>, u64> {
    let mut sums = BTreeMap::new();
    for (stack, value) in parts.into_iter().flat_map(|part| &part.0) {
        *sums.entry(stack.clone()).or_default() += value;
    }
    sums
}
