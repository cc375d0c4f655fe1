//! A secret in a request's path is in no route, and in no file that other users can read.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use serde_json::Value;

use crate::recordings::{Recording, script};
use crate::support::{Scratch, assert_has};

const SECRETS: [&str; 5] = [
    "alice.smith@example.com",
    "bob.jones%40example.com",
    "Xk3_vQ-pLm9zTr_Wb7-YhNcE2uA_sDfG",
    "c4xq1z-0a1b2c3d4e5f60718293a4b5c6d7e8f9",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk",
];
const NAME: &str = "/api/getOauth2AccessTokenV2";

fn scratch() -> Scratch {
    let mut recording = Recording::of_wall_time();
    for path in SECRETS.map(|secret| format!("/reset/{secret}")).into_iter().chain([NAME.to_owned()]) {
        recording.request(10, "www", path).samples(3, &[script("/app/index.php", 3)]).served("GET", 0);
    }
    let scratch = Scratch::new();
    scratch.write("site.pbpf", recording.finish());
    scratch
}

/// Runs `line` with the usual umask, and gives the mode of the `output` that it writes over a public file.
#[track_caller]
fn mode_of(scratch: &Scratch, line: &str, output: &str) -> u32 {
    scratch.write(output, "old");
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"umask 022; exec "$@""#, "sh", env!("CARGO_BIN_EXE_phpbpf")]);
    let run = shell.args(line.split(' ')).args(["-o", output]).current_dir(scratch.path("")).output().unwrap();
    assert!(run.status.success(), "{line} -o {output}: {run:?}");
    fs::metadata(scratch.path(output)).unwrap().mode() & 0o777
}

#[test]
fn routes_fold_secrets_and_keep_names() {
    let report = scratch().ok("report site.pbpf --view requests --format json");
    let report: Value = serde_json::from_str(&report).unwrap();
    let rows = report["routes"].as_array().unwrap().iter();
    let mut routes: Vec<_> = rows.map(|row| (row["route"].as_str().unwrap(), row["count"].as_u64().unwrap())).collect();
    routes.sort_unstable();
    assert_eq!(routes, [(NAME, 1), ("/reset/{email}", 2), ("/reset/{hash}", 2), ("/reset/{jwt}", 1)]);
}

#[test]
fn a_file_that_others_can_read_has_only_routes() {
    let scratch = scratch();
    let formats = ["a.txt", "a.json", "a.svg", "a.folded", "a.speedscope.json", "a.callgrind"];
    let reports = formats.map(|output| ("report site.pbpf --group-by url", output));
    let diffs = ["a.txt", "a.json"].map(|output| ("diff site.pbpf site.pbpf --view requests", output));
    for (line, output) in reports.into_iter().chain(diffs).chain([("report site.pbpf", "a.html")]) {
        assert_eq!(mode_of(&scratch, line, output), 0o644, "{line} -o {output}");
        let text = scratch.read(output);
        let text = if output == "a.html" { crate::html_data::unpack(&text) } else { text };
        assert_has(&text, "/reset/{email}");
        assert!(SECRETS.iter().all(|secret| !text.contains(secret)), "{line} -o {output}: {text}");
    }
}

#[test]
fn a_file_with_whole_paths_or_values_is_private() {
    let scratch = scratch();
    for output in ["a.trace.json", "a.phpspy"] {
        assert_eq!(mode_of(&scratch, "report site.pbpf", output), 0o600, "{output}");
        assert_has(&scratch.read(output), SECRETS[0]);
    }
    assert_eq!(mode_of(&scratch, "report site.pbpf", "a.pbpf"), 0o600);
    assert_eq!(mode_of(&scratch, "report site.pbpf --paths", "a.html"), 0o600);
    scratch.refuses("report site.pbpf --paths", 2, "add `-o report.html`");

    scratch.write("v1.phpsnap", include_bytes!("../fixtures/v1.phpsnap"));
    for (line, output, mode) in [
        ("report v1.phpsnap", "a.txt", 0o600),
        ("report v1.phpsnap", "a.json", 0o600),
        ("report v1.phpsnap", "a.html", 0o600),
        ("report v1.phpsnap", "a.svg", 0o644),
        ("report v1.phpsnap --values", "a.svg", 0o600),
        ("diff v1.phpsnap v1.phpsnap", "a.json", 0o600),
    ] {
        assert_eq!(mode_of(&scratch, line, output), mode, "{line} -o {output}");
    }
}

#[test]
fn a_report_that_was_made_private_stays_so() {
    let scratch = scratch();
    scratch.write("a.txt", "old");
    fs::set_permissions(scratch.path("a.txt"), fs::Permissions::from_mode(0o600)).unwrap();
    scratch.ok("report site.pbpf -o a.txt");
    assert_eq!(fs::metadata(scratch.path("a.txt")).unwrap().mode() & 0o777, 0o600);
}
