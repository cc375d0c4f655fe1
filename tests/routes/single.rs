//! Statuses, deaths, single requests and busy pools, with no framework.

use std::os::unix::fs::MetadataExt;
use std::thread;

use serde_json::{Value, json};

use super::site::{Site, copy_of, tally, text};
use crate::io::expected::number;
use crate::requests::{route, stop_after};
use crate::support::{Capture, assert_has, phpbpf, run};

#[test]
fn statuses_are_those_that_nginx_logs() {
    let files = copy_of("plain");
    let paths = "/fine /code /line /status /moved /late /exit /warning /thrown /memory /half";
    let requests: Vec<_> = paths.split(' ').map(|path| format!("GET {path}")).collect();
    let visits: Vec<_> = requests.iter().map(String::as_str).zip(paths.split(' ')).collect();
    Site::start(&files.path("app"), "").assert_routes("--count-requests", &visits);
}

#[test]
fn the_sites_of_one_pool_are_told_apart_and_paths_are_decoded() {
    let files = copy_of("plain");
    let visits = [
        ("GET /men%C3%BC -H Host:one.example", "one.example/menü"),
        ("GET /men%C3%BC -H Host:TWO.example:80", "two.example/menü"),
    ];
    let profile = Site::start(&files.path("app"), "").assert_routes("--count-requests", &visits);
    assert_eq!(tally(&profile.json("--view requests --on-route two.example"), "statuses").len(), 1);
}

#[test]
fn the_slowest_requests_come_first_and_an_id_narrows_any_report() {
    let files = copy_of("plain");
    let site = Site::start(&files.path("app"), "");
    let capture = Capture::start(&format!("-e wall -F 999 -p {}", site.fpm.pid()));
    ["GET /user/7/ann@shop.example", "GET /sleep", "POST /timeout"].into_iter().for_each(|request| site.send(request));
    let profile = stop_after(capture, 3);

    let report = profile.json("--view slowest");
    let find = |route| report["requests"].as_array().unwrap().iter().find(|row| row["route"] == route).unwrap();
    let lengths: Vec<_> = report["requests"].as_array().unwrap().iter().map(|row| number(&row["length"])).collect();
    assert!(lengths.len() == 3 && lengths.is_sorted_by(|a, b| a >= b), "{report:#}");
    let facts = ["method", "status", "failure", "queries"].map(|field| &find("/timeout")[field]);
    assert_eq!(facts, [&json!("POST"), &json!(500), &json!("timeout"), &json!(0)]);

    assert_eq!(find("/user/{n}/{email}")["path"], "/user/7/{email}");
    run(phpbpf("report out.pbpf --view slowest -o slowest.txt").current_dir(profile.files.dir())).ok();
    assert_eq!(profile.files.path("slowest.txt").metadata().unwrap().mode() & 0o777, 0o600);

    assert_eq!(tally(&profile.json("--view requests --on-route site.example"), "statuses").len(), 3);

    let only = format!("--request {}", find("/sleep")["id"].as_str().unwrap());
    assert_eq!(tally(&profile.json(&format!("--view requests {only}")), "statuses").len(), 1);
    assert_eq!(profile.report(&only).total(), profile.report("--url ^/sleep").total());
    let waterfall = profile.json(&format!("--view waterfall {only}"));
    let steps = waterfall["steps"].as_array().unwrap();
    assert_eq!(steps.iter().map(|step| number(&step["length"])).sum::<f64>(), number(&find("/sleep")["length"]));
    let is_sleep = |step: &Value| step["text"] == "usleep [wait: sleep]" && number(&step["length"]) > 290_000.0;
    assert!(steps.iter().any(is_sleep), "{waterfall:#}");

    let refusal = |flags| run(phpbpf(&format!("report out.pbpf {flags}")).current_dir(profile.files.dir())).stderr;
    assert_has(&refusal("--request 0123456789"), "no request has the id 0123456789");
    assert_has(&refusal("--view waterfall"), "--request");
}

#[test]
fn a_request_whose_worker_is_killed_is_counted() {
    let files = copy_of("plain");
    let site = Site::start(&files.path("app"), "request_terminate_timeout = 1");
    files.write("app/stuck.php", "<?php sleep(100);");
    let capture = Capture::start(&format!("-e wall -p {}", site.fpm.pid()));
    site.send("GET /stuck.php");
    let report = stop_after(capture, 1).json("--view requests");
    let row = route(&report, "/stuck.php");
    assert_eq!([&row["errors"], &row["failures"], &row["statuses"]], [&json!(1), &json!({"killed": 1}), &json!({})]);
}

#[test]
fn a_pool_with_no_free_worker_is_reported() {
    let files = copy_of("plain");
    let site = Site::start(&files.path("app"), "");
    let profile = |clients: usize| {
        let capture = Capture::start(&format!("-e wall -p {}", site.fpm.pid()));
        thread::scope(|scope| (0..clients).for_each(|_| drop(scope.spawn(|| site.send("GET /sleep")))));
        stop_after(capture, clients)
    };
    assert_eq!(profile(1).json("--view requests")["no_free_worker"], json!([]));

    let busy = profile(6);
    let report = busy.json("--view slowest");
    let spans =
        report["requests"].as_array().unwrap().iter().map(|row| (number(&row["start"]), number(&row["length"])));
    let spans: Vec<_> = spans.map(|(start, length)| start..start + length).collect();
    let shared = |(index, a): (usize, &std::ops::Range<f64>)| {
        spans[..index].iter().map(|b| (a.end.min(b.end) - a.start.max(b.start)).max(0.0)).sum::<f64>()
    };
    // The pool has two workers. Breaks of under 2 ms between requests don't count.
    let both_busy: f64 = spans.iter().enumerate().map(shared).sum();
    let full = &report["no_free_worker"][0];
    assert!(full["workers"] == 2 && (number(&full["time"]) - both_busy).abs() < 12_000.0, "{both_busy}: {report:#}");
    assert_has(&text(&busy, "--view requests"), &format!("Pool {} had no free worker for", site.fpm.pool(0)));
}
