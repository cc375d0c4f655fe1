//! `phpbpf serve`, asked by the real curl, jeprof, `go tool pprof`, Prometheus and browsers.

mod guards;
mod heap;
mod history;
mod metrics;
mod profiles;
mod recordings;
pub mod shop;

use std::process::Command;

use crate::support::{Folded, Fpm, Serve, command, phpbpf, run};

const SAMPLES: &str = "phpbpf_samples_total";

/// Has the pool spend that much CPU time in `checkout` or `profile`, and gives what it took.
fn work(fpm: &Fpm, function: &str, seconds: f64) -> f64 {
    crate::record::numbers(&fpm.get(&format!("front.php?{function}={seconds}")))[0]
}

fn go_pprof(serve: &Serve, flags: &str, path: &str) -> Command {
    let mut go = command(["go", "tool", "pprof"]);
    go.args(flags.split(' ')).arg(format!("http://{}{path}", serve.address)).env("PPROF_TMPDIR", serve.files.dir());
    go
}

/// The inclusive figure of a function, in a table of jeprof's or of pprof's.
#[track_caller]
fn inclusive(table: &str, function: &str) -> f64 {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let row =
        rows.find(|row| row.len() == 6 && row[5] == function).unwrap_or_else(|| panic!("no {function}:\n{table}"));
    row[3].trim_end_matches(char::is_alphabetic).parse().unwrap()
}

/// Of CPU time. `flags` name the input too.
#[track_caller]
fn report(flags: &str) -> Folded {
    Folded::parse(&run(&mut phpbpf(&format!("report --metric cpu --format folded {flags}"))).ok())
}

/// Sampling is periodic, but a loaded host's clock is not.
#[track_caller]
fn assert_near(what: &str, seen: f64, expected: f64) {
    assert!((seen - expected).abs() <= 0.25 * expected, "{what}: {seen}, not about {expected}");
}
