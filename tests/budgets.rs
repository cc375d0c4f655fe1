//! `--fail-if`, and `diff --fail-above` on counts.

use std::ffi::OsString;

use crate::findings::site::{FaultySite, marked, php};
use crate::support::{Capture, Finished, Profile, Scratch, Service, assert_has, phpbpf, run};

fn judge(profile: &Profile, flags: &str, budgets: &[&str]) -> Finished {
    let mut report = phpbpf(&format!("report out.pbpf {flags}"));
    run(report.args(budgets.iter().flat_map(|budget| ["--fail-if", budget])).current_dir(profile.files.dir()))
}

fn gate(before: &Profile, after: &Profile) -> Finished {
    run(phpbpf("diff --fail-above 10%").args([before, after].map(|side| side.files.path("out.pbpf"))))
}

#[test]
fn a_route_over_its_budget_is_named_with_its_figure_and_its_line() {
    let database = Service::mariadb();
    let site = FaultySite::on(&database, "db");
    let capture = Capture::start(&format!("-e wall -p {}", site.fpm.pid()));
    for uri in ["/n-plus-one?mended", "/n-plus-one?", "/n-plus-one?mended", "/slow?", "/slow?"] {
        site.get(uri);
    }
    let profile = crate::requests::stop_after(capture, 5);

    let over = judge(&profile, "", &["queries > 59", "http > 0"]).exited(3);
    assert_has(&over.stderr, "Over budget (queries > 59): GET /n-plus-one made 60 queries, in request");
    assert_has(&over.stderr, &format!("60 of that from n_plus_one ({})", marked("loops")));
    assert_has(&over.stderr, "Within budget (http > 0)");
    assert_eq!(over.stdout, "");
    let id = over.stderr.split("in request ").nth(1).unwrap().lines().next().unwrap();
    assert_eq!(profile.json(&format!("--request {id} --view slowest"))["requests"][0]["queries"], 60);

    judge(&profile, "", &["queries > 60", "cache > 0", "p95 > 1m", "cpu > 1m", "peak-heap > 64M"]).ok();
    judge(&profile, "--url slow", &["queries > 1"]).ok();
    assert_has(&judge(&profile, "", &["p50 > 29ms"]).exited(3).stderr, "GET /slow had a p50 of");
    assert_has(&judge(&profile, "", &["peak-heap > 10k"]).exited(3).stderr, "had a peak heap of");

    for (flags, budget, cause) in [
        ("--url nowhere", "queries > 1000", "the filters keep none"),
        ("--url nowhere", "p95 > 1m", "the filters keep none"),
        ("--focus nowhere", "queries > 1000", "--focus matches no function"),
        ("--since 2099-01-01T00:00Z", "queries > 1000", "the filters keep none"),
        ("", "calls:ask > 1000", "record with `-e calls`"),
    ] {
        assert_has(&judge(&profile, flags, &[budget]).exited(1).stderr, cause);
    }
    let without_queries = site.profile("--count-requests", "/slow?", 1);
    assert_has(&judge(&without_queries, "", &["queries > 1000"]).exited(1).stderr, "queries wasn't recorded");
}

