//! Running cargo on this workspace, and finding what it built.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, Shell};

/// Every crate that builds for the host. Tasks share this selection, and with it one set of
/// features, so that none of them compiles the dependencies again.
pub const HOST_CRATES: [&str; 3] = ["--workspace", "--exclude", "profiler-ebpf"];

/// The test target that needs root.
pub const END_TO_END: &str = "e2e";

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Where cargo puts what it builds.
pub fn target_directory(sh: &Shell) -> Result<PathBuf> {
    let metadata = command(sh).args(["metadata", "--no-deps", "--format-version=1"]).read()?;
    serde_json::from_str::<Value>(&metadata)?["target_directory"]
        .as_str()
        .map(PathBuf::from)
        .context("cargo metadata names no target directory")
}

/// The cargo that started xtask.
pub fn command(sh: &Shell) -> Cmd<'_> {
    let cargo = sh.cmd(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again each
    // time one switches between xtask and plain cargo.
    env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        .fold(cargo, Cmd::env_remove)
}

pub struct Executable {
    /// The name of its cargo target.
    pub name: String,
    pub path: PathBuf,
    /// Its package's directory.
    pub package: PathBuf,
    pub is_test: bool,
}

/// What one run of cargo built.
pub struct Built(Vec<Executable>);

/// Runs `cargo build` or `cargo test --no-run`, with cargo's progress on stderr.
pub fn build(cmd: Cmd<'_>) -> Result<Built> {
    let shown = cmd.to_string();
    let output = Command::from(cmd.arg("--message-format=json-render-diagnostics"))
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("can't start `{shown}`"))?;
    ensure!(output.status.success(), "`{shown}` failed");
    Ok(Built::parse(&String::from_utf8_lossy(&output.stdout)))
}

impl Built {
    fn parse(messages: &str) -> Self {
        let executable = |line| {
            let message: Value = serde_json::from_str(line).ok()?;
            Some(Executable {
                name: message["target"]["name"].as_str()?.into(),
                path: message["executable"].as_str()?.into(),
                package: Path::new(message["manifest_path"].as_str()?).parent()?.into(),
                is_test: message["profile"]["test"].as_bool()?,
            })
        };
        let mut executables: Vec<_> = messages.lines().filter_map(executable).collect();
        // Cargo reports them in the order they finish.
        executables.sort_by(|a, b| a.path.cmp(&b.path));
        Self(executables)
    }

    pub fn program(&self, name: &str) -> Result<&Path> {
        self.0
            .iter()
            .find(|executable| !executable.is_test && executable.name == name)
            .map(|executable| executable.path.as_path())
            .with_context(|| format!("cargo built no program named {name}"))
    }

    pub fn tests(&self) -> impl Iterator<Item = &Executable> {
        self.0.iter().filter(|executable| executable.is_test)
    }

    pub fn end_to_end(&self) -> Result<&Executable> {
        self.tests()
            .find(|executable| executable.name == END_TO_END)
            .with_context(|| format!("cargo built no test target named {END_TO_END}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_told_from_its_unit_tests() -> Result<()> {
        let message = |executable: Option<&str>, test| {
            serde_json::json!({
                "manifest_path": "/src/profiler/Cargo.toml",
                "target": { "name": "phpbpf" },
                "profile": { "test": test },
                "executable": executable,
            })
        };
        let built = Built::parse(&format!(
            "{}\n{}\nnot JSON\n{}\n",
            message(None, false),
            message(Some("/debug/deps/phpbpf-1"), true),
            message(Some("/debug/phpbpf"), false),
        ));
        assert_eq!(built.program("phpbpf")?, Path::new("/debug/phpbpf"));
        assert_eq!(built.tests().count(), 1);
        assert!(built.end_to_end().is_err());
        Ok(())
    }
}
