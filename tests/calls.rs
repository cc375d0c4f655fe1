//! `-e calls` on real applications, against Xdebug; and its counts in each report.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;

use serde_json::Value;

use crate::alloc::common::{is_ptraced, work, worker};
use crate::io::expected::{number, with_extensions};
use crate::requests::stop_after;
use crate::routes::site::text;
use crate::support::{Capture, Fpm, Php, Profile, Scratch, Service, Signal, assert_has, command, phpbpf, run};

/// By function.
pub fn counts(report: &Value) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for row in report["functions"].as_array().unwrap() {
        *counts.entry(row["name"].as_str().unwrap().to_owned()).or_default() += row["calls"].as_u64().unwrap_or(0);
    }
    counts.retain(|_, calls| *calls > 0);
    counts
}

/// How often each function is called in a file of callgrind's format.
fn callgrind_calls(profile: &str) -> BTreeMap<String, u64> {
    let mut names = HashMap::new();
    let mut counts = BTreeMap::new();
    let mut callee = "";
    for line in profile.lines() {
        if let Some(named) = line.strip_prefix("fn=").or(line.strip_prefix("cfn=")) {
            let (id, name) = named.split_once(' ').unwrap_or((named, ""));
            callee = names.entry(id).or_insert(name);
        } else if let Some(calls) = line.strip_prefix("calls=") {
            *counts.entry(callee.to_owned()).or_default() += calls.split(' ').next().unwrap().parse::<u64>().unwrap();
        }
    }
    counts
}

/// Both spell a function alike after this. Files are one entry, and so are closures.
fn respelled(counts: BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (name, count) in counts {
        let name = name.trim_start_matches("php::").replace("->", "::");
        let name = match name.split(['(', ':']).next().unwrap() {
            _ if name.contains("{closure") => "closures",
            "include" | "require" | "include_once" | "require_once" | "{main}" => "files",
            _ if name.starts_with('/') => "files",
            _ => name.split(['(', '{']).next().unwrap().trim_end_matches(':'),
        };
        *sums.entry(name.to_owned()).or_default() += count;
    }
    sums
}

#[track_caller]
fn assert_as_in_xdebug(php: &Php, line: &str, least: u64) {
    let files = Scratch::default();
    let xdebug = php.clone().xdebug("profile").set(format!("xdebug.output_dir={}", files.dir().display()));
    run(&mut xdebug.set("xdebug.profiler_output_name=out").set("xdebug.use_compression=0").command(line)).ok();
    let mut theirs = respelled(callgrind_calls(&files.read("out")));

    let profile = Profile::of("-e calls", php.script_words(line));
    let mut ours = respelled(counts(&profile.json("")));
    // Xdebug's file has calls only from a function, and PHP itself calls these.
    for (stack, count) in profile.folded.filter(|stack| stack.len() == 2 && stack[0] == "[shutdown]").0 {
        *theirs.entry(stack[1].clone()).or_default() += count;
    }
    // PHP gives no frame to a file that only declares things. PHP-Parser calls `ini_set` more where Xdebug is.
    for name in ["files", "ini_set"] {
        assert!(ours.remove(name) <= theirs.remove(name), "{name}");
    }
    let differences: BTreeMap<_, _> = (ours.keys().chain(theirs.keys()))
        .map(|name| (name, [ours.get(name), theirs.get(name)]))
        .filter(|(_, [ours, theirs])| ours != theirs)
        .collect();
    assert!(differences.is_empty(), "ours and Xdebug's differ: {differences:?}\n{}", profile.closing);
    assert!(ours.values().sum::<u64>() >= least, "{}", profile.closing);
}

#[test]
fn php_parser_has_the_counts_of_xdebugs_profiler() {
    assert_as_in_xdebug(&with_extensions(Php::named("system"), "ctype tokenizer"), "calls/parse.php", 20_000);
}

#[test]
fn a_wordpress_page_has_the_counts_of_xdebugs_profiler() {
    let database = Service::mariadb();
    let php = with_extensions(Php::named("system"), "ctype mbstring mysqlnd mysqli");
    let line = |task| format!("heap/wordpress.php {} {task}", database.socket().display());
    // The first page fills caches in the database.
    for task in ["install", "serve"] {
        run(&mut php.command(&line(task))).ok();
    }
    assert_as_in_xdebug(&php, &line("serve"), 50_000);
}

fn items(count: u32) -> Vec<OsString> {
    Php::named("system").script_words(&format!("calls/items.php {count}"))
}

fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["functions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("{report:#}"))
}

#[test]
fn counts_are_in_the_table_the_tree_and_callgrind_and_have_no_times() {
    let profile = Profile::of("-e calls", items(25));
    assert_has(&text(&profile, ""), "Calls With callees Function");
    assert_has(&text(&profile, ""), "items.php:20");
    let tree = profile.json("--view tree");
    assert_eq!(tree["tree"].as_array().unwrap().iter().find(|row| row["name"] == "work").unwrap()["calls"], 25);

    let callgrind = callgrind_calls(&text(&profile, "--format callgrind"));
    assert_eq!([callgrind["handle"], callgrind["item"], callgrind["getrusage"]], [1, 25, 2]);
    for (flags, cause) in
        [("--view requests", "about time"), ("--format chrome", "has none"), ("--metric cpu", "no cpu metric")]
    {
        let refused = run(phpbpf(&format!("report out.pbpf -o - {flags}")).current_dir(profile.files.dir()));
        assert!(refused.status != 0 && refused.stderr.contains(cause), "{refused:?}");
    }
}

#[test]
fn allocations_and_calls_together_fill_memprofs_array() {
    let profile = Profile::of("-e alloc,calls", items(25));
    assert!(!profile.closing.contains("inexact") && !profile.closing.contains("lost"), "{}", profile.closing);
    let root = profile.json("--view tree");
    let script = Php::named("system").script("calls/items.php");
    let item =
        &root["called_functions"][script.to_str().unwrap()]["called_functions"]["handle"]["called_functions"]["item"];
    let repeat = &item["called_functions"]["str_repeat"];
    assert_eq!([&item["calls"], &repeat["calls"], &repeat["blocks_count"]], [25; 3], "{root:#}");
    assert_eq!(item["called_functions"]["work"]["calls"], 25);
}

/// `own` is what the script says that an item took.
#[track_caller]
fn assert_time_of_one(timed: &Profile, counted: &Profile, own: f64) {
    let other = counted.files.path("out.pbpf");
    let report = timed.json(&other.display().to_string());
    let item = function(&report, "item");
    let error = 5.0 / number(&item["total_samples"]).sqrt();
    assert!((number(&item["total_per_call"]) / own - 1.0).abs() <= error, "not {own}: {item:#}");
    assert_has(&text(timed, &other.display().to_string()), "Calls One call Function");
}

#[test]
fn a_sampled_script_and_its_counts_give_the_time_of_one_call() {
    let timed = Profile::of("-F 999", items(400));
    assert_time_of_one(&timed, &Profile::of("-e calls", items(400)), timed.run.stdout.parse().unwrap());
}

#[test]
fn a_wait_has_the_calls_of_the_function_that_waits() {
    let naps = || Php::named("system").script_words("calls/naps.php");
    let timed = Profile::of("-e wall -F 999", naps());
    let counted = Profile::of("-e calls", naps());
    let report = timed.json(&counted.files.path("out.pbpf").display().to_string());
    let sleep = function(&report, "usleep [wait: sleep]");
    assert_eq!(sleep["calls"], 100);
    let own: f64 = timed.run.stdout.parse().unwrap();
    assert!((4000.0..own * 1.1).contains(&number(&sleep["total_per_call"])), "not {own}: {sleep:#}");
}

#[test]
fn a_few_counted_requests_are_scaled_to_the_many_that_were_timed() {
    let fpm = Fpm::start(&Php::named("system"), "");
    let capture = Capture::start(&format!("-F 999 --count-requests -p {}", fpm.pid()));
    let own: f64 = (0..20).map(|_| fpm.get("calls/items.php?n=20").parse::<f64>().unwrap() / 20.0).sum();
    let timed = stop_after(capture, 20);
    let capture = Capture::start(&format!("-e calls --requests 2 -p {}", fpm.pid()));
    capture.process.wait_until("two requests", || {
        !fpm.get("calls/items.php?n=20").is_empty() && capture.process.status().is_some()
    });
    let counted = capture.wait();
    assert_time_of_one(&timed, &counted, own);

    let both = format!("{} --format callgrind", counted.files.path("out.pbpf").display());
    assert_eq!(callgrind_calls(&text(&timed, &both))["item"], 400);
    let page = text(&timed, &format!("{} --format html", counted.files.path("out.pbpf").display()));
    timed.files.write("both.html", page);
    crate::browsers::drive("calls.mjs", timed.files.dir());
}

#[test]
fn a_running_worker_is_counted_from_the_attach_on() {
    let mut worker = worker(&Php::named("system"));
    work(&mut worker, 7);
    let capture = Capture::start(&format!("-e calls -p {}", worker.pid()));
    work(&mut worker, 40);
    let counts = counts(&capture.stop().json(""));
    assert_eq!([counts["churn"], counts["remember"]], [40, 40]);
}

#[test]
fn a_stopped_phpbpf_leaves_no_watchpoint_at_work_and_reports_the_gap() {
    let mut worker = worker(&Php::named("system"));
    let capture = Capture::start(&format!("-e calls --duration 10m -p {}", worker.pid()));
    work(&mut worker, 5);
    capture.process.signal(Signal::STOP);
    worker.wait_until("the worker to be let go", || !is_ptraced(worker.pid()));
    work(&mut worker, 100);
    capture.process.signal(Signal::CONT);
    capture.process.wait_for_output("PHP ran on unwatched");
    let profile = capture.stop();
    assert_has(&profile.closing, "while phpbpf was stopped or starved");
    assert_eq!(counts(&profile.json(""))["churn"], 5);
}

#[test]
fn a_child_and_a_wrapped_command_are_counted_too() {
    let code = "function f() {} f(); if (!pcntl_fork()) { f(); f(); exit; } pcntl_wait($status); f();";
    let mut words = command(["sh", "-c", "\"$@\"; \"$@\"", "sh"]);
    words.args(Php::named("system").words("php")).args(["-r", code]);
    let profile = Profile::of("-e calls", [words.get_program()].into_iter().chain(words.get_args()));
    assert_eq!(counts(&profile.json(""))["f"], 8, "{}", profile.closing);
}

#[test]
fn it_has_the_guards_of_allocation_tracing() {
    for (line, cause) in [
        ("record -e calls", "needs a target"),
        ("record -e calls,cpu -p 1", "a run of its own"),
        ("record -e calls --sample-bytes 4k -p 1", "needs -e alloc"),
        ("top -e calls -p 1", "only record counts calls"),
    ] {
        assert_has(&run(&mut phpbpf(line)).exited(2).stderr, cause);
    }
}
