//! Holds a capture against what a script that uses `io/expect.php` says that it has done.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Php, Profile};

/// Loads each, unless it is built in.
pub fn with_extensions(php: Php, names: &str) -> Php {
    names.split(' ').fold(php, Php::extension)
}

pub fn rows(report: &Value) -> &[Value] {
    report["io"].as_array().unwrap()
}

#[track_caller]
pub fn row<'a>(report: &'a Value, text: &str) -> &'a Value {
    rows(report).iter().find(|row| row["text"] == text).unwrap_or_else(|| panic!("no {text:?} in {report:#}"))
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// Profiles `line`, and gives its `--view io`. Beyond what the script expects, there may only be connecting and the like.
#[track_caller]
pub fn assert_calls(php: &Php, line: &str) -> Value {
    let profile = Profile::of("-e wall", php.script_words(line));
    let stdout = &profile.run.stdout;
    let expected: Vec<Value> = serde_json::from_str(stdout).unwrap_or_else(|_| panic!("{line}: {stdout}"));
    let report = profile.json("--view io");
    let counts = |rows: &[Value]| -> BTreeMap<_, _> {
        let rows = rows.iter().filter(|row| row["kind"] != "other" || !row["text"].as_str().unwrap().starts_with('['));
        rows.map(|row| (format!("{} {}", row["kind"], row["text"]), row["count"].as_u64())).collect()
    };
    assert_eq!(counts(rows(&report)), counts(&expected), "{line}: {}", profile.closing);

    let script = php.script(line.split(' ').next().unwrap());
    for expected in &expected {
        let row = row(&report, expected["text"].as_str().unwrap());
        // The server's own time is within the call, and the call is within `hrtime()`. Each length is rounded.
        let bounds = 0.99 * number(&expected["least"])..=number(&expected["most"]) + number(&row["count"]);
        assert!(bounds.contains(&number(&row["time"])), "{line}: {row:#} against {expected:#}");
        assert_eq!(row["callers"][0]["file"].as_str(), script.to_str(), "{line}: {row:#}");
    }
    assert_private(&profile);
    report
}

/// No value is in the recording, and so none is in any report.
#[track_caller]
pub fn assert_private(profile: &Profile) {
    let file = std::fs::read(profile.files.path("out.pbpf")).unwrap();
    let mut rest = &file[10..];
    let mut contents = Vec::new();
    while let Some((&length, after)) = rest.split_first_chunk() {
        let chunk;
        (chunk, rest) = after.split_at(u32::from_le_bytes(length) as usize);
        contents.extend(zstd::decode_all(chunk).unwrap());
    }
    let contents = String::from_utf8_lossy(&contents);
    assert!(contents.contains(".php") && !contents.contains("secret"), "{contents}");
}
