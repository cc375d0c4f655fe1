//! The HTML report in browsers. This writes the reports, and the scripts in `html/` drive them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::json;

use crate::recordings::{Kind, PERIOD, Recording, Site, bare, function, script, sql};
use crate::support::Scratch;

const MARKUP: &str = "</script><img src=x onerror=alert(1)>\"'<!--{{data}}";

#[track_caller]
pub fn browse(script: &str, scratch: &Scratch) {
    crate::browsers::drive(script, &scratch.path(""));
}

/// A seeded xorshift.
struct Random(u64);

impl Random {
    fn within(&mut self, range: Range<usize>) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        range.start + (self.0 >> 8) as usize % range.len()
    }

    /// Low numbers are much the likeliest, as a few functions and URLs are in real programs.
    fn skewed(&mut self, below: usize) -> usize {
        (0..3).fold(below, |below, _| self.within(0..below) + 1) - 1
    }
}

fn functions(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("f{n}")).collect()
}

#[test]
fn browsers_zoom_search_and_show_names_as_text() {
    let scratch = Scratch::new();
    let file = format!("/{MARKUP}");
    let root = function("__proto__", "", 0);
    let hostile = Recording::new()
        .request(10, MARKUP, MARKUP)
        .samples(20, &[root, function(MARKUP, &file, 1)])
        .outside_requests(11, "")
        .samples(10, &[root, (Kind::Function, b"a\0\xff; b\n\x1b[2J", b"", 0)])
        .cut();
    scratch.write("hostile.pbpf", hostile);
    scratch.write("empty.pbpf", Recording::new().finish());
    for name in ["shop", "hostile", "empty"] {
        scratch.ok(&format!("report {name}.pbpf -o {name}.html"));
    }
    scratch.write("other.folded", "main;a 1200\nmain;b 34\n");
    scratch.ok("report other.folded -o other.html");
    let page = scratch.read("shop.html");
    let data = page.find(">H4sI").unwrap();
    for (name, end) in [("style", 2000), ("script", data - 2000), ("data", data + 400)] {
        scratch.write(&format!("cut-in-{name}.html"), &page.as_bytes()[..end]);
    }
    browse("page.mjs", &scratch);
}

/// 4.32 s of a shop, whose costs html/path.mjs knows by heart. The later version has no sorting, one query for five and no old
/// pages, and its UPDATE is slower.
fn store(is_later: bool) -> Vec<u8> {
    const CORE: Site<'_> = script("/www/wp-settings.php", 1);
    const PLUGIN: &str = "/www/wp-content/plugins/shop/includes/a-directory-with-a-long-name/class-shop-pricing.php";
    let layers: Vec<_> = (0..40).map(|n| format!("layer{n}")).collect();
    let mut sorting = vec![CORE];
    sorting.extend(layers.iter().map(|name| function(name, "/www/wp-includes/layers.php", 2)));
    sorting.push(function("Shop\\Pricing::sort", PLUGIN, 30));
    let prices = [CORE, function("shop_prices", PLUGIN, 12), bare(Kind::Internal, "mysqli_query")];
    let rates = [CORE, function("shop_rates", PLUGIN, 50), bare(Kind::Internal, "curl_exec")];
    let cart = [CORE, function("Cart::add", "/www/wp-content/plugins/cart/cart.php", 7)];
    let render = [CORE, function("render", "/www/wp-includes/template.php", 9)];

    let mut recording = Recording::with_calls();
    for id in 1..=20 {
        recording.request(10, "www", format!("/product/{id}")).samples(1, &render);
        if is_later {
            recording.call(1, &prices, sql("SELECT price FROM prices WHERE id IN (...)"));
        } else {
            recording.samples(2, &sorting);
            for _ in 0..5 {
                recording.call(1, &prices, sql("SELECT price FROM prices WHERE id = ?"));
            }
        }
        recording
            .call(id, &rates, (Kind::Http, b"GET rates.example/eur", b"rates.example:443", 0))
            .served("GET", 1 << 20);
    }
    for id in 1..=10 {
        recording.request(11, "www", format!("/product/{id}")).samples(3, &cart);
        recording.call(if is_later { 6 } else { 2 }, &cart, sql("UPDATE carts SET total = ?")).served("POST", 2 << 20);
        if !is_later {
            let url = "/old/pages/that-have/rather-long/and-wordy/paths-which/must-never/be-cut/off";
            recording.request(11, "www", url).samples(1, &render).status(if id == 7 { 500 } else { 200 });
            recording.served("GET", 1 << 20);
        }
    }
    let markup = [CORE, function(MARKUP, "/www/markup.php", 1)];
    recording
        .request(11, "www", format!("/{MARKUP}"))
        .samples(1, &markup)
        .call(1, &markup, sql(MARKUP))
        .served("GET", 1);
    recording.finish()
}

