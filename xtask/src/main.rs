//! Set-up, test and maintenance tasks. docs/development.md is the manual.

mod builds;
mod cache;
mod cargo;
mod conda;
mod debian;
mod fuzz;
mod imports;
mod layouts;
mod lint;
mod package;
mod packages;
mod process;
mod run;
mod scoreboard;
mod test;
mod toolchain;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Set-up, test and maintenance tasks for phpbpf. Each installs what it lacks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install all that building and testing need
    Setup,
    /// Build phpbpf and run it as root
    Run(run::Args),
    /// Run the tests, with real BPF against real PHP
    Test(test::Args),
    /// Check formatting and imports, and run clippy, shellcheck and the HTML report's linter
    Lint,
    /// Build the benchmark and run it as root
    #[command(disable_help_flag = true)]
    Bench(run::Args),
    /// Run libFuzzer on the parsers and the walkers
    Fuzz(fuzz::Args),
    /// Fetch and cache the PHP builds that tests run against
    Builds(builds::Args),
    /// Regenerate the table of PHP structure offsets from PHP's headers
    Layouts(layouts::Args),
    /// Run the kernel tests on other kernels and on arm64, under QEMU
    Vm(vm::Args),
    /// Build a static binary and a .deb
    Package(package::Args),
}

fn main() -> ExitCode {
    match perform(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> Result<()> {
    let sh = &Shell::new()?;
    match task {
        Task::Setup => test::setup(sh).map(|()| eprintln!("Ready to build and test")),
        Task::Run(args) => run::profiler(sh, args),
        Task::Test(args) => test::main(sh, args),
        Task::Lint => lint::main(sh),
        Task::Bench(args) => run::bench(sh, args),
        Task::Fuzz(args) => fuzz::main(sh, args),
        Task::Builds(args) => builds::main(sh, args),
        Task::Layouts(args) => layouts::main(sh, args),
        Task::Vm(args) => vm::main(sh, args),
        Task::Package(args) => package::main(sh, args),
    }
}
