//! Compiles the BPF programs, for embedding in the binary.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const TARGET: &str = "bpfel-unknown-none";

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            println!("cargo::error={message}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), String> {
    let variable = |name: &str| env::var(name).map_err(|error| format!("{name}: {error}"));
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")?).join("..");
    for input in ["profiler-ebpf", "profiler-common", "Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    let os = variable("CARGO_CFG_TARGET_OS")?;
    let arch = variable("CARGO_CFG_TARGET_ARCH")?;
    if os != "linux" || !["x86_64", "aarch64"].contains(&&*arch) {
        return Err(format!("phpbpf runs on Linux, on x86_64 or aarch64; the target is {os} on {arch}"));
    }
    check_prerequisites(&variable("RUSTC")?)?;

    // OUT_DIR is <profile>/build/<package>/out. A directory beside `build` serves checks, tests and builds
    // alike, so `core` is compiled once.
    let out = PathBuf::from(variable("OUT_DIR")?);
    let directory = out.ancestors().nth(3).unwrap_or(&out).join("bpf");
    // Without the last, a few fields that are zeroed together become a call of a loop over their bytes.
    let flags = [
        &format!("--cfg=bpf_target_arch=\"{arch}\""),
        "-Clink-arg=--btf",
        "-Clink-arg=--disable-expand-memcpy-in-order",
    ];
    let status = Command::new(variable("CARGO")?)
        .current_dir(&workspace)
        .args(["build", "--package", "profiler-ebpf", "--profile", "bpf", "--target", TARGET])
        .args(["-Z", "build-std=core", "--target-dir"])
        .arg(&directory)
        // There is no prebuilt `core` for BPF, and this lets a stable toolchain build one.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .map_err(|error| format!("can't run cargo: {error}"))?;
    if !status.success() {
        return Err("the BPF programs failed to build; the compiler's output follows".into());
    }
    let object = directory.join(TARGET).join("bpf/profiler-ebpf");
    std::fs::copy(&object, out.join("profiler.bpf.o")).map_err(|error| format!("{}: {error}", object.display()))?;
    Ok(())
}

fn check_prerequisites(rustc: &str) -> Result<(), String> {
    let sysroot = Command::new(rustc).arg("--print=sysroot").output().map_err(|error| format!("{rustc}: {error}"))?;
    let sysroot = PathBuf::from(String::from_utf8_lossy(&sysroot.stdout).trim());
    let mut fixes = Vec::new();
    if !sysroot.join("lib/rustlib/src/rust/library/core").exists() {
        fixes.push("rustup component add rust-src");
    }
    if Command::new("bpf-linker").arg("--version").output().is_err() {
        fixes.push("cargo install bpf-linker --version 0.10.4 --locked");
    }
    if fixes.is_empty() {
        return Ok(());
    }
    Err(format!("building the BPF programs needs something that is missing. Run: {}", fixes.join(" && ")))
}
