//! Jobs, whose watchpoints are on what each version's VM reads, and hosts that keep a script running.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::common::Mode;
use super::features::{Feature, needs};
use crate::io::expected::number;
use crate::requests::{route, stop_after};
use crate::routes::site::tally;
use crate::routes::workers::counts;
use crate::support::{Capture, Php, Process, Profile, Scratch, assert_has, command, phpbpf, run};

/// Holds a capture of `jobs.php` against what the script has timed. `least` is in microseconds.
#[track_caller]
pub fn assert_counted(php: &Php, kind: &str, flags: &str, least: &[(&str, f64)]) -> Profile {
    let profile = Profile::of(&format!("-v -F 999 {flags}"), php.script_words(&format!("builds/jobs.php {kind}")));
    let timed: BTreeMap<String, Vec<f64>> = serde_json::from_str(&profile.run.stdout).unwrap();
    let report = profile.json("--view requests");
    let errors = |name: &str, count| if name.contains("Charge") { count } else { 0 };
    let expected = timed.iter().map(|(name, calls)| (&**name, [calls.len() as u64, errors(name, calls.len() as u64)]));
    assert_eq!(counts(&report), expected.collect(), "{}", profile.run.stderr);

    let slowest = profile.json("--view slowest");
    let mut requests: Vec<_> = slowest["requests"].as_array().unwrap().iter().collect();
    requests.sort_by_key(|request| request["start"].as_u64());
    for &(name, least) in least {
        let own = requests.iter().filter(|request| request["route"] == name);
        for (request, most) in own.zip(&timed[name]) {
            assert!((least - 1.0..=most + 1.0).contains(&number(&request["length"])), "{request:#} in {most}");
        }
    }
    profile
}

#[test]
fn each_outermost_call_of_a_function_is_counted_and_timed() {
    let mut modes = Mode::interpreted(&needs(&[Feature::Dynamic]));
    // That opcache moves a function as it is first called, and the watchpoints follow too late for an exact count.
    modes.retain(|(mode, php)| *mode == Mode::Plain || php.version() / 100 != 703);
    for (_, php) in modes {
        let flags = r"--request-function App\Jobs\small --request-function app\jobs\BIG";
        assert_counted(&php, "functions", flags, &[(r"App\Jobs\small", 300.0), (r"App\Jobs\big", 5000.0)]);
    }
}

#[test]
fn a_pattern_has_a_row_for_each_job() {
    for (_, php) in Mode::interpreted(&needs(&[Feature::Dynamic])) {
        let least = [(r"App\Jobs\Mail::handle", 300.0), (r"App\Jobs\Resize::handle", 5000.0)];
        assert_counted(&php, "classes", r"-e wall --request-function App\Jobs\*::handle", &least);
    }
}

#[test]
fn a_backlog_of_quick_jobs_is_counted() {
    assert_counted(&needs(&[Feature::Dynamic]), "burst", r"--request-function App\Jobs\quick", &[]);
}

#[test]
fn a_secret_is_no_name_for_a_job() {
    assert_counted(
        &needs(&[Feature::Dynamic]),
        "secret",
        r"--request-function App\Jobs\serve --request-name $fallback",
        &[],
    );
}

#[test]
fn a_job_that_ends_its_worker_says_how() {
    let php = needs(&[Feature::Dynamic]);
    let failures = |how: &str| {
        let files = Scratch::default();
        let mut record = phpbpf("record -e wall --request-function job --view requests -o out.json --");
        run(record.args(php.script_words(&format!("builds/last_job.php {how}"))).current_dir(files.dir()));
        let report: Value = serde_json::from_str(&files.read("out.json")).unwrap();
        assert_eq!(route(&report, "job")["count"], 3, "{how}");
        route(&report, "job")["failures"].clone()
    };
    let fatal = json!({"fatal_error": 1});
    let expected = [json!({"exception": 1}), fatal.clone(), fatal, json!({"killed": 1}), json!({})];
    assert_eq!(["throw", "fatal", "memory", "kill", "exit"].map(failures), expected);
}

