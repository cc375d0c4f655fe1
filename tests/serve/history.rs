//! Finding out afterwards: the page of any range, and what a full directory keeps.

use std::path::Path;
use std::thread;

use serde_json::{Value, json};

use super::shop::Shop;
use crate::routes::site::php;
use crate::routes::wordpress::WordPress;
use crate::support::{Folded, Process, Scratch, Serve, Signal, assert_has, command, phpbpf, run, wait_for, wait_until};
use crate::{browsers, html_data};

fn page(serve: &Serve, query: &str) -> Value {
    serde_json::from_str(&html_data::unpack(&serve.get(&format!("/?{query}")))).unwrap()
}

/// The numbers of requests, of errors and of slow requests.
fn totals(page: &Value) -> [u64; 3] {
    let bars = page["history"]["bars"].as_array().unwrap();
    ["requests", "errors", "slow"].map(|field| bars.iter().map(|bar| bar[field].as_u64().unwrap()).sum())
}

fn wait_for_requests(serve: &Serve, requests: u64) {
    wait_for("the requests", || match totals(&page(serve, "since=1h")) {
        [seen, ..] if seen == requests => Ok(()),
        seen => Err(format!("{seen:?}\n{}", serve.process.stderr())),
    });
}

fn view(directory: &Path, flags: &str) -> Value {
    serde_json::from_str(&run(phpbpf(&format!("report --format json {flags}")).arg(directory)).ok()).unwrap()
}

#[test]
fn a_table_lock_is_found_afterwards_from_the_page_with_its_statement_and_its_line() {
    let wordpress = WordPress::start();
    let files = Scratch::default();
    let flags = format!("--pool {} --dir {}", wordpress.site.fpm.pool(0), files.path("recordings").display());
    let serve = Serve::start(&flags);
    (0..5).for_each(|_| wordpress.site.send("GET /first/"));

    let script = "$database = new mysqli('localhost', 'root', '', 'test', 0, $argv[1]);
        $database->query('LOCK TABLES wp_posts WRITE');
        echo 'locked';
        $waiting = 'SELECT 1 FROM information_schema.processlist WHERE state LIKE \"%lock\"';
        while ($database->query($waiting)->num_rows < 2) usleep(10000);
        usleep(3600000);";
    let lock = Process::spawn(command(php().words("php")).args(["-r", script]).arg(wordpress.database.socket()));
    lock.wait_until("the lock", || lock.stdout().contains("locked"));
    thread::scope(|scope| drop([(); 2].map(|()| scope.spawn(|| wordpress.site.send("GET /first/")))));
    (0..5).for_each(|_| wordpress.site.send("GET /"));
    wait_for_requests(&serve, 12);
    serve.process.stop(Signal::TERM).exited(0);

    // Nothing of it is in this one's memory.
    let serve = Serve::start(&flags);
    assert_eq!(totals(&page(&serve, "since=1h"))[..2], [12, 0]);
    let source = std::fs::read_to_string("/usr/share/wordpress/wp-includes/class-wp-query.php").unwrap();
    let sends = |(_, line): &(usize, &str)| line.contains("$wpdb->get_results( $this->request )");
    let lines: Vec<_> = source.lines().enumerate().filter(sends).map(|(index, _)| index + 1).collect();
    files.write("facts.json", json!({ "url": format!("http://{}/", serve.address), "lines": lines }).to_string());
    browsers::drive("history.mjs", files.dir());
}

