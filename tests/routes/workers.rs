//! The workers that are recognised with no flag: Debian's Laravel and Messenger, and stand-ins for Octane and RoadRunner.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde_json::{Value, json};

use super::site::{copy_of, php, tally};
use crate::io::expected::number;
use crate::requests::{route, stop_after};
use crate::support::{Capture, Process, Profile, Scratch, Service, command, run};

const FLAGS: &str = "-v -e wall -F 999";

/// Each route's count and errors.
#[track_caller]
pub fn counts(report: &Value) -> BTreeMap<&str, [u64; 2]> {
    assert_eq!(report["counts"], "exact", "{report:#}");
    let rows = report["routes"].as_array().unwrap().iter();
    rows.map(|row| (row["route"].as_str().unwrap(), ["count", "errors"].map(|key| row[key].as_u64().unwrap())))
        .collect()
}

/// Both applications run five rounds of the same jobs.
#[track_caller]
fn assert_jobs(profile: &Profile, namespace: &str) {
    let report = profile.json("--view requests");
    let [resize, mail, charge] = ["Resize", "Mail", "Charge"].map(|class| format!(r"{namespace}\{class}"));
    let expected = BTreeMap::from([(&*resize, [5, 0]), (&*mail, [15, 0]), (&*charge, [5, 5])]);
    assert_eq!(counts(&report), expected, "{}", profile.run.stderr);
    assert!(number(&route(&report, &resize)["p50"]) >= 19_800.0, "{report:#}");
    let asleep = profile.report("--group-by url").ending("[wait: sleep]");
    assert_eq!(
        asleep.with(&format!("[url {resize}]")).total(),
        asleep.filter(|stack| stack.iter().any(|frame| frame.starts_with(&resize))).total()
    );
}

fn words(files: &Scratch, line: &str) -> Vec<OsString> {
    let mut line = line.split(' ');
    let script = files.path(line.next().unwrap());
    php().words("php").into_iter().chain([script.into()]).chain(line.map(OsString::from)).collect()
}

#[test]
fn laravels_queue_worker_has_a_row_for_each_job_from_its_launch() {
    let files = copy_of("laravel");
    run(&mut command(words(&files, "app/artisan fill"))).ok();
    let profile = Profile::of(FLAGS, words(&files, "app/artisan queue:work --stop-when-empty --sleep=0"));
    assert_eq!(profile.run.stdout.matches("Processing:").count(), 25);
    assert_jobs(&profile, r"App\Jobs");
}

#[test]
fn laravels_queue_worker_is_recognised_while_it_is_idle() {
    let files = copy_of("laravel");
    let redis = Service::redis();
    let artisan = |line| {
        let mut artisan = command(words(&files, &format!("app/artisan {line}")));
        artisan.env("REDIS_PORT", redis.port.to_string());
        artisan
    };
    run(&mut artisan("fill")).ok();
    let worker = Process::spawn(&mut artisan("queue:work --sleep=0.05"));
    worker.wait_until("the first jobs", || worker.stdout().matches("Failed:").count() == 5);
    let capture = Capture::start(&format!("{FLAGS} -p {}", worker.pid()));
    run(&mut artisan("fill")).ok();
    let profile = stop_after(capture, 25);
    assert_jobs(&profile, r"App\Jobs");
    assert!(profile.folded.with(r"Illuminate\Queue\Worker::sleep").ending("[wait: sleep]").is_empty());
}

#[test]
fn messenger_has_a_row_for_each_class_of_message() {
    let files = copy_of("symfony");
    let mut capture = Capture::launch(FLAGS, words(&files, "app/bin/console messenger:consume inbox"));
    capture.process.send(&"Resize\nMail\nMail\nMail\nCharge\n".repeat(5));
    assert_jobs(&capture.wait(), "App");
}

/// Sends each request to a worker that is already running.
fn serve(line: &str, requests: &[&str]) -> Value {
    let mut worker = Process::spawn(&mut php().command(line));
    worker.wait_for_output("ready");
    let capture = Capture::start(&format!("{FLAGS} -p {}", worker.pid()));
    worker.send(&(requests.join("\n") + "\n"));
    let report = stop_after(capture, requests.len()).json("--view requests");
    assert_eq!(report["counts"], "exact", "{report:#}");
    report
}

#[test]
fn octane_has_laravels_routes_and_statuses() {
    let files = copy_of("laravel");
    let requests =
        ["GET /products/hat", "GET /products/shoe?size=9", "GET /.env", "GET /checkout", "POST /products/hat"];
    let report = serve(&format!("sites/workers/octane.php {}", files.path("app").display()), &requests);
    let expected = json!({
        "GET /products/{slug}": {"200": 2}, "POST /products/{slug}": {"200": 1},
        "GET [not found]": {"404": 1}, "GET /checkout": {"500": 1},
    });
    assert_eq!(json!(tally(&report, "statuses")), expected);
}

#[test]
fn a_request_of_roadrunners_lasts_from_one_wait_to_the_next() {
    let requests = ["GET http://a.example/slow?key=1", "GET http://a.example/user/7", "PUT http://a.example/broken"];
    let report = serve("sites/workers/roadrunner.php", &requests.repeat(3));
    let expected = json!({"GET /slow": {"200": 3}, "GET /user/{n}": {"200": 3}, "PUT /broken": {"500": 3}});
    assert_eq!(json!(tally(&report, "statuses")), expected);
    assert!(number(&route(&report, "/slow")["p50"]) >= 29_700.0, "{report:#}");
}
