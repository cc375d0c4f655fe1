//! Names come from the target, and must stay inert text in every format.

use serde_json::Value;

use crate::readers::{callgrind_annotate, pprof, speedscope};
use crate::recordings::{Kind, Recording};
use crate::support::{Scratch, assert_has, total};

const NAMES: [&[u8]; 12] = [
    b"nul\0byte",
    b"bad\xff\xfeutf8",
    b"semi;colon",
    b"ends in 12",
    b"# comment",
    b" padded ",
    b"two\nlines\r\nfn=forged\n0 forged /x.php:1\ttab",
    b"\x1b[2J\x1b]0;title\x07\xc2\x9b",
    b"</script><script>alert(1)</script>",
    b"</title></g><g><title>]]>&amp;\" y=\"9\" fill=\"",
    b"(1) \"},{\\",
    b"",
];

/// Each name is a function, a file, a URL and a pool, with 10 ms of its own.
fn hostile() -> Scratch {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    for name in NAMES {
        recording.request(1, &String::from_utf8_lossy(name), name).samples(1, &[(Kind::Function, name, name, 4); 2]);
    }
    scratch.write("in", recording.finish());
    scratch
}

#[test]
fn no_text_format_holds_a_control_character() {
    let scratch = hostile();
    let reports = ["text", "folded", "flamegraph", "speedscope", "chrome", "callgrind", "json", "phpspy"]
        .map(|format| format!("report in --format {format}"));
    let diffs = ["text", "flamegraph", "json"].map(|format| format!("diff shop.pbpf in --format {format}"));
    for command in reports.iter().chain(&diffs) {
        let text = scratch.ok(&format!("{command} --group-by url,pool"));
        assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{command}");
        assert!(!text.lines().any(|line| line.starts_with("fn=forged") || line.starts_with("0 forged")), "{command}");
        if command.ends_with("json") || command.ends_with("chrome") {
            assert!(serde_json::from_str::<Value>(&text).is_ok(), "{command}");
        }
    }
}

#[test]
fn folded_stacks_and_traces_keep_their_structure() {
    let scratch = hostile();
    scratch.ok("report in -o a.folded -o a.phpspy");
    for (file, expected) in [("a.folded", 120_000), ("a.phpspy", 12)] {
        let folded = scratch.folded(file);
        assert_eq!((total(&folded), folded.lines().count()), (expected, NAMES.len()), "{folded}");
        assert!(folded.lines().all(|line| line.matches(';').count() == 1), "{folded}");
    }
}

#[test]
fn the_flamegraph_gains_no_element_and_loses_no_box() {
    let scratch = hostile();
    let svg = scratch.ok("report in --format flamegraph");
    let plain = scratch.ok("report shop.pbpf --format flamegraph");
    assert_eq!(svg.matches("<script").count(), plain.matches("<script").count());
    assert_eq!(svg.matches("(10.0 ms, 8.33%)</title>").count(), 2 * NAMES.len());
    assert_eq!(svg.matches("<g>").count(), svg.matches("</g>").count());
    assert_has(&svg, "<title>&lt;/script&gt;&lt;script&gt;alert(1)&lt;/script&gt; (");
}

#[test]
fn other_programs_still_find_the_total() {
    let scratch = hostile();
    scratch.ok("report in -o a.pprof -o a.callgrind -o a.speedscope.json");
    assert_has(&pprof(&scratch.path("a.pprof"), "-top -unit=ms"), "100% of 120ms total");
    let annotated = callgrind_annotate(&scratch.path("a.callgrind"), "--auto=no");
    assert_eq!(annotated.matches("10,000 ( 8.33%)").count(), NAMES.len(), "{annotated}");
    assert_eq!(speedscope(&scratch.path("a.speedscope.json"))["profiles"][0]["endValue"], 120_000);
}
