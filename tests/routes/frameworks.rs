//! Debian's Laravel, Symfony, Slim and MediaWiki.

use super::site::{Site, copy_of, owner, php, text};
use crate::io::expected::number;
use crate::requests::route;
use crate::support::{Scratch, assert_has, command, phpbpf, run};

/// With one sample a second, nearly every route must be read without one.
const FLAGS: &str = "-F 1 --count-requests";

#[test]
fn laravel_has_its_patterns() {
    let files = copy_of("laravel");
    let site = Site::start(&files.path("app/public"), "");
    let visits = [
        ("GET /", "/"),
        ("GET /products/red-shoe", "/products/{slug}"),
        ("GET /products/caf%C3%A9", "/products/{slug}"),
        ("GET /products/gone", "/products/{slug}"),
        ("POST /products/hat", "/products/{slug}"),
        ("GET /products/new", "/products/new"),
        ("GET /api/users/ann/orders", "/api/users/{user}/orders/{page?}"),
        ("GET /api/users/bob/orders/2", "/api/users/{user}/orders/{page?}"),
        ("GET /checkout", "/checkout"),
        ("GET /.env", "[not found]"),
    ];
    let sparse = site.assert_routes(FLAGS, &visits);
    assert_eq!(route(&sparse.json("--view requests"), "/checkout")["errors"], 2);
    assert_has(&text(&sparse, "--view requests"), "2 100% GET /checkout: 500");
    assert_eq!(route(&sparse.json("--view requests --route /api/*"), "/api/*")["count"], 4);

    let profile = site.assert_routes("-F 999 --count-requests", &visits);
    let hashing = profile.report("--group-by owner,url").with("password_hash");
    assert_eq!(hashing.with("[application]").with("[url /products/{slug}]").total(), hashing.total(), "{hashing}");
    assert!(number(&owner(&profile.json("--view owners"), "framework", "Laravel")["total"]) > 0.0);
    assert_has(&text(&profile, "--view requests"), r"GET /products/{slug}: App\Shop::product > password_hash");
    let again = site.assert_routes("-F 999 --count-requests", &visits);
    let diff = run(phpbpf("diff --view requests").args([&profile, &again].map(|one| one.files.path("out.pbpf")))).ok();
    assert!(diff.contains("GET /products/{slug}") && !diff.contains("red-shoe"), "{diff}");
}

#[test]
fn symfony_has_the_name_of_the_main_requests_route() {
    let files = copy_of("symfony");
    let visits = [
        ("GET /", "home"),
        ("GET /blog/first-post", "blog_post"),
        ("GET /blog/caf%C3%A9", "blog_post"),
        ("GET /sidebar", "sidebar"),
        ("GET /checkout", "checkout"),
        ("GET /.env", "[not found]"),
    ];
    Site::start(&files.path("app/public"), "").assert_routes(FLAGS, &visits);
}

#[test]
fn slim_has_its_patterns() {
    let files = copy_of("slim");
    let visits = [
        ("GET /", "/"),
        ("GET /hello/ann", "/hello/{name}"),
        ("GET /hello/bob", "/hello/{name}"),
        ("POST /api/books/7", "/api/books/{id:[0-9]+}"),
        ("GET /checkout", "/checkout"),
        ("GET /.env", "[not found]"),
    ];
    Site::start(&files.path("app"), "").assert_routes(FLAGS, &visits);
}

#[test]
fn mediawiki_has_its_actions_and_its_extensions() {
    let files = Scratch::default();
    let options = format!(
        "--dbtype sqlite --dbpath {0} --confpath {0} --server http://site.example --scriptpath / --extensions ParserFunctions \
         --skins Vector --pass not-a-real-password Wiki Admin",
        files.dir().display(),
    );
    let settings = files.path("LocalSettings.php");
    let mut install = command(php().words("php"));
    install.arg("/usr/share/mediawiki/maintenance/install.php").args(options.split_whitespace());
    run(install.env("MW_CONFIG_FILE", &settings)).ok();
    let own = format!("$wgScriptPath = ''; $wgJobRunRate = 0; $wgCacheDirectory = '{}';", files.dir().display());
    files.write("LocalSettings.php", files.read("LocalSettings.php") + &own);

    let site = Site::start("/usr/share/mediawiki".as_ref(), &format!("env[MW_CONFIG_FILE] = {}", settings.display()));
    let sums = format!("POST /api.php -d action=parse&format=json&text={}", "{{%23expr:2*(3-1)/7}}".repeat(500));
    let visits = [
        ("GET /index.php?title=Main_Page", "action=view"),
        ("GET /index.php?title=No_Such_Page", "action=view"),
        ("GET /index.php?title=Main_Page&action=history", "action=history"),
        ("GET /index.php?title=Main_Page&action=edit", "action=edit"),
        ("GET /index.php?title=Special:AllPages", "Special:AllPages"),
        ("GET /index.php?search=word", "Special:Search"),
        ("GET /api.php?action=query&format=json", "/api.php?action=query"),
        (&sums, "/api.php?action=parse"),
        ("GET /load.php?modules=startup&only=scripts&raw=1", "/load.php"),
    ];
    let owners = site.assert_routes("-F 999 --count-requests", &visits).json("--view owners");
    let total = |kind, name| number(&owner(&owners, kind, name)["total"]);
    assert!(total("framework", "MediaWiki") > total("extension", "ParserFunctions"), "{owners:#}");
}