#[test]
fn a_range_has_its_own_requests_and_a_wrong_one_is_explained() {
    let shop = Shop::start();
    let serve = Serve::start(&shop.target());
    (0..4).for_each(|_| shop.get("/early"));
    wait_for_requests(&serve, 4);
    let middle = jiff::Timestamp::now();
    shop.get("/late?status=500");
    shop.get("/late/7");
    wait_for_requests(&serve, 6);
    for (query, expected) in [
        (format!("until={middle}"), [4, 0]),
        (format!("since={middle}"), [2, 1]),
        ("route=GET+/late".to_owned(), [1, 1]),
        ("route=none-such".to_owned(), [0, 0]),
        ("since=2020-01-01&until=2020-01-02".to_owned(), [0, 0]),
        ("since=2020-01-01&until=9999-01-01".to_owned(), [6, 1]),
        ("since=9000-01-01&until=9999-01-01".to_owned(), [0, 0]),
    ] {
        assert_eq!(totals(&page(&serve, &query))[..2], expected, "{query}");
    }
    let facts = &page(&serve, "route=GET+/early")["about"]["facts"];
    assert!(facts.as_array().unwrap().contains(&json!(["Requests", "4"])), "{facts}");
    for (query, status, message) in [
        ("since=yesterday", 400, "since is no time; give an age such as 10m"),
        ("since=1h&until=2h", 400, "since must come before until"),
        ("sinse=1h", 400, "sinse is no parameter; there are since, until"),
        ("request=nonsense", 400, "a request's id has 10"),
        ("request=0123456789", 404, "that request is no longer held"),
    ] {
        let answer = serve.ask(&format!("/?{query}"), &[]);
        assert_eq!(answer.status, status, "{query}");
        assert_has(&answer.body, message);
    }
}

#[test]
fn a_request_that_spans_recordings_is_one_request_with_all_its_calls() {
    let shop = Shop::start();
    let directory = shop.files.path("recordings");
    // A recording lasts an eighth of that.
    let serve = Serve::start(&format!("{} --keep 8s --dir {}", shop.target(), directory.display()));
    shop.get("/report?orders=7&report=2.5");
    wait_for_requests(&serve, 1);
    serve.process.stop(Signal::TERM).exited(0);
    assert!(std::fs::read_dir(&directory).unwrap().count() >= 3);
    let slowest = view(&directory, "--view slowest");
    let [request] = &slowest["requests"].as_array().unwrap()[..] else { panic!("{slowest:#}") };
    assert_eq!([&request["seen_whole"], &request["queries"]], [&json!(true), &json!(8)], "{request:#}");
}

/// The name and the figures of each row of a section of the history.
fn rows(page: &Value, title: &str) -> Vec<(String, Value)> {
    let sections = page["history"]["sections"].as_array().unwrap().iter().filter(|section| section["title"] == title);
    let rows = sections.flat_map(|section| section["tables"][0]["rows"].as_array().unwrap());
    rows.map(|row| (row["name"].as_str().unwrap().to_owned(), row.clone())).collect()
}

#[test]
fn a_stuck_request_is_listed_while_it_is_under_way_and_keeps_its_route_from_file_to_file() {
    let wordpress = WordPress::start();
    let files = Scratch::default();
    let directory = files.path("recordings");
    // A recording lasts an eighth of that.
    let flags = format!("--pool {} --dir {}", wordpress.site.fpm.pool(0), directory.display());
    let serve = Serve::start(&format!("{flags} --keep 24s"));
    let mut middle = jiff::Timestamp::now();
    thread::scope(|scope| {
        scope.spawn(|| wordpress.site.send("GET /first/?sleep=5"));
        let stuck = wait_for("it to be listed", || rows(&page(&serve, ""), "Under way").pop().ok_or_else(String::new));
        assert!(stuck.0 == "single-post" && stuck.1["cells"][1].as_str().unwrap().starts_with('≥'), "{stuck:?}");
        middle = jiff::Timestamp::now();
    });
    wait_for_requests(&serve, 1);
    serve.process.stop(Signal::TERM).exited(0);

    let serve = Serve::start(&flags);
    let all = page(&serve, "since=1h");
    let [(route, row)] = &rows(&all, "Slowest requests")[..] else { panic!("{}", all["history"]["sections"]) };
    assert!(route == "GET single-post" && rows(&all, "Under way").is_empty(), "{}", all["history"]["sections"]);
    assert_eq!(rows(&page(&serve, &format!("since=1h&until={middle}")), "Under way").len(), 1);
    // Its own page has all of it, whichever part of it the range has.
    let id = row["link"]["request"].as_str().unwrap();
    let [early, late] = [format!("until={middle}"), format!("since={middle}")]
        .map(|range| page(&serve, &format!("{range}&request={id}"))["requests"]["byId"][id]["facts"].clone());
    assert!(early == late && early.as_array().unwrap().contains(&json!(["Status", "200"])), "{early} {late}");
    // A report of part of it doesn't pass for the whole.
    assert_eq!(view(&directory, &format!("--view slowest --since {middle}"))["requests"][0]["seen_whole"], false);
}

