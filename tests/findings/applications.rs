//! Findings in WordPress, in Laravel and in the demo.

use std::fs;

use serde_json::{Value, json};

use super::{finding, ids};
use crate::io::expected::number;
use crate::requests::stop_after;
use crate::routes::site::{php, text};
use crate::routes::wordpress::WordPress;
use crate::support::{Capture, Fpm, Php, Profile, Scratch, Service, assert_has, phpbpf, run};

const REQUESTS: usize = 20;

fn profile(fpm: &Fpm, request: impl Fn()) -> Profile {
    profile_with("-e wall", fpm, request)
}

fn profile_with(flags: &str, fpm: &Fpm, request: impl Fn()) -> Profile {
    (0..4).for_each(|_| request());
    let capture = Capture::start(&format!("{flags} -F 499 -p {}", fpm.pid()));
    (0..REQUESTS).for_each(|_| request());
    stop_after(capture, REQUESTS)
}

/// Other tests may be keeping the host busy.
fn ids_of_site(report: &Value) -> Vec<&str> {
    ids(report).into_iter().filter(|&id| id != "no-free-cpu").collect()
}

#[test]
fn the_readmes_first_command_names_a_route_a_query_a_plugin_and_their_lines() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let readme = fs::read_to_string(format!("{root}/README.md")).unwrap();
    let line = readme.lines().find_map(|line| line.strip_prefix("cargo xtask run -- ")).unwrap();
    let files = Scratch::default();
    std::os::unix::fs::symlink(format!("{root}/examples"), files.path("examples")).unwrap();
    let finished = run(phpbpf(line).current_dir(files.dir()));
    assert!(!finished.stderr.contains(" 0 calls"), "{}", finished.stderr);
    let printed = finished.ok();
    let shown = readme.split("```text\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    // The rest of what the README shows is figures, and the start of a path.
    let rows: Vec<_> = shown.lines().map(str::trim).filter_map(|row| row.split_once("  ")).collect();
    let parts = rows.iter().filter(|(label, _)| *label != "Cost").flat_map(|(_, text)| text.trim().split('…'));
    assert!(parts.inspect(|part| assert_has(&printed, part)).count() >= 8);
    assert_has(&printed, "The plugin related-products takes");
    assert!(files.path("demo.html").is_file());
}

#[test]
fn stock_wordpress_is_healthy_with_opcache_and_is_told_when_it_has_none() {
    let database = Service::mariadb();
    let socket = database.socket();
    run(&mut php().command(&format!("heap/wordpress.php {} install", socket.display()))).ok();
    let home = |flags, php: Php| {
        let fpm = Fpm::start(&php, "");
        profile_with(flags, &fpm, || {
            drop(fpm.request(0, &php.script("heap/wordpress.php"), &format!("/?socket={}", socket.display())))
        })
    };
    assert_eq!(ids_of_site(&home("-e wall", php().opcache(true)).json("--view findings")), [""; 0]);
    let healthy = home("-e cpu,io", php().opcache(true));
    let report = healthy.json("--view findings");
    assert_eq!((&report["healthy"], &report["findings"]), (&json!(true), &json!([])));
    assert_has(&healthy.run.stderr, "No findings: what was recorded of 20 requests looks healthy.");

    let compiling = home("-e cpu,io", php());
    let report = compiling.json("--view findings");
    assert_eq!(ids(&report), ["opcache-off"]);
    assert!(number(&report["findings"][0]["total"]) > 0.4 * number(&compiling.json("")["total"]), "{report:#}");
    assert_has(&text(&compiling, "--view findings"), "Where zend_extension=opcache");
}

/// Its REST API counts each post's revisions with a query.
#[test]
fn a_loop_of_wordpress_itself_is_no_finding() {
    let wordpress = WordPress::start();
    wordpress.publish(50);
    let profile = profile(&wordpress.site.fpm, || wordpress.site.send("GET /wp-json/wp/v2/posts?per_page=50"));
    assert!(number(&profile.json("--view io")["io"][0]["count"]) >= 50.0 * REQUESTS as f64);
    assert!(!ids(&profile.json("--view findings")).contains(&"n-plus-one"));
}

#[test]
fn each_costly_plugin_is_found_once_and_the_costliest_comes_first() {
    let wordpress = WordPress::start();
    let report = profile(&wordpress.site.fpm, || wordpress.site.send("GET /?far")).json("--view findings");
    let found = report["findings"].as_array().unwrap();
    let of_plugin = |name: &str| -> Vec<&Value> {
        let is_in_plugin = |finding: &&Value| finding["place"].as_str().unwrap().contains(&format!("/plugins/{name}"));
        found.iter().filter(is_in_plugin).map(|finding| &finding["id"]).collect()
    };
    assert_eq!([of_plugin("heavy"), of_plugin("sleepy")], [["costly-plugin"]; 2], "{report:#}");
    assert_eq!(of_plugin("chatty"), ["n-plus-one"], "{report:#}");
    assert!(found.is_sorted_by(|a, b| a["cost"].as_u64() >= b["cost"].as_u64()), "{report:#}");
}

#[test]
fn eloquents_lazy_loading_is_an_n_plus_one_and_eager_loading_is_not() {
    let database = Service::mariadb();
    let php = php().extension("pdo_mysql").opcache(true);
    let fpm = Fpm::start(&php, "");
    let get = |path: &str| {
        fpm.request(0, &php.script("io/shop/index.php"), &format!("{path}&db={}", database.socket().display()));
    };
    get("/install?");
    assert!(!ids(&profile(&fpm, || get("/orders?eager")).json("--view findings")).contains(&"n-plus-one"));

    let lazy = profile(&fpm, || get("/orders?"));
    let report = lazy.json("--view findings");
    let source = php.script("io/shop/Shop.php");
    let line =
        fs::read_to_string(&source).unwrap().lines().position(|line| line.ends_with("// each customer")).unwrap() + 1;
    assert_eq!(finding(&report, "n-plus-one")["place"], format!("{}:{line}", source.display()));
    let calls = &lazy.json("--view io")["io"][0];
    assert_eq!(finding(&report, "n-plus-one")["total"], calls["time"]);
    assert!(!ids(&report).contains(&"costly-function"), "{report:#}");
}
