//! `diff` on simulated recordings, whose noise is seeded.

use serde_json::Value;

use crate::recordings::{PERIOD, Recording, function, script};
use crate::support::{Scratch, assert_has};

/// Each request calls these in turn. Their costs are in sampling periods.
const CALLS: [(&str, f64); 4] = [("query", 10.0), ("render", 5.0), ("route", 2.5), ("log", 0.3)];

/// A busy worker whose calls vary by half their cost either way, sampled at a fixed rate.
fn simulate(mut seed: u64, directory: &str, requests: u32, scale: impl Fn(&str) -> f64) -> Vec<u8> {
    let mut random = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 11) as f64 / (1u64 << 53) as f64
    };
    let mut recording = Recording::new();
    let mut owed = 0.0;
    let index = format!("{directory}/public/index.php");
    for _ in 0..requests {
        recording.request(7, "www", "/");
        for (name, cost) in CALLS {
            owed += cost * scale(name) * (0.5 + random());
            recording.samples(owed as u64, &[script(&index, 1), function(name, &index, 2)]);
            owed = owed.fract();
        }
    }
    recording.finish()
}

fn slower(name: &str) -> f64 {
    if name == "render" { 1.2 } else { 1.0 }
}

fn pair(before: Vec<u8>, after: Vec<u8>) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a", before);
    scratch.write("b", after);
    scratch
}

fn json(scratch: &Scratch, flags: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("diff a b --format json {flags}"))).unwrap()
}

fn changed(diff: &Value) -> Vec<&str> {
    let functions = diff["functions"].as_array().unwrap().iter();
    functions.filter(|row| row["self"]["significant"] == true).map(|row| row["name"].as_str().unwrap()).collect()
}

#[test]
fn unchanged_code_shows_no_change_whatever_the_length() {
    for seed in 0..10 {
        let scratch = pair(simulate(seed, "/app", 300, |_| 1.0), simulate(seed + 100, "/app", 500, |_| 1.0));
        assert_has(&scratch.ok("diff a b --fail-above 0%"), "within noise No significant change.");
    }
}

#[test]
fn a_planted_regression_is_found_and_nothing_else_is_blamed() {
    for seed in 0..10 {
        let scratch = pair(simulate(seed, "/app", 400, |_| 1.0), simulate(seed + 100, "/app", 600, slower));
        let diff = json(&scratch, "");
        assert_eq!((changed(&diff), &diff["per"]), (vec!["render"], &"request".into()));
        let render = &diff["functions"][0]["self"];
        assert!((render["percent"].as_f64().unwrap() - 20.0).abs() < 7.0, "{render}");
        assert!((render["before"].as_f64().unwrap() / (5 * PERIOD) as f64 - 1.0).abs() < 0.05, "{render}");
    }
}

#[test]
fn a_change_in_everything_alike_is_pointed_out() {
    let scratch = pair(simulate(1, "/app", 500, |_| 1.0), simulate(2, "/app", 500, |_| 1.2));
    assert_has(&scratch.ok("diff a b"), "about the same factor");
    scratch.write("b", simulate(2, "/app", 500, |name| 1.2 * slower(name).powi(2)));
    assert!(!scratch.ok("diff a b").contains("about the same factor"));
}

#[test]
fn fail_above_exits_3_only_for_a_rise_past_its_limit() {
    let scratch = pair(simulate(1, "/app", 500, |_| 1.0), simulate(2, "/app", 500, slower));
    scratch.refuses("diff a b --fail-above 10%", 3, "A regression of over 10% in render");
    scratch.refuses("diff a b --fail-above 2%", 3, "overall");
    scratch.ok("diff a b --fail-above 30%");
    scratch.ok("diff b a --fail-above 10%");
    scratch.ok("diff a b --fail-above 10% --ignore render");

    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(scratch.command("diff a b --fail-above 10%").stdout(closed).output().unwrap().status.code(), Some(3));
}

#[test]
fn the_flamegraph_colours_only_real_changes_even_across_checkouts() {
    let scratch = pair(simulate(1, "/srv/v1", 500, |_| 1.0), simulate(2, "/srv/v2", 500, slower));
    assert_has(&scratch.ok("diff a b -o - -o diff.svg"), "Files under /srv/v1/ are matched with those under /srv/v2/");
    let svg = scratch.read("diff.svg");
    let shown = |name| svg.split_once(&format!("<title>{name} (")).unwrap().1.split_once("</g>").unwrap().0;
    assert!(shown("query").contains("within noise") && shown("query").contains("rgb(215,215,215)"));
    assert!(shown("render").contains("ms, +") && shown("render").contains("rgb(24"), "{}", shown("render"));
    assert_has(&scratch.ok("diff a b --reverse --format flamegraph"), "<title>render (");
}

