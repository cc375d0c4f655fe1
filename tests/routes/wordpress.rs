//! Debian's WordPress, with three plugins of known cost.

use serde_json::{Value, json};

use super::site::{Site, owner, php, text};
use crate::io::expected::number;
use crate::record::assert_time;
use crate::requests::{route, stop_after};
use crate::support::{Capture, Scratch, Service, assert_has, command, run};

pub struct WordPress {
    pub site: Site,
    pub database: Service,
    files: Scratch,
}

impl WordPress {
    pub fn start() -> Self {
        let database = Service::mariadb();
        let files = Scratch::default();
        let root = files.copy("/usr/share/wordpress".as_ref(), "app");
        run(command(["cp", "-RT"]).arg(php().script("sites/wordpress")).arg(&root)).ok();
        run(command(php().words("php")).arg(root.join("install.php")).env("DB_SOCKET", database.socket())).ok();
        let site = Site::start(&root, &format!("env[DB_SOCKET] = {}", database.socket().display()));
        site.send("GET /");
        Self { site, database, files }
    }

    pub fn publish(&self, posts: usize) {
        let script = self.files.path("app/publish.php");
        run(command(php().words("php")).arg(script).arg(posts.to_string()).env("DB_SOCKET", self.database.socket()))
            .ok();
    }
}

#[test]
fn each_template_action_and_rest_route_has_a_row() {
    let visits = [
        ("GET /", "home"),
        ("GET /?s=secret-word", "search"),
        ("GET /?wc-ajax=made_up", "home"),
        ("GET /?p=1", "single-post"),
        ("GET /first/", "single-post"),
        ("GET /cafe/", "single-post"),
        ("GET /sample-page/", "page-sample-page"),
        ("GET /category/uncategorized/", "category"),
        ("GET /author/admin/", "author"),
        ("GET /feed/", "feed"),
        ("GET /robots.txt", "robots"),
        ("GET /no-such-page/", "[not found]"),
        ("GET /wp-json/wp/v2/posts", "/wp/v2/posts"),
        ("GET /wp-json/wp/v2/posts/1", r"/wp/v2/posts/(?P<id>[\d]+)"),
        ("GET /?rest_route=/wp/v2/posts/999", r"/wp/v2/posts/(?P<id>[\d]+)"),
        ("GET /wp-json/no/such/route", "[not found]"),
        ("GET /wp-admin/admin-ajax.php?action=heavy_save", "/wp-admin/admin-ajax.php?action=heavy_save"),
        ("POST /wp-admin/admin-ajax.php -d action=heavy_save", "/wp-admin/admin-ajax.php?action=heavy_save"),
        ("POST /wp-admin/admin-ajax.php -d action=heartbeat", "/wp-admin/admin-ajax.php?action=heartbeat"),
        ("GET /wp-admin/admin.php?page=heavy-settings", "/wp-admin/admin.php?page=heavy-settings"),
        ("GET /wp-admin/edit.php?post_type=page", "/wp-admin/edit.php?post_type=page"),
        ("GET /wp-admin/users.php", "/wp-admin/users.php"),
        ("GET /wp-login.php", "/wp-login.php"),
        ("GET /wp-cron.php", "/wp-cron.php"),
    ];
    // With one sample a second, nearly every route must be read without one.
    let profile = WordPress::start().site.assert_routes("-F 1 --count-requests", &visits);
    assert!(!text(&profile, "--view slowest --limit 100").contains("secret-word"));
}

#[test]
fn each_plugin_pays_what_it_is_known_to_cost() {
    const PAGES: usize = 10;
    let wordpress = WordPress::start();
    let capture = Capture::start(&format!("-e wall -F 999 -p {}", wordpress.site.fpm.pid()));
    (0..PAGES).for_each(|_| wordpress.site.send("GET /first/"));
    let profile = stop_after(capture, PAGES);

    let report = profile.json("--view owners");
    let cost = |name, metric: &str| owner(&report, "plugin", name)["costs"][metric]["total"].as_u64().unwrap();
    assert_time(cost("heavy", "cpu"), 0.04 * PAGES as f64, 999);
    assert!(cost("sleepy", "wait") >= 57_000 * PAGES as u64, "{report:#}");
    assert_eq!(["chatty", "sleepy"].map(|name| &owner(&report, "plugin", name)["queries"]), [100 * PAGES, 0]);
    let sum = |field: &str| report["owners"].as_array().unwrap().iter().map(|row| number(&row[field])).sum::<f64>();
    // Each total is rounded.
    assert!((sum("total") - number(&profile.json("")["total"])).abs() < 10.0, "{report:#}");
    let requests = profile.json("--view requests");
    assert_eq!(sum("queries"), number(&route(&requests, "single-post")["queries"]["count"]));

    let sleeping = profile.report("--group-by owner").ending("usleep;[wait: sleep]");
    assert_eq!(sleeping.with("[plugin sleepy]").total(), sleeping.total(), "{sleeping}");
    assert_eq!(sleeping.with("do_action(wp_footer)").with("do_action(chatty_done)").total(), sleeping.total());
    let on_cpu = profile.json("--view requests --metric cpu");
    let path = route(&on_cpu, "single-post");
    assert_eq!(path["hottest_path_owner"], "heavy", "{path:#}");
    assert!(path["hottest_path"].as_array().unwrap().contains(&json!("heavy_titles")), "{path:#}");

    let waterfall = profile.json("--view waterfall --request slowest");
    let is_loop = |step: &&Value| step["text"] == "SELECT comment_count FROM wp_posts WHERE ID = ?";
    let steps: Vec<_> = waterfall["steps"].as_array().unwrap().iter().filter(is_loop).collect();
    assert_eq!(steps.iter().map(|step| &step["count"]).collect::<Vec<_>>(), [100], "{waterfall:#}");
    let waterfall = text(&profile, "--view waterfall --request slowest");
    for part in ["×100 SELECT comment_count", "chatty_counts", "usleep [wait: sleep]", "heavy_titles"] {
        assert_has(&waterfall, part);
    }
}

#[test]
fn allocations_have_owners_and_routes() {
    let wordpress = WordPress::start();
    let capture = Capture::start(&format!("-e alloc --requests 1 -p {}", wordpress.site.fpm.pid()));
    wordpress.site.send("GET /first/");
    let profile = capture.wait();
    let report = profile.json("--view owners --metric allocations");
    assert!(number(&owner(&report, "plugin", "chatty")["total"]) >= 100.0, "{report:#}");
    let by_route = profile.report("--group-by url --metric allocations");
    assert_eq!(by_route.with("[url single-post]").total(), by_route.total());
}
