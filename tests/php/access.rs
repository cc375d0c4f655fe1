//! `-e access`, against a script that uses its objects in known ways.

use serde_json::Value;

use super::common::Mode;
use super::features::{Feature, needs};
use crate::support::{Capture, Fpm, Php, Process, Profile, Signal, assert_has, phpbpf, run};

fn start(php: &Php, work: &str) -> Process {
    let process = Process::spawn(&mut php.command(&format!("access.php {work}")));
    process.wait_for_output("ready");
    process
}

/// Watches until the view, drawn from the recording so far, has enough. `meanwhile` makes load.
fn watch(flags: &str, meanwhile: impl Fn(), has_enough: impl Fn(&Value) -> bool) -> (Profile, Value) {
    let capture = Capture::start(&format!("-e access --duration 5m {flags}"));
    capture.process.wait_until("enough turns", || {
        meanwhile();
        let view = run(phpbpf("report --view access --format json").arg(capture.recording())).stdout;
        serde_json::from_str::<Value>(&view).is_ok_and(|view| view["classes"].get(0).is_some_and(&has_enough))
    });
    let profile = capture.stop();
    let view = profile.json("--view access");
    (profile, view)
}

fn field<'a>(class: &'a Value, name: &str) -> &'a Value {
    let mut fields = class["fields"].as_array().unwrap().iter();
    fields.find(|field| field["name"] == name).unwrap_or(&Value::Null)
}

fn figure(class: &Value, name: &str, key: &str) -> f64 {
    field(class, name)[key].as_f64().unwrap_or(0.0)
}

fn has_seen_an_order(class: &Value) -> bool {
    let is_seen = |name| figure(class, name, "seen") >= 150.0;
    ["$thrice", "$once", "$written"].into_iter().all(is_seen) && figure(class, "$never", "turns") > 2.0
}

#[track_caller]
fn assert_three_to_one(order: &Value) {
    let ratio = figure(order, "$thrice", "reads") / figure(order, "$once", "reads");
    assert!((2.6..3.4).contains(&ratio), "{ratio} in {order}");
    assert_eq!([&field(order, "$never")["seen"], &field(order, "$never (type)")["seen"]], [0, 0], "{order}");
}

pub fn assert_accesses_are_counted(php: &Php) {
    let script = start(php, "steady");
    let (profile, view) = watch(&format!(r"--class \shop\RECORD -p {}", script.pid()), || (), has_seen_an_order);
    assert_has(&script.wait().ok(), "done");
    let order = &view["classes"][0];
    assert_eq!((&order["name"], &field(order, "$once")["offset"]), (&r"Shop\Order".into(), &56.into()));
    assert_three_to_one(order);

    let kinds = |name| ["reads", "writes", "refcount_writes"].map(|kind| figure(order, name, kind) > 0.0);
    assert_eq!(kinds("$thrice"), [true, false, false], "{order}");
    assert_eq!(kinds("$written"), [false, true, false], "{order}");
    assert_eq!(kinds("reference count")[1..], [false, true], "{order}");
    let ratio = figure(order, "$written", "writes") / figure(order, "$once", "reads");
    assert!((0.85..1.15).contains(&ratio), "{ratio} in {order}");

    let folded = &profile.folded;
    for (name, kind, stack) in [
        ("$thrice", "reads", r"Shop\steady;Shop\read;Shop\Record::look;[read];[Shop\Order: $thrice]"),
        ("$written", "writes", r"Shop\steady;Shop\write;[write];[Shop\Order: $written]"),
    ] {
        assert_eq!(folded.ending(stack).total() as f64, figure(order, name, kind), "{folded}");
    }
    assert_eq!(order["refcount_writes"], folded.with("[refcount write]").total());
}

#[test]
fn properties_used_three_to_one_to_none_are_reported_so() {
    for (_, php) in Mode::interpreted(&Php::under_test()) {
        assert_accesses_are_counted(&php);
    }
}

#[test]
fn the_next_tenant_of_a_freed_object_adds_nothing() {
    let script = start(&Php::under_test(), "reuse");
    let has_enough = |class: &Value| class["freed"].as_u64() >= Some(100) && figure(class, "$used", "seen") > 0.0;
    let (profile, view) = watch(&format!(r"--class Shop\Brief -p {}", script.pid()), || (), has_enough);
    script.wait().ok();
    assert!(profile.folded.with(r"Shop\tenant").is_empty(), "{}", profile.folded);
    assert_eq!(view["classes"].as_array().unwrap().len(), 1);
    assert_eq!(field(&view["classes"][0], "$never")["seen"], 0, "{view}");
}

#[test]
fn an_unknown_class_is_an_error_that_names_the_nearest() {
    let script = start(&Php::under_test(), "steady");
    let said = run(&mut phpbpf(&format!("record -e access --class Oder --duration 1s -o - -p {}", script.pid())));
    let said = said.exited(1).stderr;
    assert_has(&said, "no live object of class Oder was found");
    assert_has(&said, r"the nearest that had objects: Shop\Order");
}

#[test]
fn a_pool_s_objects_are_picked_by_size() {
    let fpm = Fpm::start(&needs(&[Feature::Fpm]), "pm.max_requests = 10");
    let load = || (0..5).for_each(|_| assert_has(&fpm.get("access.php"), "done"));
    // 40 bytes and four properties make 104, for which PHP takes 112.
    let (profile, view) = watch(&format!("--size 112 --pool {}", fpm.pool(0)), load, has_seen_an_order);
    assert_three_to_one(&view["classes"][0]);
    // An access at a request's very edge can lack its URL.
    assert!(profile.report("--url ^/access.php").total() * 100 >= profile.folded.total() * 95, "{}", profile.folded);
}

#[test]
fn it_warns_sets_a_time_limit_and_leaves_nothing_when_killed() {
    let script = start(&Php::under_test(), "steady");
    let capture = Capture::start(&format!(r"-e access --class Shop\Order -p {}", script.pid()));
    let said = capture.process.stderr();
    let (warning, announcement) = said.split_once("Profiling").unwrap();
    assert_has(warning, "slower");
    assert_has(announcement, "for 30s");
    capture.process.wait_until("a watchpoint to fire", || capture.recording().metadata().unwrap().len() > 300);
    capture.process.stop(Signal::KILL);

    // Another capture needs three of the four debug registers, so the first's are free.
    watch(&format!(r"--class Shop\Order -p {}", script.pid()), || (), |order| order["reads"].as_u64() > Some(0));
    assert_has(&script.wait().ok(), "done");
}