#[test]
fn requests_shorter_than_the_period_are_never_counted() {
    let scratch = pair(simulate(1, "/app", 2000, |_| 0.02), simulate(2, "/app", 2000, |_| 0.02));
    let diff = json(&scratch, "");
    assert_eq!((&diff["per"], &diff["before"]["requests"]), (&"second".into(), &Value::Null));
    assert_has(&scratch.ok("diff a b"), "too short to count");
    scratch.refuses("diff a b --per request", 1, "too short to count");
}

#[test]
fn files_without_times_are_compared_whole() {
    let scratch = pair("main;f 1000\nmain;old 500\n".into(), "main;f 1300\nmain;new 500\n".into());
    assert_has(&scratch.ok("diff a b"), "Samples per run");
    assert_has(&scratch.ok("diff a b"), "0 500 +500 new new 500 0 -500 -100.0% old 1000 1300 +300 +30.0% f");
    scratch.ok("diff a b --fail-above 31%");
}

/// A route's path, its number of requests, and the mean cost of one in sampling periods.
type Route = (String, u32, f64);

fn routes<const N: usize>(routes: [(&str, u32, f64); N]) -> Vec<Route> {
    routes.into_iter().map(|(path, requests, cost)| (path.to_owned(), requests, cost)).collect()
}

/// Counted requests. Each takes the time that `vary` makes of its route's mean and a random number.
fn serve_varying(seed: u64, routes: &[Route], vary: impl Fn(f64, f64) -> f64) -> Recording {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut recording = Recording::new();
    for (path, requests, cost) in routes {
        // The light routes share their code, so no function gives one of them away.
        let handler = if path == "/heavy" { "report" } else { "page" };
        for _ in 0..*requests {
            let samples = (vary(*cost, random.f64()) + random.f64()) as u64;
            let stack = [script("/app/index.php", 1), function(handler, "/app/index.php", 2)];
            recording.request(7, "www", path).samples(samples, &stack).served("GET", 1);
        }
    }
    recording
}

fn serve(seed: u64, routes: &[Route]) -> Vec<u8> {
    serve_varying(seed, routes, |cost, random| cost * (0.5 + random)).finish()
}

fn percent(change: &Value) -> f64 {
    change["percent"].as_f64().unwrap()
}

#[test]
fn a_route_that_doubles_fails_however_little_of_the_whole_it_is() {
    let site = |login| routes([("/", 2000, 5.0), ("/login", 30, login)]);
    let scratch = pair(serve(1, &site(3.0)), serve(2, &site(6.0)));
    scratch.refuses("diff a b --fail-above 10%", 3, "A regression of over 10% in GET /login: per request");
    assert!(percent(&json(&scratch, "")["overall"]) < 4.0);
    scratch.ok("diff a b --fail-above 200%");
    scratch.ok("diff b a --fail-above 10%");
}

#[test]
fn another_mix_of_routes_changes_no_cost() {
    let before = routes([("/", 900, 2.0), ("/heavy", 100, 20.0)]);
    let after = routes([("/", 300, 2.0), ("/heavy", 700, 20.0), ("/new", 50, 90.0)]);
    for seed in 0..5 {
        let scratch = pair(serve(seed, &before), serve(seed + 100, &after));
        let text = scratch.ok("diff a b --fail-above 0% -o - -o diff.svg");
        assert_has(&text, "No significant change.");
        assert_has(&text, "It leaves out 1 route that only one file has.");
        assert_eq!(scratch.read("diff.svg").matches("within noise)</title>").count(), 4);
        scratch.ok("diff b a --fail-above 0%");

        // The mix is of 300 light requests and 100 heavy ones.
        let diff = json(&scratch, "");
        let mean = diff["overall"]["after"].as_f64().unwrap() / PERIOD as f64;
        assert!((mean / 6.5 - 1.0).abs() < 0.05 && diff["fixed_mix"] == true, "{diff}");
        scratch.refuses("diff a b --fail-above 10% --per run", 3, "overall");
    }
}

#[test]
fn a_lighter_mix_hides_no_regression() {
    let before = routes([("/", 200, 2.0), ("/heavy", 800, 20.0)]);
    let after = routes([("/", 800, 2.6), ("/heavy", 200, 26.0)]);
    let scratch = pair(serve(1, &before), serve(2, &after));
    assert!((percent(&json(&scratch, "")["overall"]) - 30.0).abs() < 8.0);
    scratch.refuses("diff a b --fail-above 10%", 3, "GET /heavy");
}

