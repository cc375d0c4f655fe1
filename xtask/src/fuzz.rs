//! `fuzz`: libFuzzer on each parser of untrusted bytes. The targets are in profiler/src/fuzzing.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::packages::{self, Need};
use crate::process::{self, step, succeeds};
use crate::scoreboard::Scoreboard;
use crate::{cargo, test, toolchain};

const TARGETS: [&str; 7] = ["import", "recording", "snapshot", "heap", "stack", "statement", "probes"];

#[derive(clap::Args)]
pub struct Args {
    /// How long each target runs
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// [default: all]
    #[arg(value_parser = TARGETS)]
    targets: Vec<String>,
}

pub fn main(sh: &Shell, Args { seconds, targets }: Args) -> Result<()> {
    let _cwd = sh.push_dir(cargo::workspace());
    packages::install(sh, &[&[Need::Program("g++", "g++"), Need::Program("zstd", "zstd")]])?;
    toolchain::install_bpf(sh)?;
    if process::find("cargo-fuzz").is_none() {
        step(cargo::command(sh).args(["install", "cargo-fuzz", "--locked"]))?;
    }
    // Optimising across crates would double the time to build.
    let _fast = sh.push_env("CARGO_PROFILE_RELEASE_LTO", "off");
    // Sanitizers need a nightly compiler, and the parsers are safe Rust. Overflow checks are on.
    let build = ["--sanitizer", "none", "--codegen-units", "16", "parsers"];
    step(cargo::command(sh).args(["fuzz", "build"]).args(build))?;

    let mut board = Scoreboard::default();
    for target in TARGETS.into_iter().filter(|target| targets.is_empty() || targets.iter().any(|one| one == target)) {
        let corpus = sh.create_dir(cargo::target_directory(sh)?.join("corpus").join(target))?;
        for (index, seed) in seeds(sh, target)?.iter().enumerate() {
            // The first byte picks the report.
            for choice in 0..22 {
                sh.write_file(corpus.join(format!("seed-{index}-{choice}")), [&[choice], &seed[..]].concat())?;
            }
        }
        let flags = [format!("-max_total_time={seconds}"), format!("-artifact_prefix={}-", corpus.display())];
        let run = cargo::command(sh).args(["fuzz", "run"]).args(build).arg(&corpus).arg("--").args(flags);
        board.check(target, || {
            succeeds(run.args(["-timeout=10", "-verbosity=0", "-print_final_stats=1"]).env("PHPBPF_FUZZ", target))
        });
    }
    board.finish()
}

/// Sound inputs to start from: our own files' contents, unpacked.
fn seeds(sh: &Shell, target: &str) -> Result<Vec<Vec<u8>>> {
    let fixture = |name: &str| sh.read_binary_file(Path::new("tests/fixtures").join(name));
    let unpack = |frames: Vec<u8>| anyhow::Ok(cmd!(sh, "zstd -dc").stdin(frames).output()?.stdout);
    Ok(match target {
        "import" => {
            let built = test::build_end_to_end(sh)?;
            let phpbpf = built.program("phpbpf")?;
            let convert = |format| cmd!(sh, "{phpbpf} report tests/fixtures/v1.pbpf --format {format}").output();
            let pprof = cmd!(sh, "gzip -dc").stdin(convert("pprof")?.stdout).output()?;
            let heap = cmd!(sh, "{phpbpf} report tests/fixtures/v1.phpsnap --format jeprof").output()?;
            let files = [convert("folded")?, convert("phpspy")?, convert("speedscope")?, pprof, heap];
            files.map(|converted| converted.stdout).into()
        }
        "recording" => {
            let file = fixture("v1.pbpf")?;
            let mut frames = Vec::new();
            let mut rest = &file[10..];
            while let Some((&length, after)) = rest.split_first_chunk() {
                let (frame, after) = after.split_at(u32::from_le_bytes(length) as usize);
                frames.extend(frame);
                rest = after;
            }
            vec![unpack(frames)?]
        }
        // The header alone, with a little memory in place of its regions.
        "snapshot" => {
            let contents = unpack(fixture("v1.phpsnap")?.split_off(12))?;
            let mut header: serde_json::Value = serde_json::Deserializer::from_slice(&contents[4..])
                .into_iter()
                .next()
                .transpose()?
                .unwrap_or_default();
            header["regions"] = serde_json::json!([[4096, 64]]);
            let header = header.to_string().into_bytes();
            vec![[&(header.len() as u32).to_le_bytes(), &header[..], &[1; 64]].concat()]
        }
        "statement" => [
            &br#"a, "b" FROM `t` WHERE c IN (1, 'd\'e', $f$g$f$) /* h */ AND i = -2 -- j"#[..],
            b"*2\r\n$3\r\nGET\r\n$6\r\nuser:7\r\n",
            b"GET /users/7?a HTTP/1.1\r\nHost: example.com\r\n\r\n",
            b"\x09\0\0\0\x03SELECT 1",
            b"P\0\0\0\x11a\0SELECT 1\0\0\0",
        ]
        .map(Vec::from)
        .into(),
        _ => Vec::new(),
    })
}
