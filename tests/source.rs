//! `--source`: the code of real scripts in the HTML report, and checkouts that differ from what ran.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;

use crate::io::expected::with_extensions;
use crate::support::{Php, Profile, Scratch, Service, assert_has, phpbpf, run};
use crate::{browsers, html_data};

struct Page {
    html: String,
    data: Value,
    warnings: String,
}

impl Page {
    fn of(profile: &Profile, flags: &str) -> Self {
        let run = run(phpbpf(&format!("report out.pbpf -o page.html {flags}")).current_dir(profile.files.dir()));
        let warnings = run.exited(0).stderr;
        let html = profile.files.read("page.html");
        Self { data: serde_json::from_str(&html_data::unpack(&html)).unwrap(), html, warnings }
    }

    /// By a function's name or the end of one: its lines, or why there are none.
    fn code(&self, name: &str) -> &Value {
        let names = self.data["frames"]["name"].as_array().unwrap();
        let frame = names.iter().position(|own| own.as_str().unwrap().ends_with(name)).expect(name);
        &self.data["code"][frame.to_string()]
    }

    fn span(&self, name: &str) -> [u64; 2] {
        let lines = self.code(name).as_array().unwrap_or_else(|| panic!("{name}: {}", self.code(name)));
        [&lines[0], &lines[lines.len() - 1]].map(|line| line[0].as_u64().unwrap())
    }
}

fn basket() -> (Profile, String) {
    let php = Php::named("system");
    let code = fs::read_to_string(php.script("source/basket.php")).unwrap();
    (Profile::of("-e calls", php.script_words("source/basket.php")), code)
}

/// With a checkout in another place than the script ran from.
fn page_with(profile: &Profile, code: impl AsRef<[u8]>, flags: &str) -> Page {
    let checkout = Scratch::default();
    checkout.write("basket.php", code);
    checkout.copy(&Php::named("system").script("source/config.php"), "config.php");
    Page::of(profile, &format!("--source {} {flags}", checkout.dir().display()))
}