#[test]
fn a_script_is_held_to_a_budget_as_it_is_recorded() {
    let database = Service::mariadb();
    let files = Scratch::default();
    let record = |flags: &str, budget: &str, arguments: &str| {
        let mut record = phpbpf(&format!("record {flags}"));
        record.args(["--fail-if", budget, "--"]).current_dir(files.dir());
        run(record.args(php().script_words(&format!("findings/suite.php {} {arguments}", database.port))))
    };
    let over = record("", "queries > 20", "21").exited(3);
    assert_has(&over.stderr, "suite.php made 21 queries 21 of that from test_orders (");
    record("", "queries > 20", "20").ok();
    record("", "queries > 0", "0").ok();
    assert_has(&record("", "queries > 20", "0").exited(1).stderr, "no query at all was recorded");
    record("", "queries > 20", "21 7").exited(7);

    assert_has(&record("", "peak-heap > 20M", "21").exited(3).stderr, "had a peak heap of 21.");
    record("", "peak-heap > 20M", "18").ok();
    assert_has(&record("-e alloc", "peak-heap > 20M", "21").exited(3).stderr, "21.0 MiB of that from test_orders");
    record("", "p95 > 1ms", "1").exited(3);
    record("", "p95 > 1m", "1").ok();

    let called = record("", "calls:pdo::query > 20", "21").exited(3);
    assert_has(&called.stderr, "called pdo::query 21 times 21 of that from test_orders (");
    record("", "calls:PDO::query > 20", "20").ok();
    assert_has(&record("", "calls:PDO::qeury > 20", "21").exited(1).stderr, "no function named PDO::qeury");
    assert_has(&record("-e cpu", "queries > 20", "21").exited(2).stderr, "record with `-e io`");
    assert_eq!(std::fs::read_dir(files.dir()).unwrap().count(), 0);
}

#[test]
fn the_gate_of_diff_fails_on_more_queries_or_more_calls() {
    let database = Service::mariadb();
    let site = FaultySite::on(&database, "db");
    let [few, again, many] =
        ["/n-plus-one?mended", "/n-plus-one?mended", "/n-plus-one?"].map(|uri| site.profile("-e io", uri, 1));
    let risen = gate(&few, &many).exited(3);
    assert_has(&risen.stderr, "in GET /n-plus-one: queries per request, 1 to 60, most from ask (");
    assert!(!gate(&few, &again).stderr.contains("queries per request"));

    let suite = |flags, count: u32| {
        Profile::of(flags, php().script_words(&format!("findings/suite.php {} {count}", database.port)))
    };
    assert_has(
        &gate(&suite("-e io", 20), &suite("-e io", 23)).exited(3).stderr,
        "in the command: queries per run, 20 to 23",
    );
    let [before, same, after] = [20, 20, 40].map(|count| suite("-e calls", count));
    assert_has(&gate(&before, &same).ok(), "No change.");
    gate(&after, &before).ok();
    let risen = gate(&before, &after).exited(3);
    assert_has(&risen.stderr, "in the command: calls of PDO::query per run, 20 to 40");
    assert_has(&risen.stdout, "20 40 +20 +100.0% PDO::query");
}

#[test]
fn a_command_is_judged_on_the_sum_of_its_scripts_counts_and_not_on_its_servers_speed() {
    let database = Service::mariadb();
    let several = |flags, counts: &str| {
        let script = format!(r#"for count in {counts}; do "$@" {} $count; done"#, database.port);
        let shell = ["sh", "-c", &script, "sh"].map(OsString::from);
        Profile::of(flags, shell.into_iter().chain(php().script_words("findings/suite.php")).collect::<Vec<_>>())
    };
    for flags in ["-e io", "-e wall -F 999"] {
        let risen = gate(&several(flags, "2 3 10"), &several(flags, "2 3 60")).exited(3);
        assert_has(&risen.stderr, "in the command: queries per run, 15 to 65");
    }

    let none = Profile::of("-e io", php().script_words("findings/suite.php"));
    let some = several("-e io", "30");
    assert_has(&gate(&none, &some).exited(3).stderr, "queries per run, 0 to 30");
    gate(&some, &none).ok();
    judge(&none, "", &["queries > 0"]).ok();

    let [quick, slow] = [1, 10].map(|milliseconds| {
        let dsn = format!("mysql:host=127.0.0.1;port={}", database.port);
        let code = format!(
            "$db = new PDO('{dsn}', 'root'); foreach (range(1, 40) as $_) $db->exec('DO SLEEP({milliseconds}e-3)');"
        );
        Profile::of(
            "-e io",
            php().words("php").into_iter().chain(["-r", &code].map(OsString::from)).collect::<Vec<_>>(),
        )
    });
    gate(&quick, &slow).ok();
}
