//! What `report` and `diff` make of real snapshots.

use std::process::Command;

use serde_json::{Value, json};

use crate::browsers;
use crate::support::{Folded, Php, Process, Scratch, assert_has, phpbpf, run};

/// An `Entry` and its note, in the allocator's bins.
const ENTRY: u64 = 56 + 1024;

#[derive(Default)]
struct Heaps(Scratch);

impl Heaps {
    /// Snapshots audit.php as `NAME.phpsnap`, and returns the id of its favourite entry.
    fn take(&self, name: &str, arguments: &str) -> u64 {
        let php = Php::under_test().set("error_reporting=0");
        let php = Process::spawn(&mut php.command(&format!("heap/audit.php {arguments}")));
        let is_asleep = || std::fs::read_to_string(format!("/proc/{}/stat", php.pid())).unwrap().contains(") S ");
        php.wait_until("the script to sleep", || php.stderr().contains("waiting") && is_asleep());
        self.ok(&format!("heap -p {} -o {name}.phpsnap", php.pid()));
        php.stdout().parse().unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = phpbpf(line);
        command.current_dir(self.0.dir());
        command
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        run(&mut self.command(line)).ok()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --format json"))).unwrap()
    }
}

#[track_caller]
fn row<'a>(rows: &'a Value, key: &str, name: impl Into<Value>) -> &'a Value {
    let name = name.into();
    rows.as_array().unwrap().iter().find(|row| row[key] == name).unwrap_or_else(|| panic!("no {name} in {rows:#}"))
}

#[test]
fn each_view_finds_what_was_planted() {
    let heaps = Heaps::default();
    let favourite = heaps.take("a", "5000");
    let summary = heaps.ok("report a.phpsnap");
    assert_has(&summary, "Audit::$seen holds 5.");
    assert_has(&summary, "5000 Entry objects, with 4.9 MiB in Audit::$seen[*]->note");

    let classes = heaps.json("report a.phpsnap --view classes");
    let entries = json!({ "name": "Entry", "count": 5000, "own": 5000 * 56, "retained": 5000 * ENTRY });
    assert_eq!(classes["classes"][0], entries);

    // The favourite has a shorter path of its own.
    let retainers = &heaps.json("report a.phpsnap --view retainers")["retainers"];
    assert_eq!(row(retainers, "path", "Audit::$seen[*]->note")["total"], 4999 * 1024);
    assert_eq!(row(retainers, "path", "$favourite")["total"], ENTRY);
    assert_has(&heaps.ok("report a.phpsnap --view retainers"), "Audit::$seen[*]->note 4999 strings");

    let cycles = &heaps.json("report a.phpsnap --view cycles")["cycles"];
    assert_eq!(cycles.as_array().unwrap().len(), 1, "{cycles}");
    let cycle = row(cycles, "path", "Order->lines[*]->order");
    assert_eq!((&cycle["count"], &cycle["objects"]), (&json!(300), &json!(600)));

    let object = heaps.json(&format!("report a.phpsnap --object {favourite}"));
    assert_eq!((&object["object"]["refcount"], &object["object"]["retained"]), (&json!(3), &json!(ENTRY)));
    let mut paths: Vec<_> =
        object["references"].as_array().unwrap().iter().map(|r| r["path"].as_str().unwrap()).collect();
    paths.sort_unstable();
    assert_eq!(paths, ["$favourite", "$sessions[*]", "Audit::$seen[7]"]);
}

#[test]
fn the_summary_opens_with_the_planted_holder() {
    let heaps = Heaps::default();
    let php = Php::named("system").set("memory_limit=16M");
    let source = std::fs::read_to_string(php.script("heap/planted.php")).unwrap();
    let line = 1 + source.lines().position(|line| line.ends_with("// listener")).unwrap();
    let closure = format!("planted.php:{line}), with 7.8 MiB in Bus::$listeners[*] use ($row).");
    for (holder, trigger, start, part) in [
        ("closure", "", "Bus::$listeners holds 9.", &*closure),
        ("generator", "", "$reader in read(): $buffer holds 7.8 MiB", ": 2000 strings."),
        ("fiber", "", "$task in pause(): $pending holds 7.8 MiB", ": 2000 strings."),
        ("cycle", "", "8.", "is garbage in 1 cycle, such as Node->children[*]->parent."),
        ("recursion", "--on-limit", "Runaway recursion: ", "calls of ping(), pong() hold"),
    ] {
        let mut heap = heaps.command(&format!("heap {trigger} -o summary.json --"));
        run(heap.args(php.script_words(&format!("heap/planted.php {holder}"))));
        let summary: Value = serde_json::from_str(&heaps.0.read("summary.json")).unwrap();
        let first = summary["findings"][0].as_str().unwrap();
        assert!(first.starts_with(start) && first.contains(part), "{holder}: {first}");
    }
}

