//! `/metrics`, and the alert rules, as Prometheus reads them.

use std::collections::BTreeMap;
use std::net::TcpListener;

use serde_json::Value;

use super::shop::Shop;
use crate::support::{NOBODY, Process, Scratch, Serve, assert_has, command, run, scripts, wait_for, wait_until};

const TOKEN: &str = "0123456789abcdef";

struct Prometheus {
    _process: Process,
    port: u16,
    _files: Scratch,
}

impl Prometheus {
    fn scraping(serve: &Serve) -> Self {
        let files = Scratch::default();
        let config = format!(
            "global: {{scrape_interval: 500ms}}\n\
             rule_files: [{}/../../packaging/alerts.yml]\n\
             scrape_configs: [{{job_name: php, static_configs: [{{targets: ['{}']}}]}}]\n",
            scripts().display(),
            serve.address
        );
        files.write("prometheus.yml", config);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut prometheus = command(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let process =
            Process::spawn(prometheus.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(files.dir()));
        process.wait_for_output("Server is ready");
        Self { _process: process, port, _files: files }
    }

    /// Each series's value, by its value for `label`.
    fn query(&self, expression: &str, label: &str) -> BTreeMap<String, f64> {
        let mut curl = command(["curl", "-sS", "--noproxy", "*", "--data-urlencode", &format!("query={expression}")]);
        let answer = run(curl.arg(format!("http://127.0.0.1:{}/api/v1/query", self.port))).ok();
        let answer: Value = serde_json::from_str(&answer).unwrap();
        let series = answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{answer}")).iter();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        series.map(|one| (text(&one["metric"][label]), text(&one["value"][1]).parse().unwrap())).collect()
    }
}

fn counts<const N: usize>(pairs: [(&str, u32); N]) -> BTreeMap<String, f64> {
    pairs.map(|(name, count)| (name.to_owned(), count.into())).into()
}

#[test]
fn prometheus_gets_each_routes_requests_errors_and_latency_and_each_services_time() {
    const HOSTILE: &str = r#"/a"b\c"#;
    let shop = Shop::start();
    let serve = Serve::start(&shop.target());
    let prometheus = Prometheus::scraping(&serve);
    (0..20).for_each(|id| shop.get(&format!("/orders/{id}?orders=3")));
    (0..3).for_each(|_| shop.get("/orders/1?status=502"));
    (0..2).for_each(|_| shop.get("/report?report=1.1"));
    shop.get(HOSTILE);
    wait_for("a scrape", || match prometheus.query("sum(phpbpf_requests_total)", "") {
        total if total == counts([("", 26)]) => Ok(()),
        total => Err(format!("{total:?}\n{}", serve.get("/metrics"))),
    });

    let by_route = |metric: &str| prometheus.query(&format!("sum by (route) ({metric}) > 0"), "route");
    assert_eq!(by_route("phpbpf_requests_total"), counts([("/orders/{n}", 23), ("/report", 2), (HOSTILE, 1)]));
    assert_eq!(by_route("phpbpf_request_duration_seconds_count"), by_route("phpbpf_requests_total"));
    assert_eq!(by_route(r#"phpbpf_requests_total{status="5xx",method="GET"}"#), counts([("/orders/{n}", 3)]));
    assert_eq!(by_route("phpbpf_request_errors_total"), counts([("/orders/{n}", 3)]));
    let medians = prometheus.query("histogram_quantile(0.5, phpbpf_request_duration_seconds_bucket)", "route");
    assert!(medians["/report"] > 1.0 && medians["/orders/{n}"] < 1.0, "{medians:?}");
    let socket = shop.database.socket().display().to_string();
    assert_eq!(prometheus.query(r#"phpbpf_service_calls_total{kind="sql"}"#, "service"), counts([(&socket, 62)]));
    let in_database = prometheus.query(r#"phpbpf_service_seconds_total{kind="sql"}"#, "service")[&socket];
    let in_all = prometheus.query("sum(phpbpf_request_duration_seconds_sum)", "")[""];
    assert!((2.2..in_all).contains(&in_database), "{in_database} of {in_all}");

    let page = shop.files.write("metrics", serve.get("/metrics"));
    run(command(["promtool", "check", "metrics"]).stdin(std::fs::File::open(page).unwrap())).ok();
}

#[test]
fn labels_are_bounded_and_other_users_get_the_totals_without_them() {
    let shop = Shop::start();
    let token = shop.files.write("token", TOKEN);
    let serve = Serve::start(&format!("{} --token-file {}", shop.target(), token.display()));
    let word = |n: usize| n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'k')).collect::<String>();
    (0..200).for_each(|n| shop.get(&format!("/scanned-{}?status=404", word(n))));
    (0..300).for_each(|n| shop.get(&format!("/page-{}?orders=1", word(n))));
    let public = || serve.ask_as(NOBODY, "/metrics", &[]).body;
    wait_until("every request", || public().contains("\nphpbpf_request_duration_seconds_count 500\n"));
    assert_has(&public(), r#"phpbpf_requests_total{status="2xx"} 300 phpbpf_requests_total{status="4xx"} 200"#);
    assert_has(&public(), r#"phpbpf_service_calls_total{kind="sql"} 300"#);
    assert!(["page-", "db.sock", &shop.site.fpm.pool(0)].iter().all(|name| !public().contains(name)), "{}", public());

    let with_token = |token| serve.ask_as(NOBODY, "/metrics", &["-H", &format!("Authorization: Bearer {token}")]);
    let metrics = with_token(TOKEN).body;
    assert_eq!(metrics.matches("\nphpbpf_request_duration_seconds_count{").count(), 101);
    assert_has(&metrics, r#"route="[other routes]"} 400"#);
    assert!(!metrics.contains("scanned"));
    assert_eq!(with_token("wrong").status, 401);
}

#[test]
fn the_values_of_a_query_key_leave_room_for_other_routes() {
    let shop = Shop::start();
    let serve = Serve::start(&format!("{} --query-key s --route /search", shop.target()));
    (0..400).for_each(|n| shop.get(&format!("/search?s=w{n}")));
    shop.get("/pay");
    let count = |route| {
        format!(
            r#"phpbpf_request_duration_seconds_count{{pool="{}",method="GET",route="{route}"}}"#,
            shop.site.fpm.pool(0)
        )
    };
    serve.wait_for_metric(&count("/pay"), 1.0);
    assert!(serve.metric(&count("/search")) >= 300.0, "{}", serve.get("/metrics"));
}

#[test]
fn each_alert_fires_for_its_fault_and_for_nothing_else() {
    run(command(["promtool", "test", "rules"]).arg(scripts().join("serve/alerts-test.yml"))).ok();
}