#[test]
fn without_symbols_a_running_worker_is_counted_and_a_launched_one_has_lower_bounds() {
    let php = needs(&[Feature::Static]);
    let mut worker = Process::spawn(&mut php.command("builds/on_demand.php"));
    worker.wait_for_output("waiting");
    let capture = Capture::start(&format!("-v --request-function job -p {}", worker.pid()));
    worker.send(&"\n".repeat(15));
    let report = stop_after(capture, 15).json("--view requests");
    assert_eq!([&report["counts"], &route(&report, "job")["count"]], [&json!("exact"), &json!(15)]);

    let launched = Profile::of(r"--request-function App\Jobs\quick", php.script_words("builds/jobs.php secret"));
    assert_has(&launched.run.stderr, "the first are missed");
    assert_eq!(launched.json("--view requests")["counts"], "at_least");
}

#[test]
fn a_function_that_is_never_called_is_pointed_out() {
    let profile = Profile::of("-F 999 --request-function small", needs(&[]).script_words("builds/jobs.php functions"));
    assert_has(&profile.run.stderr, "no call of a --request-function was seen");
}

#[test]
fn jobs_that_overlap_in_fibers_are_counted_and_timed() {
    let name = r"App\Jobs\suspended";
    assert_counted(
        &needs(&[Feature::Dynamic, Feature::Fibers]),
        "fibers",
        &format!("--request-function {name}"),
        &[(name, 5600.0)],
    );
}

#[test]
fn under_the_jit_jobs_have_totals_and_no_count() {
    let php = needs(&[Feature::Jit]).jit("function");
    let profile =
        Profile::of(r"-F 1999 --request-function App\Jobs\small", php.script_words("builds/jobs.php functions"));
    assert_has(&profile.run.stderr, "get totals and no count");
    let report = profile.json("--view requests");
    let row = &report["not_seen_whole"][0];
    assert_eq!(
        [&report["routes"], &row["route"], &row["count"]],
        [&json!([]), &json!(r"App\Jobs\small"), &json!(null)]
    );
    assert!(number(&row["costs"]["cpu"]["total"]) > 0.0, "{report:#}");
}

#[test]
fn a_host_that_keeps_its_script_running_has_each_request() {
    let php = needs(&[Feature::Embed, Feature::Zts]);
    let files = Scratch::default();
    let includes = ["", "main", "Zend", "TSRM"].map(|dir| format!("-I{}", php.path("include").join(dir).display()));
    let mut gcc = command(["gcc", "-O1", "-D_GNU_SOURCE", "-pthread", "-o"]);
    run(gcc.arg(files.path("host")).args(includes).arg(php.script("builds/worker_host.c")).arg(php.path("libphp.so")))
        .ok();
    let mut host = command([files.path("host"), php.script("builds/kept_worker.php")]);
    let mut host = Process::spawn(host.env("LD_LIBRARY_PATH", php.path("")));
    host.wait_for_output("waiting");

    let capture = Capture::start(&format!("-v -e wall -F 999 -p {}", host.pid()));
    host.send(&"/slow\n/user/7\n/broken\n".repeat(5));
    let profile = stop_after(capture, 15);
    let report = profile.json("--view requests");
    let expected = json!({"GET /slow": {"200": 5}, "GET /user/{n}": {"200": 5}, "GET /broken": {"500": 5}});
    assert_eq!([&json!(tally(&report, "statuses")), &report["not_seen_whole"]], [&expected, &json!([])]);
    assert!(number(&route(&report, "/slow")["p50"]) >= 29_700.0, "{report:#}");
    // Between requests it is idle.
    assert!(profile.folded.ending("frankenphp_handle_request;[wait: other]").is_empty(), "{}", profile.folded);
}
