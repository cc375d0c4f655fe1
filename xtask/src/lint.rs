//! `lint`: every static check, with warnings as errors.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cargo::{self, HOST_CRATES};
use crate::process::{step, succeeds};
use crate::scoreboard::Scoreboard;
use crate::{imports, packages, toolchain};

const HTML_REPORT: &str = "profiler/src/render/html";
const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

pub fn main(sh: &Shell) -> Result<()> {
    let _cwd = sh.push_dir(cargo::workspace());
    packages::install(sh, &[packages::LINT])?;
    toolchain::install_linters(sh)?;
    toolchain::install_bpf(sh)?;

    let mut board = Scoreboard::default();
    board.check("rustfmt", || succeeds(cargo::command(sh).args(["fmt", "--all", "--check"])));
    board.check("imports", || imports::check(cargo::workspace()));
    board.check("clippy", || {
        let clippy = cargo::command(sh).args(["clippy", "--all-targets"]);
        succeeds(clippy.args(HOST_CRATES).args(DENY_WARNINGS))
    });
    board.check("clippy for BPF", || clippy_bpf(sh));
    board.check("shellcheck", || shellcheck(sh));
    if sh.path_exists(Path::new(HTML_REPORT).join("package.json")) {
        board.check("HTML report", || html_report(sh));
    }
    board.finish()
}

fn clippy_bpf(sh: &Shell) -> Result<bool> {
    succeeds(
        cargo::command(sh)
            .args(["clippy", "--package", "profiler-ebpf"])
            .args(["--target", "bpfel-unknown-none", "-Z", "build-std=core"])
            // In a shared directory, RUSTC_BOOTSTRAP would make the host's proc macros rebuild.
            .arg("--target-dir")
            .arg(cargo::target_directory(sh)?.join("lint-bpf"))
            .args(DENY_WARNINGS)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_ENCODED_RUSTFLAGS", r#"--cfg=bpf_target_arch="x86_64""#),
    )
}

fn shellcheck(sh: &Shell) -> Result<bool> {
    let files = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    let scripts = files.split_terminator('\0').filter(|file| is_shell_script(&cargo::workspace().join(file)));
    succeeds(cmd!(sh, "shellcheck -- {scripts...}"))
}

fn is_shell_script(path: &Path) -> bool {
    let mut start = Vec::new();
    // git also lists files that were deleted and not yet committed.
    let Ok(_) = File::open(path).and_then(|file| file.take(80).read_to_end(&mut start)) else {
        return false;
    };
    let start = String::from_utf8_lossy(&start);
    let interpreter = start.lines().next().and_then(|line| line.strip_prefix("#!"));
    path.extension().is_some_and(|extension| extension == "sh")
        || interpreter.is_some_and(|line| line.split([' ', '/']).any(|word| matches!(word, "sh" | "bash")))
}

fn html_report(sh: &Shell) -> Result<bool> {
    packages::install(sh, &[packages::NPM])?;
    let _cwd = sh.push_dir(HTML_REPORT);
    step(cmd!(sh, "npm ci --no-audit --no-fund"))?;
    succeeds(cmd!(sh, "npm run lint"))
}
