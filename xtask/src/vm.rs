//! `vm`: runs the kernel tests, or any command, on Debian's kernels under QEMU.

mod image;
mod qemu;

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::Shell;

use crate::cargo::{self, Built, END_TO_END};
use crate::debian::{Arch, Archive};
use crate::scoreboard::Scoreboard;
use crate::{builds, cache, layouts, packages, test, toolchain};
use image::Image;

/// In seconds.
const TIMEOUT: u32 = 1200;

#[derive(clap::Args)]
pub struct Args {
    /// Which machines [default: all]
    #[arg(value_name = "MACHINE")]
    machines: Vec<Machine>,
    /// Run only the php::kernel:: tests whose names contain this
    #[arg(long, conflicts_with = "run")]
    filter: Option<String>,
    /// Run this shell command instead of the tests
    #[arg(long, value_name = "COMMAND")]
    run: Option<String>,
    /// Pack this phpbpf, with its libraries, instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Stop each machine after this long
    #[arg(long, value_name = "SECONDS", default_value_t = TIMEOUT)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Machine {
    #[value(name = "5.10")]
    Linux5_10,
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
    Arm64,
}

impl Machine {
    /// Its name, and the Debian release and architecture of its kernel.
    fn describe(self) -> (&'static str, &'static str, Arch) {
        match self {
            Self::Linux5_10 => ("5.10", "bullseye", Arch::Amd64),
            Self::Linux6_1 => ("6.1", "bookworm", Arch::Amd64),
            Self::Linux6_12 => ("6.12", "trixie", Arch::Amd64),
            Self::Arm64 => ("arm64", "trixie", Arch::Arm64),
        }
    }
}

pub fn main(sh: &Shell, args: Args) -> Result<()> {
    ensure!(ARCH == "x86_64", "the virtual machines need an x86-64 host");
    if let Some(binary) = &args.binary {
        ensure!(binary.is_file(), "{} is not a file", binary.display());
    }
    let machines = match args.machines.as_slice() {
        [] => Machine::value_variants(),
        chosen => chosen,
    };
    let mut board = Scoreboard::default();
    for &machine in machines {
        let (name, _, arch) = machine.describe();
        let init = include_str!("vm/init.sh");
        board.check(name, || boot(sh, machine, init, args.timeout, |image| add_job(sh, image, arch, &args)));
    }
    board.finish()
}

/// Boots that release's kernel into `init`, which has busybox and whatever `fill` adds.
pub fn boot_debian_12(sh: &Shell, init: &str, fill: impl FnOnce(&Image) -> Result<()>) -> Result<bool> {
    ensure!(ARCH == "x86_64", "the virtual machine needs an x86-64 host");
    boot(sh, Machine::Linux6_1, init, TIMEOUT, fill)
}

fn boot(sh: &Shell, on: Machine, init: &str, seconds: u32, fill: impl FnOnce(&Image) -> Result<()>) -> Result<bool> {
    let (name, suite, arch) = on.describe();
    let boot = cache::entry(sh, "kernel", name, suite, |staging| fetch_kernel(sh, suite, arch, &staging.dir))?;
    let image = Image::new(sh, arch, init)?;
    image.add_program("busybox", &boot.join("busybox"))?;
    fill(&image)?;
    qemu::boot(sh, arch, &boot.join("vmlinuz"), &image.pack()?, seconds)
}

fn add_job(sh: &Shell, image: &Image, arch: Arch, args: &Args) -> Result<()> {
    let php = builds::named(match arch {
        Arch::Amd64 => "system",
        Arch::Arm64 => "arm64-8.4",
    })?;
    image.add_php(&php.fetch(sh)?)?;
    image.add_text("features", php.features)?;
    image.add_scripts(&cargo::workspace().join("tests/scripts"))?;
    if let (Some(binary), Some(_)) = (&args.binary, &args.run) {
        image.add_program("phpbpf", binary)?;
    } else {
        let built = match arch {
            Arch::Amd64 => test::build_end_to_end(sh)?,
            Arch::Arm64 => cross_build(sh)?,
        };
        let binary = args.binary.as_deref();
        image.add_program("phpbpf", binary.unwrap_or(built.program("phpbpf")?))?;
        image.add_program(END_TO_END, &built.end_to_end()?.path)?;
    }
    let job = args.run.as_deref().unwrap_or(include_str!("vm/tests.sh"));
    image.add_text("job", job)?;
    image.add_text("hotplug", include_str!("vm/hotplug.sh"))?;
    image.add_text("filter", args.filter.as_deref().unwrap_or_default())
}

/// Puts `vmlinuz` and a static `busybox` in `dir`. The guests need none of the kernel's modules.
fn fetch_kernel(sh: &Shell, suite: &str, arch: Arch, dir: &Path) -> Result<()> {
    let archive = Archive::binaries(sh, suite, arch)?;
    let meta_package = format!("linux-image-cloud-{}", arch.name());
    let package = archive.dependency(&meta_package, "linux-image-")?;
    let temp = sh.create_temp_dir()?;
    let root = temp.path();
    archive.unpack(&[package.clone(), "busybox-static".into()], root)?;

    let kernel = package.replacen("linux-image", "boot/vmlinuz", 1);
    sh.copy_file(root.join(kernel), dir.join("vmlinuz"))?;
    let busybox = ["usr/bin/busybox", "bin/busybox"]
        .map(|path| root.join(path))
        .into_iter()
        .find(|path| path.exists())
        .context("busybox-static holds no busybox")?;
    Ok(sh.copy_file(busybox, dir.join("busybox"))?)
}

/// Builds for arm64, statically, so that the cross compiler's libc need not match the guest's.
fn cross_build(sh: &Shell) -> Result<Built> {
    const TARGET: &str = "aarch64-unknown-linux-gnu";
    const SETTING: &str = "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU";
    packages::install(sh, &[packages::CROSS_ARM64, packages::TEST])?;
    layouts::check_build(sh, builds::named("arm64-8.4")?)?;
    toolchain::install_bpf(sh)?;
    toolchain::install_target(sh, TARGET)?;
    cargo::build(
        cargo::command(sh)
            .args(["test", "--no-run", "--package", "phpbpf"])
            .args(["--test", END_TO_END, "--target", TARGET])
            .env(format!("{SETTING}_LINKER"), "aarch64-linux-gnu-gcc")
            .env(format!("{SETTING}_RUSTFLAGS"), "-Ctarget-feature=+crt-static")
            // It would override the target's flags.
            .env_remove("RUSTFLAGS"),
    )
}
