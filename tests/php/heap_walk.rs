//! The walk of each build's heap: its allocator, its holders, real applications, and damage.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::common::Mode;
use super::features::{Feature, needs};
use crate::dump::blocked_in;
use crate::support::{Database, Php, Process, Scratch, command, phpbpf, run};

mod damage;

const INTERNED: &str = "interned strings";

/// A script that has reached `rest()`.
fn resting(php: &Php, script: &str) -> Process {
    let process = Process::spawn(&mut php.clone().set("memory_limit=-1").command(script));
    process.wait_for_output("resting");
    blocked_in(process.pid(), "sleep");
    process
}

/// The lines of the form `name=number`.
fn figures(text: &str) -> HashMap<&str, u64> {
    text.lines().filter_map(|line| line.split_once('=')).filter_map(|(name, n)| Some((name, n.parse().ok()?))).collect()
}

/// What `phpbpf WORDS` says as JSON.
fn json(words: &str) -> Value {
    serde_json::from_str(&run(&mut phpbpf(&format!("{words} --format json -o -"))).ok()).unwrap()
}

fn view(process: &Process, view: &str) -> Value {
    json(&format!("heap -p {} --view {view} --limit 100000", process.pid()))
}

/// The walk is sound, agrees with the allocator's own count, and reaches nearly all of it.
#[track_caller]
fn assert_whole(report: &Value, what: &str) {
    let summary = &report["summary"];
    let figure = |key: &str| summary[key].as_u64().unwrap();
    assert_eq!(figure("zend_mm_heap_usage"), figure("memory_get_usage"), "{what}: {summary:#}");
    assert_eq!(figure("reached") + figure("unreached"), figure("memory_get_usage"), "{what}: {summary:#}");
    assert_eq!([figure("bad_pointers"), figure("damaged_lists")], [0, 0], "{what}: {summary:#}");
    assert!(figure("reached") * 100 >= figure("memory_get_usage") * 99, "{what}: {summary:#}");
}

#[track_caller]
fn assert_as_php_says(report: &Value, process: &Process) {
    let said = process.stderr();
    let summary = &report["summary"];
    let said = figures(&said);
    let figure = |key: &str| summary[key].as_u64().unwrap();
    assert_eq!(figure("zend_mm_heap_usage"), said["usage"], "{summary:#}");
    assert_eq!(figure("zend_mm_heap_total") + figure("cached_chunks_size"), said["real"], "{summary:#}");
}

#[test]
fn the_allocator_walk_equals_memory_get_usage() {
    let script = resting(&Php::under_test(), "heap/churn.php");
    let report = view(&script, "summary");
    assert_as_php_says(&report, &script);
    assert_whole(&report, "churn");
    let figure = |key: &str| report["summary"][key].as_u64().unwrap();
    assert!(figure("zend_mm_huge_usage") > 3 << 20 && figure("free_slots") > 0 && figure("free_pages") > 0);
    // The rest is each chunk's first page, and at most a sixteenth of a page at the end of each run.
    let rest = figure("zend_mm_chunk_total") - figure("zend_mm_chunk_usage") - figure("free");
    let first_pages = figure("zend_mm_chunk_total") / 512;
    assert!((first_pages..first_pages + figure("zend_mm_chunk_total") / 100).contains(&rest), "{report:#}");
}

