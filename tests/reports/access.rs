//! `--view access`, and the `accesses` metric.

use serde_json::{Value, json};

use crate::html::browse;
use crate::recordings::{Recording, function, script};
use crate::support::{Scratch, assert_has};

/// The turns see 400 uses in all: 200 for the reference count, 150 for `$often` and 50 for `$seldom`.
fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    let stack = |name| [script("/app/index.php", 3), function(name, "/app/lib.php", 7)];
    for (name, offset) in [("reference count", 0), ("$often", 40), ("$seldom", 56)] {
        recording.field("Box<T>", name, offset);
    }
    recording.turn(0, 200).hits(0, &stack("pass"), [0, 10]);
    (0..3).for_each(|_| _ = recording.turn(1, 50).hits(1, &stack("get"), [30, 0]));
    recording.turn(2, 50).hits(2, &stack("get"), [4, 0]).hits(2, &stack("set"), [0, 6]);
    scratch.write("a.pbpf", recording.finish());
    scratch
}

fn rows(scratch: &Scratch, flags: &str) -> Value {
    let view = scratch.ok(&format!("report a.pbpf --view access --format json {flags}"));
    let view: Value = serde_json::from_str(&view).unwrap();
    let row = |row: &Value| json!([row["reads"], row["writes"], row["refcount_writes"], row["seen"]]);
    view["classes"][0]["fields"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn each_field_is_scaled_to_all_the_turns_of_its_class() {
    let scratch = scratch();
    let all = json!([[0, 0, 20, 10], [240, 0, 0, 90], [32, 48, 0, 10]]);
    assert_eq!(rows(&scratch, ""), all);
    assert_eq!(rows(&scratch, "--focus set"), json!([[0, 0, 0, 0], [0, 0, 0, 0], [0, 48, 0, 6]]));
    assert_has(&scratch.folded("a.pbpf"), "/app/index.php;set;[write];[Box<T>: $seldom] 48");
    assert_has(
        &scratch.ok("report a.pbpf --view access"),
        "240 0 0 90 $often in get (/app/lib.php:7) ← /app/index.php",
    );

    scratch.ok("report a.pbpf -o b.pbpf -o b.pb.gz -o b.speedscope.json -o b.trace.json -o b.callgrind -o b.svg");
    std::fs::rename(scratch.path("b.pbpf"), scratch.path("a.pbpf")).unwrap();
    assert_eq!(rows(&scratch, ""), all);
    scratch.refuses("report shop.pbpf --view access", 1, "comes from `phpbpf record -e access`");
}

#[test]
fn browsers_show_the_chart() {
    let scratch = scratch();
    scratch.ok("report a.pbpf -o a.html");
    browse("access.mjs", &scratch);
}