#[test]
fn the_mix_is_fixed_beside_a_busy_process_that_serves_nothing() {
    let record = |seed, site: &[Route], cron| {
        let mut recording = serve_varying(seed, site, |cost, _| cost);
        recording.outside_requests(9, "").samples(cron, &[script("/app/cron.php", 1)]);
        recording.now = 20_000 * PERIOD;
        recording.finish()
    };
    let light = routes([("/", 900, 2.0), ("/heavy", 100, 20.0)]);
    let heavy = routes([("/", 300, 2.0), ("/heavy", 400, 20.0)]);
    let scratch = pair(record(1, &light, 5000), record(2, &heavy, 5000));
    scratch.ok("diff a b --fail-above 0%");
    let diff = json(&scratch, "");
    assert_eq!(diff["per"], "second");
    assert!((diff["overall"]["before"].as_f64().unwrap() / 440_000.0 - 1.0).abs() < 0.01, "{diff}");
    scratch.write("b", record(2, &heavy, 8000));
    scratch.refuses("diff a b --fail-above 10%", 3, "overall");
}

fn word(number: u32) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect()
}

#[test]
fn many_routes_with_a_rare_slow_request_raise_no_alarm() {
    let site: Vec<_> = (0..150).map(|n| (format!("/{}.php", word(n)), 1 + n % 20, 10.0)).collect();
    let record = |seed| serve_varying(seed, &site, |cost, random| if random < 0.05 { 10.0 * cost } else { cost });
    for seed in 0..5 {
        let diff = json(&pair(record(seed).finish(), record(seed + 100).finish()), "");
        let routes = diff["routes"].as_array().unwrap();
        assert_eq!(routes.len(), site.len());
        assert_eq!(routes.iter().find(|route| route["cost"]["significant"] == true), None);
    }
}

#[test]
fn routes_that_never_repeat_are_compared_as_one() {
    let site = |first: u32, cost| {
        let articles = (first..first + 200).map(|n| (format!("/{}", word(n)), 1, cost));
        articles.chain(routes([("/health", 50, 1.0)])).collect::<Vec<_>>()
    };
    let scratch = pair(serve(1, &site(0, 10.0)), serve(2, &site(200, 10.0)));
    scratch.ok("diff a b --fail-above 10%");
    scratch.write("b", serve(2, &site(200, 15.0)));
    scratch.refuses("diff a b --fail-above 10%", 3, "in GET /{slug}");
}

#[test]
fn slugs_are_compared_with_those_of_their_own_kind() {
    let slugs = |kind: &'static str, first: u32, count: u32, cost| {
        (first..first + count).map(move |n| (format!("/{kind}/{}", word(n)), 1, cost))
    };
    let site = |first, posts, searches| {
        slugs("blog", first, posts, 4.0).chain(slugs("search", first, searches, 30.0)).collect::<Vec<_>>()
    };
    pair(serve(1, &site(0, 100, 10)), serve(2, &site(200, 30, 40))).ok("diff a b --fail-above 10%");

    for (posts, place) in [(3, "overall"), (8, "overall"), (15, "in GET /blog/{slug}")] {
        let site =
            |first, cost| slugs("blog", first, posts, cost).chain(routes([("/health", 50, 1.0)])).collect::<Vec<_>>();
        pair(serve(1, &site(0, 100.0)), serve(2, &site(200, 300.0))).refuses("diff a b --fail-above 10%", 3, place);
    }
}

#[test]
fn a_directory_stands_for_its_recordings() {
    let scratch = Scratch::new();
    for (directory, cost) in [("old", 5.0), ("new", 10.0)] {
        std::fs::create_dir(scratch.path(directory)).unwrap();
        for seed in 0..2 {
            scratch.write(&format!("{directory}/{seed}.pbpf"), serve(seed, &routes([("/", 100, cost)])));
        }
    }
    assert_has(&scratch.ok("diff old new"), "200 requests");
    scratch.refuses("diff old new --fail-above 10%", 3, "GET /");
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let scratch = pair("f 1\n".into(), "f 2\n".into());
    scratch.refuses("diff a shop.pbpf", 1, "a measures samples and shop.pbpf measures cpu");
    scratch.refuses("diff a b --focus g", 1, "a has no samples");
    scratch.refuses("diff a b -o x.pprof", 2, "can't show a comparison");
    scratch.refuses("diff a b --fail-above 0.1", 2, "such as 10%");
    scratch.refuses("diff - -", 2, "stdin can be only one");
}
