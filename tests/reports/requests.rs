//! Requests by route, and waits, in each report.

use serde_json::{Value, json};

use crate::html::browse;
use crate::recordings::{Kind, PERIOD, Recording, Site, bare, function, script};
use crate::support::{Scratch, assert_has, total};

const INDEX: Site<'_> = script("/app/index.php", 3);
const RENDER: [Site<'_>; 2] = [INDEX, function("render", "/app/view.php", 9)];
const QUERY: [Site<'_>; 3] = [INDEX, function("Db::query", "/app/Db.php", 20), bare(Kind::Internal, "fread")];
const UNCOUNTED: u64 = 10;

/// Twenty orders, of 20 ms of CPU and `slowness` times 10 to 200 ms of waiting; forty quick posts; and a stuck export.
fn site(slowness: u64) -> Recording {
    let mut recording = Recording::of_wall_time();
    for id in 1..=20 {
        recording.request(10, "www", format!("/order/{id}")).samples(2, &RENDER);
        recording.wait(id * slowness, &QUERY, "[wait: network]").served("GET", id << 20);
        recording.request(10, "www", format!("/order/{id}")).samples(1, &RENDER).served("POST", 1 << 20);
        recording.request(10, "www", format!("/order/{id}")).served("POST", 1 << 20);
    }
    recording.request(11, "www", "/export").wait(300, &QUERY, "[wait: lock]");
    recording
}

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("site.pbpf", site(1).finish());
    scratch
}

fn data(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("{line} --format json"))).unwrap()
}

#[test]
fn each_route_has_its_count_lengths_costs_and_hottest_path() {
    let text = scratch().ok("report site.pbpf --view requests");
    assert_has(&text, "Counts, lengths, statuses and peak heap are measured. Costs and paths are estimates");
    assert_has(&text, "20 120.3 ms 209.9 ms 20.0 ms 105.0 ms 20.0 MiB GET /order/{n}");
    assert_has(&text, "40 0 µs 10.0 ms ?5.0 ms ?0 µs 1.0 MiB POST /order/{n}");
    assert_has(&text, "Not seen whole, with costs in all ≥1 ≥3.00 s ?0 µs 3.00 s /export");
    assert_has(&text, "84% GET /order/{n}: Db::query > fread > [wait: network]");

    let report = data(&scratch(), "report site.pbpf --view requests --url /order/1$");
    assert_has(&scratch().ok("report site.pbpf --view requests --url /order/1$"), "?100% POST /order/{n}:");
    let row = &report["routes"][0];
    assert_eq!(json!([report["counts"], row["count"], row["peak_heap"]]), json!(["exact", 1, 1 << 20]));
    assert_eq!(row["costs"]["wait"], json!({ "total": PERIOD, "per_request": 10_000.0, "samples": 1 }));
}

#[test]
fn counts_are_lower_bounds_once_counting_has_stopped_or_where_there_was_none() {
    let scratch = scratch();
    scratch.write("part.pbpf", site(1).lost(UNCOUNTED).finish());
    assert_has(&scratch.ok("report part.pbpf --view requests"), "Route, with costs a request ≥20 ~120.3 ms");
    assert_eq!(data(&scratch, "report part.pbpf --view requests")["counts"], "at_least");
    assert_has(&scratch.ok("report shop.pbpf --view requests"), "≥1 ≥690.0 ms 700.0 ms /cart");
    assert_has(&scratch.ok("report shop.pbpf --view requests --url nothing"), "No requests were seen");
}

#[test]
fn routes_are_bounded_and_the_rest_are_one_row() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    for n in 0..2500 {
        recording.request(10, "www", format!("/page{n}.php")).samples(1, &RENDER).served("GET", 1);
    }
    scratch.write("many.pbpf", recording.finish());
    let text = scratch.ok("report many.pbpf --view requests --limit 3");
    assert_has(&text, "500 10.0 ms 10.0 ms 10.0 ms 1 B [other routes]");
    assert_has(&text, "1998 10.0 ms 10.0 ms 10.0 ms 1 B [1998 other routes]");
    let folded = scratch.folded("many.pbpf --group-by url");
    assert_eq!((folded.lines().count(), total(&folded)), (2001, 2500 * PERIOD));
}