#[test]
fn the_graph_and_the_profile_add_up_to_the_heap() {
    let heaps = Heaps::default();
    let favourite = heaps.take("a", "500");
    let graph = heaps.json("report a.phpsnap --view graph");
    let summary = &graph["summary"];
    let nodes = graph["nodes"].as_array().unwrap();
    assert_eq!(summary["reached"], nodes.iter().map(|node| node["size"].as_u64().unwrap()).sum::<u64>());
    assert_eq!(summary["reached"], nodes[0]["retained"]);
    let edge = row(&graph["edges"], "name", "favourite");
    assert_eq!(edge["to"], row(&graph["nodes"], "object_id", favourite)["id"]);
    let variables = &row(&graph["call_frames"], "function_name", "wait")["local_variables"];
    assert_eq!((&variables["password"]["type"], &variables["attempts"]), (&json!("string"), &json!({ "type": "int" })));

    let folded = Folded::parse(&heaps.ok("report a.phpsnap --format folded"));
    assert_eq!(summary["memory_get_usage"], folded.total());
    assert_eq!(folded.ending("Audit::$seen;Audit::$seen[*];Entry->note").total(), 499 * 1024);
    let focused = Folded::parse(&heaps.ok("report a.phpsnap --format folded --focus note --hide Audit"));
    assert_eq!(focused.total(), 500 * 1024);
    for file in ["a.pb.gz", "a.pbpf"] {
        heaps.ok(&format!("report a.phpsnap -o {file}"));
        assert_eq!(Folded::parse(&heaps.ok(&format!("report {file} --format folded"))).0, folded.0, "{file}");
    }
}

const VIEWS: [&str; 6] = ["summary", "classes", "retainers", "cycles", "graph", "tree"];
const FORMATS: [&str; 5] = ["folded", "flamegraph", "speedscope", "callgrind", "jeprof"];

/// Every view and every textual format of `a.phpsnap`.
fn everything(heaps: &Heaps, object: u64, flags: &str) -> Vec<String> {
    let views = VIEWS.iter().map(|view| format!("--view {view}")).chain([format!("--object {object}")]);
    let sheets = views.flat_map(|view| ["text", "json"].map(|format| format!("{view} --format {format}")));
    let all = sheets.chain(FORMATS.map(|format| format!("--format {format}")));
    all.map(|what| heaps.ok(&format!("report a.phpsnap {what} {flags}"))).collect()
}

#[test]
fn private_data_shows_only_with_values() {
    let heaps = Heaps::default();
    let favourite = heaps.take("a", "10");
    let hidden = everything(&heaps, favourite, "").concat();
    let shown = heaps.ok("report a.phpsnap --view graph --values");
    for secret in ["secret-key", "secret-property", "secret-value", ":918273645}", ":424242}"] {
        assert!(!hidden.contains(secret) && shown.contains(secret), "{secret}");
    }
    assert_has(&hidden, "$decoded->{*}");
    assert_has(&heaps.ok("report a.phpsnap --view retainers --values"), "$sessions['secret-key']");
}

#[test]
fn hostile_names_stay_inert_and_browsers_explore() {
    let heaps = Heaps::default();
    let favourite = heaps.take("a", "2000 hostile");
    let outputs = everything(&heaps, favourite, "--values");
    for output in &outputs {
        assert!(!output.contains(['\0', '\x1b', '\u{202e}', '\u{fffd}']), "{output}");
        assert!(!output.starts_with('{') || serde_json::from_str::<Value>(output).is_ok(), "{output}");
    }
    assert_has(&outputs[2], r"Bad\xff\xe2\x80\xae");
    assert_has(&outputs[4], r"['\x00</script>");
    heaps.ok("report a.phpsnap --values -o heap.html -o heap.svg");
    browsers::drive("heap.mjs", heaps.0.dir());
}

#[test]
fn a_diff_names_the_path_and_the_class_that_grew() {
    let heaps = Heaps::default();
    heaps.take("before", "1100");
    heaps.take("after", "2000");
    let diff = heaps.json("diff before.phpsnap after.phpsnap");
    assert_eq!(diff["retainers"][0]["path"], "Audit::$seen");
    let notes = json!({ "before": 1099 * 1024, "after": 1999 * 1024 });
    assert_eq!(row(&diff["retainers"], "path", "Audit::$seen[*]->note")["total"], notes);
    assert_eq!(diff["classes"][0]["count"], json!({ "before": 1100, "after": 2000 }));
    assert_has(&heaps.ok("diff before.phpsnap after.phpsnap -o - -o d.svg"), "+949.2 KiB +900 Entry");
    assert_has(&heaps.0.read("d.svg"), "Entry-&gt;note (1.1 MiB to 2.0 MiB");

    run(&mut heaps.command("diff before.phpsnap after.phpsnap --fail-above 10%")).exited(3);
    heaps.ok("diff before.phpsnap after.phpsnap --fail-above 100%");
    assert_has(&heaps.ok("diff after.phpsnap after.phpsnap --fail-above 0%"), "No change.");
}

#[test]
fn what_makes_no_sense_for_a_snapshot_is_refused() {
    let heaps = Heaps::default();
    heaps.take("a", "10");
    heaps.0.write("b.folded", "main 1\n");
    for (line, status, message) in [
        ("report a.phpsnap --metric cpu", 2, "its only one is retained"),
        ("report a.phpsnap --view leaks", 2, "needs a recording"),
        ("report a.phpsnap --since 1m", 2, "one moment"),
        ("report a.phpsnap --focus Audit", 2, "covers the whole heap and takes no --focus"),
        ("report a.phpsnap --view retainers --lines", 2, "takes no --lines"),
        ("report a.phpsnap --lines -o a.svg", 2, "record -e alloc"),
        ("report a.phpsnap --view cycles -o a.svg", 2, "needs a text, JSON or HTML output"),
        ("report a.phpsnap --view classes --object 1", 2, "narrows the retainers view"),
        ("report a.phpsnap --object 99999", 1, "no object #99999"),
        ("report a.phpsnap -o a.trace.json", 2, "a snapshot has none"),
        ("report a.phpsnap b.folded", 2, "can't be merged"),
        ("report b.folded --view classes", 2, "needs a heap snapshot"),
        ("diff a.phpsnap b.folded", 1, "compare two of a kind"),
    ] {
        assert_has(&run(&mut heaps.command(line)).exited(status).stderr, message);
    }
}