/// Each holder in holders.php, the first version that has it, and the path to what it holds.
const HOLDERS: &[(&str, u32, &str)] = &[
    ("static property", 0, "Audit::$seen[*]->note"),
    ("static variable", 0, "remember()::$cache"),
    ("constant", 0, "BLOB"),
    ("closure", 0, "$closure use ($captured)"),
    ("captured by reference", 0, "$sharing use ($shared)"),
    ("beside a static", 0, "$memoized use ($captured)"),
    ("static of a closure", 0, "$memoized static $cache"),
    ("lazy ghost", 80400, "$ghost (initializer) use ($captured)"),
    ("lazy proxy", 80400, "$pending (initializer)->note"),
    ("initialized proxy", 80400, "$proxy (real instance)->note"),
    ("bound object", 0, "$bound use ($this)->note"),
    ("generator", 0, "$generator in produce(): $buffer"),
    ("delegate", 0, "$outer (yield from) in produce(): $buffer"),
    ("generator loop", 0, "$looping in iterate() (temporary)[*]"),
    ("dynamic property", 0, "$dynamic->extra"),
    ("key", 0, "$keyed (keys)"),
    ("reference", 0, "$reference[*]"),
    ("ArrayObject", 0, "$arrayObject[*]"),
    ("ArrayIterator", 0, "$arrayIterator[*]"),
    ("SplObjectStorage", 0, "$storage[*]"),
    ("SplObjectStorage key", 0, "$storage (keys)->note"),
    ("SplFixedArray", 0, "$fixed[*]"),
    ("SplQueue", 0, "$queue[*]"),
    ("SplHeap", 0, "$heap[*]"),
    ("SplPriorityQueue", 0, "$priorities[*]"),
    ("unknown class", 0, "$wrapped (found by scan)[*]"),
    ("resource", 0, "$stream (found by scan)[*][*]"),
    ("WeakMap", 80000, "$map[*]"),
    ("weak key", 80000, "$key->note"),
    ("fiber", 80100, "$fiber in pause(): $local"),
    ("replaced handler", 0, "[error handlers][*]->note"),
    ("exception handler", 0, "[exception handlers][*] use ($captured)"),
    ("autoloader", 0, "[autoloaders][*] use ($captured)"),
    ("shutdown function", 0, "[shutdown functions][*]"),
    ("output buffer", 0, "[output buffers]"),
    ("cycle", 0, "[garbage cycles] Entry->note"),
    ("array cycle", 0, "[garbage cycles] array[*]"),
    ("local", 0, "wait(): $local"),
    ("argument", 0, "wait(): $argument"),
    ("extra argument", 0, "wait(): argument #2"),
    ("loop", 0, "holders.php (temporary)[*]"),
];

#[test]
fn planted_holders_are_found_by_their_paths() {
    let php = Php::under_test();
    let version = php.version();
    let is_static = Feature::Static.is_in(&php);
    for (mode, php) in Mode::interpreted(&php) {
        let script = resting(&php, "heap/holders.php");
        let report = view(&script, "retainers");
        let said = script.stdout();
        assert_as_php_says(&report, &script);
        assert_whole(&report, &format!("{mode:?}"));
        let sizes = figures(&said);
        let retainers = report["retainers"].as_array().unwrap();
        let holders = HOLDERS.iter().filter(|&&(_, since, _)| version >= since);
        assert_eq!(holders.clone().count(), sizes.len());
        let misplaced = holders.filter_map(|&(holder, _, path)| {
            let path = match holder {
                "SplPriorityQueue" if version < 70400 => "$priorities[*][*]",
                "captured by reference" if version < 80100 => "$sharing (static or captured $shared)",
                "static of a closure" if version < 80100 => "$memoized (static or captured $cache)",
                // No symbol says where their table is.
                "shutdown function" if is_static => "[PHP and its extensions] (found by scan) (found by scan)",
                _ => path,
            };
            // The sizes are four pages apart.
            let has_it = |retainer: &&Value| retainer["own"].as_u64().unwrap().wrapping_sub(sizes[holder]) < 3 << 12;
            let found: Vec<_> = retainers.iter().filter(has_it).map(|it| it["path"].as_str().unwrap()).collect();
            let is_there = |found: &&str| *found == path || found.ends_with(&format!("/{path}"));
            (!found.iter().any(is_there)).then(|| format!("{holder} is at {found:?}, not {path:?}"))
        });
        let misplaced: Vec<_> = misplaced.collect();
        assert!(misplaced.is_empty(), "{mode:?}: {misplaced:#?}");
    }
}