#[test]
fn a_wait_is_the_cost_of_its_function_and_stays_a_wait_in_a_shaped_recording() {
    let scratch = scratch();
    let text = scratch.ok("report site.pbpf");
    assert_has(&text, "2.10 s 36.8% 2.10 s 36.8% fread [wait: network]");
    assert_has(&text, "Kind of wait 3.00 s 52.6% [wait: lock] 2.10 s 36.8% [wait: network]");
    assert_has(&text, "fread [wait: lock] 3.00 s 52.6% from /app/Db.php:20");

    scratch.ok("report site.pbpf --show Db -o shown.pbpf");
    assert_eq!(total(&scratch.folded("shown.pbpf --metric wait")), 510 * PERIOD);
    let speedscope = scratch.ok("report site.pbpf --format speedscope");
    assert_has(&speedscope, r#""endValue":5700000"#);
}

#[test]
fn a_long_wait_is_drawn_and_cut_where_it_happened() {
    let scratch = Scratch::new();
    let mut recording = Recording::of_wall_time();
    recording.request(10, "www", "/a").wait(10, &QUERY, "[wait: disk]").served("GET", 1);
    recording.now = 1_000_000;
    scratch.write("gap.pbpf", recording.request(10, "www", "/b").wait(500, &QUERY, "[wait: lock]").finish());

    let trace: Value = serde_json::from_str(&scratch.ok("report gap.pbpf --format chrome")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let at = events.iter().position(|event| event["name"] == "[wait: lock]").unwrap();
    let times = [at, at + 1].map(|at| events[at]["ts"].as_u64().unwrap() - crate::recordings::START);
    assert_eq!(times, [1_000_000, 6_000_000]);
    assert_eq!(total(&scratch.folded("gap.pbpf --from 2s --to 3500ms")), 1_500_000);
}

#[test]
fn diff_divides_by_counted_requests_and_goes_by_route() {
    let scratch = scratch();
    scratch.write("slow.pbpf", site(2).finish());
    // Half of the posts have no sample, so samples alone would give no count.
    let diff = data(&scratch, "diff site.pbpf slow.pbpf");
    assert_eq!(json!([diff["per"], diff["before"]["requests"]]), json!(["request", 61]));
    let text = scratch.ok("diff site.pbpf slow.pbpf --view requests");
    assert_has(&text, "125.0 ms 230.0 ms +105.0 ms +84.0% 20 to 20 209.9 ms to 399.4 ms GET /order/{n}");
    assert_has(&text, "POST /order/{n}, within noise");
    assert_has(&scratch.ok("diff site.pbpf slow.pbpf"), "fread [wait: network]");

    scratch.write("part.pbpf", site(1).lost(UNCOUNTED).finish());
    assert_eq!(data(&scratch, "diff site.pbpf part.pbpf")["per"], "second");
}

#[test]
fn browsers_open_on_wall_time_and_list_the_routes() {
    let scratch = scratch();
    scratch.ok("report site.pbpf --view requests -o site.html");
    let core = script("/www/wp-settings.php", 1);
    let mut recording = Recording::new();
    recording.request(10, "www", "/").samples(10, &[core]);
    recording.samples(30, &[core, function("shop_init", "/www/wp-content/plugins/shop/shop.php", 3)]);
    scratch.write("plugin.pbpf", recording.finish());
    scratch.ok("report plugin.pbpf -o plugin.html");
    browse("requests.mjs", &scratch);
}

#[test]
fn a_routes_share_on_the_page_is_of_all_the_time_even_where_some_has_no_row() {
    let scratch = Scratch::new();
    let mut recording = Recording::of_wall_time();
    scratch.write("early.pbpf", recording.request(10, "www", "/a").samples(3, &RENDER).served_early(&RENDER).finish());
    let page = crate::html_data::unpack(&scratch.ok("report early.pbpf --format html"));
    let tables = &serde_json::from_str::<Value>(&page).unwrap()["all"]["overview"][0]["tables"];
    assert_eq!(tables.as_array().unwrap().len(), 1, "{tables}");
    assert_eq!(tables[0]["rows"][0]["cells"][0], "75.0%");
}

/// A request that renders for 400 ms, and waits for a CPU for `periods` meanwhile.
fn queued(periods: u64) -> Vec<u8> {
    let mut recording = Recording::of_wall_time();
    recording.request(10, "www", "/").samples(40, &RENDER).wait(periods, &RENDER, "[wait: run queue]");
    recording.served("GET", 1).finish()
}

#[test]
fn a_busy_host_is_not_taken_for_slow_code() {
    let scratch = Scratch::new();
    scratch.write("busy.pbpf", queued(60));
    scratch.write("calm.pbpf", queued(10));
    assert_has(&scratch.ok("report busy.pbpf --view requests"), "100% GET /: render");
    assert_has(&scratch.ok("report busy.pbpf --view owners"), "The host was short of CPU: 60% of");
    assert_has(&scratch.ok("diff busy.pbpf calm.pbpf"), "Waiting for a CPU took 60% of the time before and 20% after");
    assert!(!scratch.ok("diff busy.pbpf calm.pbpf --metric cpu").contains("Waiting for a CPU"));
}