#[test]
fn a_function_has_the_lines_that_php_gives_it_and_nothing_else_is_embedded() {
    let (profile, code) = basket();
    let page = page_with(&profile, &code, "");
    let reflected = Php::named("system").eval(&format!(
        "ob_start(); require '{}'; ob_end_clean();
         $all = ['price' => new ReflectionFunction('price'), 'tax' => new ReflectionFunction('tax')];
         foreach ((new ReflectionClass('Basket'))->getMethods() as $one) $all[$one->name] = $one;
         unset($all['label']);
         echo json_encode(array_map(fn ($one) => [$one->getStartLine(), $one->getEndLine()], $all));",
        Php::named("system").script("source/basket.php").display()
    ));
    let reflected: std::collections::BTreeMap<String, [u64; 2]> = serde_json::from_str(&reflected).unwrap();
    assert_eq!(reflected.len(), 6);
    for (name, span) in reflected {
        assert_eq!(page.span(&name), span, "{name}");
    }
    assert_eq!([page.span("basket.php:52}"), page.span("basket.php:55}")], [[52, 54], [55, 57]]);

    let text = page.data.to_string();
    assert!(["unseen code", "HUNTER2", "top secret", "old secret", "1234567"].iter().all(|part| !text.contains(part)));
    assert_has(&page.code("basket.php").to_string(), r#"[61,"$key = '…'; …"],[62,"$basket = new Basket();"]"#);
    assert_has(&page.code("basket.php").to_string(), "require __DIR__ . '/config.php';");
    assert_has(&page.warnings, "The page has code from 1 file");
    assert_has(page.code("config.php").as_str().unwrap(), "may hold passwords");
    assert_eq!(fs::metadata(profile.files.path("page.html")).unwrap().permissions().mode() & 0o777, 0o600);

    profile.files.write("same.html", &page.html);
    profile.files.write("other.html", page_with(&profile, code.replace("function total", "function amount"), "").html);
    browsers::drive("source.mjs", profile.files.dir());

    assert!(!Page::of(&profile, "").data.to_string().contains("$sum"), "with no flag there is no code");
}

#[test]
fn a_file_is_the_same_however_it_was_saved_and_however_the_stacks_are_shaped() {
    let (profile, code) = basket();
    let clean = page_with(&profile, &code, "");
    for saved in
        [code.replace('\n', "\r\n"), code.replace('\n', "\r"), format!("\u{feff}{code}"), code.replace("    ", "\t")]
    {
        let page = page_with(&profile, &saved, "");
        assert_eq!(page.code("Basket::show"), clean.code("Basket::show"), "{saved:?}: {}", page.warnings);
    }
    for flags in ["--lines", "--hide price|array_map", "--group-by owner"] {
        let warnings = page_with(&profile, &code, flags).warnings;
        assert!(!warnings.contains("--source"), "{flags}: {warnings}");
    }
}

#[test]
fn each_kind_of_edit_that_would_misplace_a_cost_is_noticed() {
    let (profile, code) = basket();
    let call = "            $sum += price($item);\n";
    for (edited, cause) in [
        (
            code.replace("function price", "\nfunction price").replace("\n\n$key =", "\n$key ="),
            "isn't declared on line",
        ),
        (code.replace("function total", "function amount"), "Basket::total isn't declared on line 30"),
        (code.replace(call, "            // $sum += price($item);\n"), "line 35 has no code"),
        (
            code.replace(call, "            $sum++;\n").replace("$sum = 0;", "$sum = price(0);"),
            "line 35 doesn't call price",
        ),
        (code.replace("=> abs(", "=> round("), "doesn't call abs"),
        (code.replace("$sum = 0;", "}"), "line 35 isn't in Basket::total"),
    ] {
        let page = page_with(&profile, edited, "");
        assert_has(page.code("Basket::total").as_str().expect(cause), cause);
        assert_has(&page.warnings, "--source differs from what ran in 1 file");
    }
}

#[test]
fn nothing_outside_the_checkout_is_read_and_a_wrong_one_is_named() {
    let (profile, _) = basket();
    let checkout = Scratch::default();
    let flag = format!("--source {}", checkout.dir().display());
    symlink(Php::named("system").script("source/basket.php"), checkout.path("basket.php")).unwrap();
    let page = Page::of(&profile, &flag);
    assert_has(&page.warnings, "has none of the files that ran");
    assert!(!page.data.to_string().contains("$sum"));

    for (line, cause) in [
        (format!("report out.pbpf -o - {flag}"), "add `-o report.html`"),
        (format!("report out.pbpf -o a.html {flag}/nowhere"), "No such file or directory"),
        ("report out.pbpf -o a.html --source out.pbpf".to_owned(), "name a checkout"),
        (format!("diff out.pbpf out.pbpf -o a.html {flag}"), "a comparison shows no code"),
    ] {
        assert_has(&run(phpbpf(&line).current_dir(profile.files.dir())).exited(2).stderr, cause);
    }
}

#[test]
fn no_file_of_a_real_application_is_taken_for_another() {
    let database = Service::mariadb();
    let php = with_extensions(Php::named("system"), "ctype tokenizer mbstring mysqlnd mysqli");
    let wordpress = |task| format!("heap/wordpress.php {} {task}", database.socket().display());
    run(&mut php.command(&wordpress("install"))).ok();
    for (line, checkout, least) in
        [(wordpress("serve"), "/usr/share/wordpress", 1000), ("calls/parse.php".to_owned(), "/usr/share/php", 100)]
    {
        let page = Page::of(&Profile::of("-e calls", php.script_words(&line)), &format!("--source {checkout}"));
        let all = page.data["code"].as_object().unwrap().values();
        let stale: Vec<_> = all.clone().filter_map(Value::as_str).filter(|cause| cause.contains("match")).collect();
        assert!(stale.is_empty(), "{stale:#?}");
        assert!(all.filter(|code| code.is_array()).count() >= least, "{}", page.warnings);
    }
}