/// An edge too many would name a holder that isn't one, and hide the real one from the dominators.
#[test]
fn no_value_has_more_holders_than_php_counts() {
    for (mode, php) in Mode::all(&Php::under_test()) {
        let script = resting(&php, "heap/corners.php");
        let graph = view(&script, "graph");
        assert_as_php_says(&graph, &script);
        assert_whole(&graph, &format!("{mode:?}"));
        assert_eq!(graph["summary"]["garbage"], 0, "{mode:?}");
        let rows = |key: &str| graph[key].as_array().unwrap().iter();

        // The first three are `sleep`, `rest` and the caller of `debug_backtrace`.
        let lines: Vec<_> = rows("call_frames").skip(3).filter_map(|frame| frame["line"].as_u64()).collect();
        assert_eq!(lines.iter().map(u64::to_string).collect::<Vec<_>>().join(" "), script.stdout(), "{mode:?}");

        // A call may borrow its `$this`.
        let mut holders = HashMap::<_, Vec<_>>::new();
        for edge in rows("edges").filter(|edge| edge["type"] != "weak" && edge["name"] != "this") {
            holders.entry(&edge["to"]).or_default().push(edge);
        }
        let is_interned = |edge: &&Value| graph["nodes"][edge["from"].as_u64().unwrap() as usize]["name"] == INTERNED;
        let mut checked = 0;
        for node in rows("nodes").filter(|node| node["size"] != 0) {
            if let (Some(count), Some(edges)) = (node["refcount"].as_u64(), holders.get(&node["id"]))
                && !edges.iter().any(is_interned)
            {
                assert!(edges.len() as u64 <= count, "{mode:?}: {node} has {edges:?}");
                checked += 1;
            }
        }
        assert!(checked > 100, "{mode:?}: {checked}");
    }
}

#[test]
fn what_was_half_made_at_the_limit_is_reached() {
    let php = Php::under_test().set("memory_limit=8M");
    let fibers = (php.version() >= 80100).then_some(("fibers", "$fibers"));
    for (mode, holder) in [("map", "array_map() (result)"), ("explode", "explode() (result)")].into_iter().chain(fibers)
    {
        let scratch = Scratch::default();
        let mut watch = phpbpf("heap --on-limit -o");
        run(watch.arg(scratch.path("x.json")).arg("--").args(php.script_words(&format!("heap/unfinished.php {mode}"))));
        let report: Value = serde_json::from_str(&scratch.read("x.json")).unwrap();
        assert!(report["holders"].as_array().unwrap().iter().any(|found| found["path"] == holder), "{report:#}");
        assert!(report["summary"]["heap_memory_analyzed_percentage"].as_f64().unwrap() > 99.0, "{report:#}");
    }
}

#[test]
fn a_list_a_million_deep_is_walked() {
    let script = resting(&Php::under_test(), "heap/list.php");
    let report = view(&script, "retainers");
    assert_whole(&report, "the list");
    assert_eq!(report["retainers"][0]["path"], "$head");
    assert_eq!(report["retainers"][0]["retained"], 56_000_000);
}

/// Sets a build up to run Debian's PHP libraries.
fn for_libraries(php: Php) -> Php {
    php.extension("tokenizer").extension("ctype").extension("json").set("include_path=/usr/share/php")
}

/// The benchmark's workloads do a batch for each line of input, and keep their classes and their last result.
fn assert_workload_is_reached(source: &str, library: &str, php: &Php) {
    assert!(Path::new(library).exists(), "no {library}; `cargo xtask test` installs it");
    let scratch = Scratch::default();
    let file = scratch.write("workload.php", source.replace("@LIBRARY@", library));
    for (mode, php) in Mode::interpreted(php) {
        let mut script = Process::spawn(command(php.words("php")).arg(&file));
        script.send("0\n");
        script.wait_until("a batch", || script.stdout().ends_with('\n'));
        blocked_in(script.pid(), "fgets");
        assert_whole(&view(&script, "summary"), &format!("{mode:?}"));
    }
}

#[test]
fn nearly_all_of_php_parser_is_reached() {
    let source = include_str!("../../bench/assets/parser.php");
    assert_workload_is_reached(
        source,
        "/usr/share/php/PhpParser",
        &for_libraries(needs(&[Feature::Ctype, Feature::Tokenizer])),
    );
}

#[test]
fn nearly_all_of_composer_is_reached() {
    let source = include_str!("../../bench/assets/composer.php");
    assert_workload_is_reached(source, "/usr/share/php/Composer", &for_libraries(needs(&[Feature::Ctype])));
}

#[test]
fn nearly_all_of_wordpress_is_reached() {
    let php = for_libraries(needs(&[Feature::Ctype, Feature::Mysqli])).extension("mysqlnd").extension("mysqli");
    let database = Database::start();
    let script = format!("heap/wordpress.php {}", database.socket().display());
    run(&mut php.command(&format!("{script} install"))).ok();
    for (mode, php) in Mode::interpreted(&php) {
        let page = resting(&php, &format!("{script} show"));
        assert!(page.stdout().contains("Hello world!"), "{}", page.stdout());
        let report = view(&page, "summary");
        assert_as_php_says(&report, &page);
        assert_whole(&report, &format!("{mode:?}"));
    }
}