#[test]
fn requests_whose_calls_were_not_recorded_change_no_mean() {
    let shop = Shop::start();
    let directory = shop.files.path("recordings");
    for flags in ["-e cpu --count-requests", ""] {
        let serve = Serve::start(&format!("{flags} {} --dir {}", shop.target(), directory.display()));
        (0..3).for_each(|_| shop.get("/orders?orders=5"));
        serve.process.stop(Signal::TERM).exited(0);
    }
    assert_eq!(crate::requests::route(&view(&directory, "--view requests"), "/orders")["queries"]["per_request"], 5.0);
}

#[test]
fn a_full_directory_thins_ordinary_requests_and_keeps_the_others_and_every_total() {
    const MAX_DISK: u64 = 192 << 10;
    let shop = Shop::start();
    let [small, large] = ["small", "large"].map(|name| shop.files.path(name));
    let serve = Serve::start(&format!("{} --max-disk {MAX_DISK} --dir {}", shop.target(), small.display()));
    shop.get("/report?orders=7&report=1.1");
    shop.get("/pay?orders=3&status=500");

    // Each recording is copied before it can be thinned, and is the truth about itself.
    std::fs::create_dir(&large).unwrap();
    let socket = shop.database.socket().display().to_string();
    let mut sent = 0;
    let copy = || {
        for file in std::fs::read_dir(&small)
            .unwrap()
            .flatten()
            .filter(|file| file.path().extension().unwrap_or_default() == "pbpf")
        {
            let bytes = std::fs::read(file.path()).unwrap();
            let kept = large.join(file.file_name());
            if std::fs::read(&kept).ok().is_none_or(|earlier| bytes.starts_with(&earlier)) {
                std::fs::write(kept, bytes).unwrap();
            }
        }
    };
    let size = |directory: &Path| -> u64 {
        std::fs::read_dir(directory).unwrap().flatten().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
    };
    while size(&large) < 2 * MAX_DISK {
        (0..40).for_each(|id| shop.get(&format!("/orders/{id}?orders=100")));
        sent += 40;
        // One write of phpbpf's must be small beside the directory.
        serve.wait_for_metric(
            &format!(r#"phpbpf_service_calls_total{{kind="sql",service="{socket}"}}"#),
            100.0 * sent as f64,
        );
        copy();
    }
    wait_for_requests(&serve, sent + 2);
    wait_until("room", || size(&small) <= MAX_DISK);
    serve.process.stop(Signal::TERM).exited(0);
    copy();

    let [thin, whole] = [&small, &large].map(|directory| view(directory, "--view requests"));
    assert!(thin["losses"]["thinned"].as_u64().unwrap() > sent / 3 && whole["losses"].get("thinned").is_none());
    let figures = |report: &Value| {
        let mut routes = report["routes"].clone();
        for route in routes.as_array_mut().unwrap() {
            route.as_object_mut().unwrap().retain(|field, _| !field.starts_with("hottest_path"));
        }
        routes
    };
    assert_eq!(figures(&thin), figures(&whole));
    assert_eq!(crate::requests::route(&thin, "/orders/{n}")["queries"]["count"], 100 * sent);
    for flags in ["--view waterfall --request slowest", "--view waterfall --request slowest --on-route /pay"] {
        assert_eq!(view(&small, flags)["steps"], view(&large, flags)["steps"]);
    }
    for metric in ["cpu", "wait", "io"] {
        let report = || phpbpf(&format!("report --format folded --metric {metric}"));
        let [thin, whole] = [&small, &large].map(|directory| Folded::parse(&run(report().arg(directory)).ok()));
        // Each line is rounded to microseconds.
        assert!(thin.total().abs_diff(whole.total()) <= 100, "{metric}: {} and {}", thin.total(), whole.total());
        assert!(thin.with("[thinned]").total() > 0, "{thin}");
    }
    let findings = view(&small, "--view findings");
    assert_has(crate::findings::finding(&findings, "n-plus-one")["title"].as_str().unwrap(), "100 times a request");
    let refused = run(phpbpf("diff").args([&large, &small])).exited(1);
    assert_has(&refused.stderr, "has only the totals of");
}
