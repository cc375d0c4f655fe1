//! The programs that people open our files with, and the totals that they find.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::recordings::{Recording, function, script};
use crate::support::{Scratch, assert_has};

const NPM_PACKAGES: [&str; 2] = ["speedscope@1.25.0", "ajv@8.17.1"];

/// Checks a file against the schema that speedscope ships.
const VALIDATE: &str = "
    const validate = new (require('ajv'))({strict: false}).compile(require('speedscope/dist/release/file-format-schema.json'));
    if (!validate(JSON.parse(require('fs').readFileSync(process.argv[1])))) throw new Error(JSON.stringify(validate.errors));";

#[track_caller]
pub fn stdout(command: &mut Command, package: &str) -> String {
    let program = command.get_program().display().to_string();
    let output = (command.output())
        .unwrap_or_else(|error| panic!("{program}: {error}; install {package}, or run `cargo xtask test`"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !stderr.to_lowercase().contains("warning"), "{program}: {stderr}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn pprof(file: &Path, flags: &str) -> String {
    stdout(Command::new("go").args(["tool", "pprof"]).args(flags.split(' ')).arg(file), "golang-go")
}

pub fn callgrind_annotate(file: &Path, flags: &str) -> String {
    stdout(Command::new("callgrind_annotate").args(flags.split(' ')).arg("--threshold=100").arg(file), "valgrind")
}

/// The file's content, once it has passed the schema.
pub fn speedscope(file: &Path) -> Value {
    static INSTALL: std::sync::Once = std::sync::Once::new();
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(NPM_PACKAGES.join("+"));
    INSTALL.call_once(|| {
        if !directory.join("node_modules/.package-lock.json").exists() {
            let flags = ["install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"];
            stdout(Command::new("npm").args(flags).arg(&directory).args(NPM_PACKAGES), "npm");
        }
    });
    stdout(Command::new("node").args(["-e", VALIDATE]).arg(file).current_dir(&directory), "nodejs");
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

#[test]
fn go_tool_pprof_agrees_on_functions_lines_and_counts() {
    let scratch = Scratch::new();
    scratch.ok("report shop.pbpf -o a.pb.gz");
    let file = scratch.path("a.pb.gz");
    let top = pprof(&file, "-top -unit=ms");
    assert_has(&top, "Type: cpu");
    assert_has(&top, "Duration: 1s, Total samples = 1000ms");
    assert_has(&top, "600ms 60.00% 60.00% 600ms 60.00% Cart::total");
    assert_has(&top, "300ms 30.00% Twig\\render");
    assert_has(&pprof(&file, "-top -lines -unit=ms"), "500ms 50.00% Cart::total /app/Cart.php:12");
    assert_has(&pprof(&file, "-top -sample_index=samples"), "100% of 100 total");
}

#[test]
fn a_profile_that_go_has_rewritten_reads_back() {
    let scratch = Scratch::new();
    scratch.ok("report shop.pbpf -o a.pb.gz");
    pprof(&scratch.path("a.pb.gz"), &format!("-proto -output={}", scratch.path("b").display()));
    assert_eq!(scratch.folded("b --lines"), scratch.folded("shop.pbpf --lines"));
}

#[test]
fn callgrind_annotate_agrees_on_own_and_inclusive_costs() {
    let scratch = Scratch::new();
    scratch.ok("report shop.pbpf -o callgrind.out.1");
    let own = callgrind_annotate(&scratch.path("callgrind.out.1"), "--auto=no");
    assert_has(&own, "1,000,000 (100.0%) PROGRAM TOTALS");
    assert_has(&own, "100,000 (10.00%) /app/vendor/twig/twig/Env.php:Twig\\render");
    let inclusive = callgrind_annotate(&scratch.path("callgrind.out.1"), "--auto=no --inclusive=yes");
    assert_has(&inclusive, "900,000 (90.00%) /app/index.php:/app/index.php");
    assert_has(&inclusive, "600,000 (60.00%) /app/Cart.php:Cart::total");
    assert_has(&inclusive, "300,000 (30.00%) /app/vendor/twig/twig/Env.php:Twig\\render");
}

#[test]
fn callgrind_annotate_marks_lines_and_sums_a_function_that_is_sometimes_outermost() {
    let scratch = Scratch::new();
    scratch.write("a.php", "<?php\nf();\nfunction f() { hot(); }\n");
    let path = scratch.path("a.php").display().to_string();
    let f = function("f", &path, 3);
    scratch.write("in", Recording::new().samples(3, &[script(&path, 2), f]).samples(1, &[f]).finish());
    scratch.ok("report in -o a.callgrind");
    assert_has(&callgrind_annotate(&scratch.path("a.callgrind"), "--auto=yes"), "40,000 (100.0%) function f() {");
    let inclusive = callgrind_annotate(&scratch.path("a.callgrind"), "--auto=no --inclusive=yes");
    assert_has(&inclusive, &format!("40,000 (100.0%) {path}:f"));
}

#[test]
fn speedscope_accepts_the_file_and_it_holds_the_folded_stacks() {
    let scratch = Scratch::new();
    scratch.ok("report shop.pbpf -o a.speedscope.json");
    let file = speedscope(&scratch.path("a.speedscope.json"));
    let profile = &file["profiles"][0];
    assert_eq!((&profile["unit"], &profile["endValue"]), (&json!("microseconds"), &json!(1_000_000)));
    let name = |frame: &Value| file["shared"]["frames"][frame.as_u64().unwrap() as usize]["name"].as_str().unwrap();
    let mut folded = String::new();
    for (index, stack) in profile["samples"].as_array().unwrap().iter().enumerate() {
        let names: Vec<_> = stack.as_array().unwrap().iter().map(name).collect();
        folded += &format!("{} {}\n", names.join(";"), profile["weights"][index]);
    }
    assert_eq!(folded, scratch.folded("shop.pbpf"));
}

#[test]
fn chrome_slices_nest_and_last_as_long_as_they_cost() {
    let trace: Value = serde_json::from_str(&Scratch::new().ok("report shop.pbpf --format chrome")).unwrap();
    let mut open = std::collections::HashMap::<_, Vec<&Value>>::new();
    let mut slices = Vec::new();
    for event in trace["traceEvents"].as_array().unwrap() {
        let open = open.entry(event["tid"].as_u64().unwrap()).or_default();
        if event["ph"] == "B" {
            open.push(event);
        } else if event["ph"] == "E" {
            let begin = open.pop().unwrap();
            let length = event["ts"].as_u64().unwrap() - begin["ts"].as_u64().unwrap();
            assert_eq!(event["args"]["cpu"], length);
            slices.push((open.len(), begin["name"].as_str().unwrap(), length / 1000));
        }
    }
    assert!(open.values().all(Vec::is_empty));
    slices.retain(|&(depth, name, _)| depth == 0 || name == "Cart::total");
    slices.sort_unstable();
    let outermost = [(0, "/app/cron.php", 100), (0, "/cart", 700), (0, "/feed", 200)];
    assert_eq!(slices, [&outermost[..], &[(2, "Cart::total", 600), (3, "Cart::total", 200)]].concat());
}

#[test]
fn json_holds_each_view() {
    let scratch = Scratch::new();
    let view =
        |name| serde_json::from_str::<Value>(&scratch.ok(&format!("report shop.pbpf --format json --view {name}")));
    let functions = view("functions").unwrap();
    assert_eq!((&functions["total"], &functions["unit"]), (&json!(1_000_000), &json!("microseconds")));
    let lines =
        [(12, 500_000), (14, 100_000)].map(|(line, own)| json!({"file": "/app/Cart.php", "line": line, "self": own}));
    let expected = json!({
        "name": "Cart::total", "file": "/app/Cart.php", "line": null, "origin": "application", "package": null,
        "self": 600_000, "self_samples": 60, "total": 600_000, "total_samples": 60, "lines": lines,
    });
    assert_eq!(functions["functions"][0], expected);
    assert_eq!(functions["packages"][2]["package"], "twig/twig");
    let expected = json!({
        "id": 2, "parent": 1, "depth": 2, "name": "Cart::total",
        "self": 200_000, "self_samples": 20, "total": 200_000, "total_samples": 20,
    });
    assert_eq!(view("tree").unwrap()["tree"][2], expected);
}
