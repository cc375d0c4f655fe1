//! `test`: every test is built as the caller, and only the end-to-end binary runs as root.

mod each;

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::builds::{self, BUILDS, Build};
use crate::cargo::{self, END_TO_END, Executable, HOST_CRATES};
use crate::process::{as_root, succeeds};
use crate::scoreboard::{Outcome, Scoreboard};
use crate::{layouts, packages, toolchain};

/// How the names of the end-to-end tests that depend on the PHP build start.
const PER_BUILD: &str = "php::";
/// How many end-to-end tests run at a time. Most of one's time goes in waiting for a single process.
const AT_ONCE: usize = 2;
/// The tests that another's load would upset, that share Podman's state, or that see every PHP on the host.
const ALONE: [&str; 6] = ["containers::", "findings::", "load::", "regression::", "targets::with_no_target", "wall::"];
/// The one test that runs other builds beside the one under test, and those builds. They need only apt.
const SEVERAL_VERSIONS: (&str, [&str; 3]) =
    ("several_versions_are_profiled_at_once", ["system", "bullseye-7.4", "trixie-8.4"]);

#[derive(clap::Args)]
pub struct Args {
    /// Run only the php:: tests, against this build; can be repeated
    #[arg(long, value_name = "NAME", value_parser = builds::parser(Build::runs_on_host))]
    php: Vec<&'static Build>,
    /// Run only the php:: tests, against every build
    #[arg(long, conflicts_with = "php")]
    matrix: bool,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

/// Installs all that a plain `test` needs.
pub fn setup(sh: &Shell) -> Result<()> {
    let lists = [packages::SYSTEM_PHP, packages::TEST, packages::READERS];
    packages::install(sh, &lists)?;
    toolchain::install_bpf(sh)
}

pub fn main(sh: &Shell, args: Args) -> Result<()> {
    let filter = args.filter.unwrap_or_default();
    if args.matrix {
        let builds: Vec<_> = BUILDS.iter().filter(|build| build.runs_on_host()).collect();
        per_build(sh, &builds, &filter)?;
        layouts::check(sh)
    } else if args.php.is_empty() {
        everything(sh, &filter)
    } else {
        per_build(sh, &args.php, &filter)
    }
}

fn everything(sh: &Shell, filter: &str) -> Result<()> {
    setup(sh)?;
    let built = cargo::build(cargo::command(sh).args(["test", "--no-run"]).args(HOST_CRATES))?;
    let end_to_end = built.end_to_end()?;

    let mut board = Scoreboard::default();
    let mut matched = false;
    for target in built.tests().filter(|target| target.name != END_TO_END) {
        if !test_names(sh, target, "", filter)?.is_empty() {
            matched = true;
            board.check(&target.name, || unprivileged(sh, target, filter));
        }
    }
    let names = test_names(sh, end_to_end, "", filter)?;
    matched |= !names.is_empty();
    let (of_build, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| name.starts_with(PER_BUILD));
    let system = builds::named("system")?;
    ensure!(matched, "no test's name contains {filter:?}");
    if !of_build.is_empty() {
        board.check_with_remark(system.name, || on_build(sh, end_to_end, system, &of_build));
    }
    // These come last, so that the end of a log says why one has failed.
    for (group, (names, at_once)) in [END_TO_END, "e2e, one at a time"].into_iter().zip(in_groups(&others)) {
        if !names.is_empty() {
            board.check(group, || succeeds(privileged(sh, end_to_end, system, at_once)?.args(&names)));
        }
    }
    board.finish()
}

fn per_build(sh: &Shell, builds: &[&Build], filter: &str) -> Result<()> {
    packages::install(sh, &[packages::SYSTEM_PHP, packages::TEST])?;
    let built = build_end_to_end(sh)?;
    let end_to_end = built.end_to_end()?;
    let names = test_names(sh, end_to_end, PER_BUILD, filter)?;
    ensure!(!names.is_empty(), "no test's name starts with {PER_BUILD} and contains {filter:?}");
    let mut board = Scoreboard::default();
    for build in builds {
        board.check_with_remark(build.name, || {
            layouts::check_build(sh, build)?;
            on_build(sh, end_to_end, build, &names)
        });
    }
    board.finish()
}

/// Runs the end-to-end tests whose names start with `prefix` on another build of phpbpf.
pub fn with_binary(sh: &Shell, binary: &Path, prefix: &str) -> Result<bool> {
    packages::install(sh, &[packages::SYSTEM_PHP, packages::TEST])?;
    let built = build_end_to_end(sh)?;
    let names = test_names(sh, built.end_to_end()?, prefix, "")?;
    ensure!(!names.is_empty(), "no test's name starts with {prefix}");
    let _binary = sh.push_env("PHPBPF_TEST_BINARY", binary);
    succeeds(privileged(sh, built.end_to_end()?, builds::named("system")?, 1)?.args(&names))
}

/// Builds phpbpf and its end-to-end tests for this machine.
pub fn build_end_to_end(sh: &Shell) -> Result<cargo::Built> {
    toolchain::install_bpf(sh)?;
    let test = ["test", "--no-run", "--test", END_TO_END];
    cargo::build(cargo::command(sh).args(test).args(HOST_CRATES))
}

/// The test harness would run a test that matches either of two filters, so names are picked here.
fn test_names(sh: &Shell, target: &Executable, prefix: &str, filter: &str) -> Result<Vec<String>> {
    let path = &target.path;
    let listing = cmd!(sh, "{path} --list --format=terse").read()?;
    Ok(listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .filter(|name| name.starts_with(prefix) && name.contains(filter))
        .map(str::to_owned)
        .collect())
}

fn unprivileged(sh: &Shell, target: &Executable, filter: &str) -> Result<bool> {
    let _cwd = sh.push_dir(&target.package);
    succeeds(sh.cmd(&target.path).arg(filter).env("CARGO_MANIFEST_DIR", &target.package))
}

fn on_build(sh: &Shell, target: &Executable, php: &Build, names: &[String]) -> Result<(Outcome, String)> {
    let (test, companions) = SEVERAL_VERSIONS;
    if names.iter().any(|name| name.ends_with(test)) {
        for name in companions {
            builds::named(name)?.fetch(sh)?;
        }
    }
    let mut tally = each::Tally::default();
    for (names, at_once) in in_groups(names) {
        let tests = names.into_iter().map(|name| Ok((name, privileged(sh, target, php, 1)?.arg(name).into())));
        tally.run(tests.collect::<Result<_>>()?, at_once)?;
    }
    Ok(tally.outcome())
}

/// Each with how many of it can run at a time.
fn in_groups(names: &[String]) -> [(Vec<&str>, usize); 2] {
    let is_alone = |name: &&str| ALONE.iter().any(|start| name.starts_with(start));
    let (alone, together) = names.iter().map(String::as_str).partition(is_alone);
    [(together, AT_ONCE), (alone, 1)]
}

/// The command that runs the end-to-end tests whose names are added to it.
fn privileged<'a>(sh: &'a Shell, target: &Executable, php: &Build, at_once: usize) -> Result<Cmd<'a>> {
    let directory = php.fetch(sh)?;
    Ok(as_root(sh, "env")?
        .arg("--chdir")
        .args([&target.package, &target.path])
        .args([&format!("--test-threads={at_once}"), "--exact"])
        .env("CARGO_MANIFEST_DIR", &target.package)
        .env("PHPBPF_TEST_PHP", directory)
        .env("PHPBPF_TEST_FEATURES", php.features)
        .env("PHPBPF_TEST_BUILDS", builds::directory()?))
}
