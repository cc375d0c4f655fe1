//! The HTML report in Chromium. This writes the reports, and the scripts in `html/` drive them.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::json;

use crate::recordings::{Kind, PERIOD, Recording, Site, function};
use crate::support::Scratch;

#[track_caller]
pub fn browse(script: &str, scratch: &Scratch) {
    crate::chromium::drive(script, &scratch.path(""));
}

/// A seeded xorshift.
struct Random(u64);

impl Random {
    fn within(&mut self, range: Range<usize>) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        range.start + (self.0 >> 8) as usize % range.len()
    }

    /// Low numbers are much the likeliest, as a few functions and URLs are in real programs.
    fn skewed(&mut self, below: usize) -> usize {
        (0..3).fold(below, |below, _| self.within(0..below) + 1) - 1
    }
}

fn functions(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("f{n}")).collect()
}

#[test]
fn chromium_zooms_searches_and_shows_names_as_text() {
    const MARKUP: &str = "</script><img src=x onerror=alert(1)>\"'<!--{{data}}";
    let scratch = Scratch::new();
    let file = format!("/{MARKUP}");
    let root = function("__proto__", "", 0);
    let hostile = Recording::new()
        .request(10, MARKUP, MARKUP)
        .samples(20, &[root, function(MARKUP, &file, 1)])
        .outside_requests(11, "")
        .samples(10, &[root, (Kind::Function, b"a\0\xff; b\n\x1b[2J", b"", 0)])
        .cut();
    scratch.write("hostile.pbpf", hostile);
    scratch.write("empty.pbpf", Recording::new().finish());
    for name in ["shop", "hostile", "empty"] {
        scratch.ok(&format!("report {name}.pbpf -o {name}.html"));
    }
    scratch.write("other.folded", "main;a 1200\nmain;b 34\n");
    scratch.ok("report other.folded -o other.html");
    browse("page.mjs", &scratch);
}

#[test]
fn chromium_agrees_with_plain_sums_over_the_samples() {
    let scratch = Scratch::new();
    let mut random = Random(1);
    let functions = functions(45);
    let mut recording = Recording::new();
    let mut samples = Vec::new();
    for _ in 0..4000 {
        let pid = random.within(10..13);
        let url = format!("/p{}x.php", random.skewed(300));
        let metric = random.within(0..2);
        let names: Vec<_> = (0..random.within(1..9)).map(|_| &functions[random.skewed(functions.len())]).collect();
        let stack: Vec<_> = names.iter().map(|name| function(name, "/app.php", random.within(1..9) as u64)).collect();
        let lines: Vec<_> = stack.iter().map(|site| site.3).collect();
        let time = recording.now;
        let value = PERIOD * 1000;
        let name = ["cpu", "wall"][metric];
        samples.push(json!({
            "time": time, "value": value, "metric": name, "pid": pid, "url": url, "names": names, "lines": lines,
        }));
        recording.metric = metric as u64;
        recording.request(pid as u64, "www", url).samples(1, &stack);
    }
    scratch.write("random.pbpf", recording.finish());
    scratch.write("samples.json", json!(samples).to_string());
    scratch.ok("report random.pbpf --metric wall -o random.html");
    assert_eq!(scratch.read("random.html"), scratch.ok("report random.pbpf --metric wall --format html"));
    browse("totals.mjs", &scratch);
}

#[test]
fn every_control_works_at_100_000_stacks() {
    let scratch = Scratch::new();
    let mut random = Random(1);
    let functions = functions(20_000);
    // Each stack leaves an earlier one part of the way down.
    let mut stacks = vec![vec![0]];
    let mut seen = HashSet::from([vec![0]]);
    while stacks.len() < 100_000 {
        let mut stack = stacks[random.within(0..stacks.len())].clone();
        stack.truncate(random.within(stack.len() / 2..stack.len()).clamp(1, 80));
        stack.extend((0..random.within(1..20)).map(|_| random.skewed(functions.len())));
        if seen.insert(stack.clone()) {
            stacks.push(stack);
        }
    }
    let mut recording = Recording::new();
    for n in 0..300_000 {
        if n % 20 == 0 {
            recording.request(random.within(10..42) as u64, "www", format!("/p{}x.php", random.skewed(500)));
        }
        let stack = stacks.get(n).unwrap_or_else(|| &stacks[random.skewed(stacks.len())]);
        let sites: Vec<Site<'_>> = stack.iter().map(|&f| function(&functions[f], "/app.php", f as u64 + 1)).collect();
        recording.samples(1, &sites);
    }
    println!("mean depth: {}", stacks.iter().map(Vec::len).sum::<usize>() / stacks.len());
    scratch.write("large.pbpf", recording.finish());
    scratch.ok("report large.pbpf -o large.html");
    browse("speed.mjs", &scratch);
}
