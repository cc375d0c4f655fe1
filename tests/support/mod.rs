//! What the end-to-end tests share. A test profiles only PHP that it started, since the host may run more.

mod builtin;
mod capture;
mod cgroups;
mod database;
mod fastcgi;
mod folded;
mod fpm;
mod lsapi;
mod php;
mod podman;
mod process;
mod scratch;
mod serve;
mod services;
mod tmux;

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub use builtin::BuiltIn;
pub use capture::{Capture, Profile};
pub use cgroups::Cgroups;
pub use database::Database;
pub use fastcgi::{COOKIE, back_to_back, fastcgi};
pub use folded::{Folded, assert_share};
pub use fpm::Fpm;
pub use lsapi::lsapi;
pub use php::{Php, leave_the_network};
pub use podman::Podman;
pub use process::{Finished, Process, children, run};
pub use rustix::process::Signal;
pub use scratch::Scratch;
pub use serve::{Answer, Serve};
pub use services::Service;
pub use tmux::Terminal;

/// The uid and gid of an account that owns nothing.
pub const NOBODY: u32 = 65534;
/// Runs the words after it as [`NOBODY`], in the same process.
pub const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
/// Long enough for an emulated machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn binary() -> PathBuf {
    env::var_os("PHPBPF_TEST_BINARY").map_or_else(|| env!("CARGO_BIN_EXE_phpbpf").into(), PathBuf::from)
}

pub fn scripts() -> PathBuf {
    let checkout = || concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/scripts").into();
    env::var_os("PHPBPF_TEST_SCRIPTS").map_or_else(checkout, PathBuf::from).canonicalize().expect("tests/scripts")
}

/// phpbpf with the words of `line` as arguments, as root runs it without sudo.
pub fn phpbpf(line: &str) -> Command {
    let mut command = command([binary()]);
    command.args(line.split_whitespace());
    command
}

/// A program and its arguments, with no trace of the sudo that may have started the tests.
pub fn command(words: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Command {
    require_root();
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().expect("a program"));
    command.args(words).env_remove("SUDO_UID").env_remove("SUDO_GID").stdin(std::process::Stdio::null());
    // Tests that run in the background or under nohup would pass these on as ignored.
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::signal(libc::SIGHUP, libc::SIG_DFL);
            Ok(())
        })
    };
    command
}

pub fn require_root() {
    assert!(
        rustix::process::geteuid().is_root(),
        "these tests load BPF programs and need root; run `cargo xtask test`"
    );
}

/// Polls until `probe` gives a value. Its error says what was seen instead, should time run out.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}\n{seen}"),
        }
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()).ok_or_else(String::new));
}

/// Runs of white space count as one space.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(squeezed.contains(part), "no {part:?} in:\n{text}");
}