#[test]
fn browsers_go_from_the_findings_and_routes_to_the_line() {
    let scratch = Scratch::new();
    scratch.write("store.pbpf", store(false));
    scratch.ok("report store.pbpf -o store.html");
    scratch.ok("report store.pbpf -o paths.html --paths --lines");
    browse("path.mjs", &scratch);
}

#[test]
fn browsers_show_a_comparison_with_what_is_gone() {
    let scratch = Scratch::new();
    scratch.write("before.pbpf", store(false));
    scratch.write("after.pbpf", store(true));
    scratch.ok("diff before.pbpf after.pbpf -o diff.html -o diff.svg");
    scratch.ok("diff before.pbpf before.pbpf -o same.html");
    let snapshot = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/v1.phpsnap");
    scratch.ok(&format!("diff {snapshot} {snapshot} -o snapshots.html"));
    browse("comparison.mjs", &scratch);
}

#[test]
fn browsers_search_the_svg_as_they_do_the_page() {
    let scratch = Scratch::new();
    scratch.write("store.pbpf", store(false));
    scratch.ok("report store.pbpf -o store.svg");
    scratch.write("narrow.folded", "main;wide 70000\nmain;other;wide 29998\nmain;other;rare;wide 1\nstray 1\n");
    scratch.ok("report narrow.folded -o narrow.svg");
    browse("svg.mjs", &scratch);
}

#[test]
fn browsers_agree_with_plain_sums_over_the_samples() {
    let scratch = Scratch::new();
    let mut random = Random(1);
    let functions = functions(45);
    let mut recording = Recording::new();
    let mut samples = Vec::new();
    for _ in 0..4000 {
        let pid = random.within(10..13);
        let url = format!("/p{}x.php", random.skewed(300));
        let metric = random.within(0..2);
        let names: Vec<_> = (0..random.within(1..9)).map(|_| &functions[random.skewed(functions.len())]).collect();
        let stack: Vec<_> = names.iter().map(|name| function(name, "/app.php", random.within(1..9) as u64)).collect();
        let lines: Vec<_> = stack.iter().map(|site| site.3).collect();
        let time = recording.now;
        let value = PERIOD * 1000;
        let name = ["cpu", "wall"][metric];
        samples.push(json!({
            "time": time, "value": value, "metric": name, "pid": pid, "url": url, "names": names, "lines": lines,
        }));
        recording.metric = metric as u64;
        recording.request(pid as u64, "www", url).samples(1, &stack);
    }
    scratch.write("random.pbpf", recording.finish());
    scratch.write("samples.json", json!(samples).to_string());
    scratch.ok("report random.pbpf --metric wall -o random.html");
    assert_eq!(scratch.read("random.html"), scratch.ok("report random.pbpf --metric wall --format html"));
    browse("totals.mjs", &scratch);
}

#[test]
fn every_control_works_at_100_000_stacks_and_requests() {
    let scratch = Scratch::new();
    let mut random = Random(1);
    let functions = functions(20_000);
    // Each stack leaves an earlier one part of the way down.
    let mut stacks = vec![vec![0]];
    let mut seen = HashSet::from([vec![0]]);
    while stacks.len() < 100_000 {
        let mut stack = stacks[random.within(0..stacks.len())].clone();
        stack.truncate(random.within(stack.len() / 2..stack.len()).clamp(1, 80));
        stack.extend((0..random.within(1..20)).map(|_| random.skewed(functions.len())));
        if seen.insert(stack.clone()) {
            stacks.push(stack);
        }
    }
    let sites_of = |stack: &[usize]| -> Vec<Site<'_>> {
        stack.iter().map(|&f| function(&functions[f], "/app.php", f as u64 + 1)).collect()
    };
    let statements: Vec<_> = (0..5000).map(|n| format!("SELECT id, title, body FROM table{n} WHERE id = ?")).collect();
    let mut recording = Recording::with_calls();
    let mut own = HashMap::<&str, u64>::new();
    let mut requests = HashMap::<String, u64>::new();
    for n in 0..100_000 {
        let url = format!("/p{}x.php", random.skewed(500));
        recording.request(random.within(10..42) as u64, "www", &url);
        *requests.entry(format!("GET {url}")).or_default() += 1;
        for stack in [&stacks[n], &stacks[random.skewed(stacks.len())]] {
            recording.samples(1, &sites_of(stack));
            *own.entry(&functions[stack[stack.len() - 1]]).or_default() += PERIOD * 1000;
        }
        let statement = if n < statements.len() { n } else { random.skewed(statements.len()) };
        // The last request is the slowest.
        let periods = if n == 99_999 { 100 } else { 1 };
        recording.call(periods, &sites_of(&stacks[statement]), sql(&statements[statement])).served("GET", 1 << 20);
    }
    scratch.write("expected.json", json!({ "own": own, "requests": requests }).to_string());
    println!("mean depth: {}", stacks.iter().map(Vec::len).sum::<usize>() / stacks.len());
    scratch.write("large.pbpf", recording.finish());
    scratch.ok("report large.pbpf -o large.html");
    browse("large.mjs", &scratch);
}
