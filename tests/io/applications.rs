//! WordPress and Laravel under php-fpm, against the databases' own counts.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use super::expected::{assert_private, number, row, rows, with_extensions};
use crate::requests::{route, stop_after};
use crate::support::{Capture, Fpm, Php, Profile, Service, assert_has, phpbpf, run};
use crate::{browsers, html_data};

const REQUESTS: usize = 4;
const CUSTOMER: &str = "select * from `customers` where `customers`.`id` = ? limit ?";

fn php() -> Php {
    let extensions = "ctype mbstring tokenizer curl mysqlnd mysqli pdo pdo_mysql pdo_pgsql";
    with_extensions(Php::named("system"), extensions).set("include_path=/usr/share/php").opcache(true)
}

/// The two columns of a query's rows, as keys and values.
fn ask(dsn: &str, query: &str) -> BTreeMap<String, u64> {
    let rows = format!("(new PDO('{dsn}', 'root'))->query('{query}')->fetchAll(PDO::FETCH_KEY_PAIR)");
    serde_json::from_str(&php().eval(&format!("echo json_encode((object) array_map('intval', {rows}));"))).unwrap()
}

/// Only a statement's names and keywords, since each masks its values in its own way.
fn by_words(statements: impl IntoIterator<Item = (String, u64)>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for (text, count) in statements.into_iter().filter(|(text, _)| !text.contains("statements")) {
        let words = text.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        // MariaDB spells some keywords anew.
        let words =
            words.map(|word| word.to_uppercase().replace("DISTINCTROW", "DISTINCT").replace("FIELDS", "COLUMNS"));
        // It doesn't fold a list that is written with OR.
        let words = words.collect::<Vec<_>>().join(" ").replace(" OR WP POSTS POST STATUS", "");
        *counts.entry(words).or_default() += count;
    }
    counts
}

fn queries(report: &Value) -> BTreeMap<String, u64> {
    let queries = rows(report).iter().filter(|row| row["kind"] == "sql");
    by_words(queries.map(|row| (row["text"].as_str().unwrap().to_owned(), row["count"].as_u64().unwrap())))
}

fn profile(fpm: &Fpm, script: &str, uri: &str) -> Profile {
    let capture = Capture::start(&format!("-e wall -p {}", fpm.pid()));
    (0..REQUESTS).for_each(|_| drop(fpm.request(0, &php().script(script), uri)));
    stop_after(capture, REQUESTS)
}

/// Profiles some requests, and checks their queries against MariaDB's digests.
fn profile_on_mariadb(database: &Service, fpm: &Fpm, script: &str, uri: &str) -> Profile {
    let dsn = format!("mysql:unix_socket={};dbname=performance_schema", database.socket().display());
    php().eval(&format!("(new PDO('{dsn}', 'root'))->exec('TRUNCATE events_statements_summary_by_digest');"));
    let profile = profile(fpm, script, uri);
    let digests = ask(&dsn, "SELECT digest_text, SUM(count_star) FROM events_statements_summary_by_digest GROUP BY 1");
    assert_eq!(queries(&profile.json("--view io")), by_words(digests));
    profile
}

#[test]
fn wordpress_has_the_counts_of_the_databases_digests() {
    let database = Service::mariadb();
    let socket = database.socket();
    run(&mut php().command(&format!("heap/wordpress.php {} install", socket.display()))).ok();
    let fpm = Fpm::start(&php(), "");
    let profile = profile_on_mariadb(&database, &fpm, "heap/wordpress.php", &format!("/?socket={}", socket.display()));
    let report = profile.json("--view io");
    let options = row(&report, "SELECT option_name, option_value FROM wp_options WHERE autoload = ?");
    assert_eq!(
        (&options["per_request"], &options["callers"][0]["function"]),
        (&json!(1.0), &json!("wp_load_alloptions"))
    );
    // The connection to nginx is no service.
    assert_eq!(report["services"].as_array().unwrap().len(), 1, "{report:#}");
}

#[test]
fn an_n_plus_one_in_eloquent_shows_with_its_line_in_every_view() {
    let database = Service::mariadb();
    let fpm = Fpm::start(&php(), "");
    let uri = |path: &str| format!("{path}&db={}", database.socket().display());
    fpm.request(0, &php().script("io/shop/index.php"), &uri("/install?"));
    let eager = profile(&fpm, "io/shop/index.php", &uri("/orders?eager"));
    let lazy = profile(&fpm, "io/shop/index.php", &uri("/orders?"));
    assert_private(&lazy);

    let source = php().script("io/shop/Shop.php");
    let line =
        fs::read_to_string(&source).unwrap().lines().position(|line| line.ends_with("// each customer")).unwrap() + 1;
    let report = lazy.json("--view io");
    let customers = row(&report, CUSTOMER);
    assert_eq!((number(&customers["count"]), number(&customers["per_request"])), (400.0, 100.0));
    let caller = &customers["callers"][0];
    assert_eq!(
        [&caller["function"], &caller["file"], &caller["line"]],
        [&json!("Shop::orders"), &json!(source), &json!(line)]
    );
    // Laravel picks the database with a query of its own.
    assert_eq!(route(&lazy.json("--view requests"), "/orders")["queries"]["per_request"], 102.0);

    // Calls are no samples.
    assert!(lazy.closing.contains(&format!(": {} sample", lazy.json("")["samples"])), "{}", lazy.closing);

    let text = |line: &str| run(phpbpf(line).current_dir(lazy.files.dir())).ok();
    assert_has(
        &text("report out.pbpf --view io -o -"),
        &format!("{CUSTOMER} from Shop::orders ({}:{line})", source.display()),
    );
    assert_has(&text("report out.pbpf --view requests -o -"), " 102 in ");
    assert!(
        html_data::unpack(&text("report out.pbpf --format html"))
            .contains(&format!("from Shop::orders ({}", source.display()))
    );
    text(&format!("report out.pbpf -o shop.html --source {}", source.parent().unwrap().display()));
    browsers::drive("application.mjs", lazy.files.dir());
    let diff = text(&format!("diff {} out.pbpf", eager.files.path("out.pbpf").display()));
    assert_has(&diff, &format!("new 100 {CUSTOMER} per GET /orders, from Shop::orders"));
    assert_has(&text("diff out.pbpf out.pbpf --view io"), "No statement is new");
}

#[test]
fn eloquent_has_the_counts_of_mariadbs_digests() {
    let database = Service::mariadb();
    let fpm = Fpm::start(&php(), "");
    let socket = database.socket();
    fpm.request(0, &php().script("io/shop/index.php"), &format!("/install?db={}", socket.display()));
    // MariaDB makes no digest of a statement that it has prepared.
    profile_on_mariadb(&database, &fpm, "io/shop/index.php", &format!("/orders?emulated&db={}", socket.display()));
}

#[test]
fn eloquent_has_the_counts_of_pg_stat_statements() {
    let database = Service::postgresql();
    let fpm = Fpm::start(&php(), "");
    let dsn = format!("pgsql:host=127.0.0.1;port={};dbname=postgres", database.port);
    fpm.request(0, &php().script("io/shop/index.php"), &format!("/install?db={}", database.port));
    let reset = "CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()";
    php().eval(&format!("(new PDO('{dsn}', 'root'))->exec('{reset}');"));
    let profile = profile(&fpm, "io/shop/index.php", &format!("/orders?db={}", database.port));
    let counted = by_words(ask(&dsn, "SELECT query, calls FROM pg_stat_statements"));
    assert_eq!(queries(&profile.json("--view io")), counted);
}

#[test]
fn calls_that_overlap_count_once_in_a_requests_time() {
    let web = Service::web();
    let fpm = Fpm::start(&php(), "");
    let capture = Capture::start(&format!("-e io -p {}", fpm.pid()));
    let uri = format!("/quotes?db=none&api=http://127.0.0.1:{}", web.port);
    let took: f64 = fpm.request(0, &php().script("io/shop/index.php"), &uri).trim().parse().unwrap();
    let profile = stop_after(capture, 1);
    let http = &route(&profile.json("--view requests"), "/quotes")["http"].clone();
    assert!(http["count"] == 3 && (199_000.0..=took).contains(&number(&http["time"])), "{http:#} in {took}");
    let report = profile.json("--view io");
    assert!(
        number(&row(&report, &format!("GET 127.0.0.1:{}/quotes/{{n}}", web.port))["time"]) >= 597_000.0,
        "{report:#}"
    );
}
