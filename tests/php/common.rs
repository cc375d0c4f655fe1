//! What the tests of PHP builds share: the ways to run a build, and a gate that holds PHP back until
//! phpbpf has examined it.

use std::ffi::{OsStr, OsString};
use std::fs;

use super::features::Feature;
use crate::support::{Capture, Folded, Php, Process, Profile, children, command};

/// `-v` says when a process has been examined.
pub const FLAGS: &str = "-v -F 999";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    Opcache,
    /// With the value of `opcache.jit`.
    Jit(&'static str),
}

impl Mode {
    /// Those that the build under test has, and the build set up for each.
    pub fn all(php: &Php) -> Vec<(Self, Php)> {
        let mut modes = Self::interpreted(php);
        if Feature::Jit.is_in(php) {
            modes.extend(Self::jits(php));
        }
        modes
    }

    pub fn interpreted(php: &Php) -> Vec<(Self, Php)> {
        let mut modes = vec![(Self::Plain, php.clone().opcache(false))];
        if Feature::Opcache.is_in(php) {
            modes.push((Self::Opcache, php.clone().opcache(true)));
        }
        modes
    }

    pub fn jits(php: &Php) -> [(Self, Php); 2] {
        ["function", "tracing"].map(|kind| (Self::Jit(kind), php.clone().jit(kind)))
    }
}

/// Profiles a command that starts with `builds/gate.php`, and opens the gate once phpbpf has examined it.
#[track_caller]
pub fn past_the_gate(flags: &str, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Profile {
    let capture = Capture::launch(&format!("{FLAGS} {flags}"), words);
    capture.process.wait_for_output(" runs with");
    capture.wait()
}

/// Starts a command that waits at the gate until [`Process::wait`].
#[track_caller]
pub fn at_the_gate(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Process {
    let process = Process::spawn(&mut command(words));
    process.wait_for_output("at the gate");
    process
}

/// Waits until the capture has examined the process or a child of it.
#[track_caller]
pub fn wait_until_examined(capture: &Capture, pid: u32) {
    capture.process.wait_until(&format!("phpbpf to examine {pid}"), || {
        let said = capture.process.stderr();
        children(pid).into_iter().chain([pid]).any(|pid| said.contains(&format!("process {pid} runs with")))
    });
}

/// `before`, then `words`.
pub fn prefixed(before: &[&str], words: Vec<OsString>) -> Vec<OsString> {
    before.iter().map(OsString::from).chain(words).collect()
}

/// Runs `script` in a shell, with `words` as its `"$@"`.
pub fn shell(script: &str, words: Vec<OsString>) -> Vec<OsString> {
    prefixed(&["sh", "-ec", script, "sh"], words)
}

/// The command line of `script`, with `instead` in the place of the build's `php`, inside any sandbox.
pub fn with_program(php: &Php, instead: &[&str], script: &str) -> Vec<OsString> {
    let mut words = php.script_words(script);
    let at = words.iter().position(|word| *word == php.path("php")).unwrap();
    words.splice(at..=at, instead.iter().map(OsString::from));
    words
}

/// The `LD_LIBRARY_PATH=…` that lets a copy of `php` run from anywhere.
pub fn library_path(php: &Php) -> String {
    let libraries = php.libraries();
    // The system's own directories come last, as they do for the loader.
    let mut directories: Vec<_> = libraries.iter().filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
    directories
        .sort_by_key(|&directory| (directory.starts_with("/usr/lib") || directory.starts_with("/lib"), directory));
    directories.dedup();
    format!("LD_LIBRARY_PATH={}", directories.join(":"))
}

/// How `--lines` shows `function` on the line of `script` that ends in `// marker`.
pub fn at_marker(php: &Php, function: &str, script: &str, marker: &str) -> String {
    let path = php.script(script);
    let source = fs::read_to_string(&path).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("// {marker}"))).expect(marker);
    format!("{function} ({}:{})", path.display(), index + 1)
}

/// The stacks with a frame of `function`, in a report with lines.
pub fn inside(folded: &Folded, function: &str) -> Folded {
    folded.filter(|stack| stack.iter().any(|frame| frame.starts_with(&format!("{function} ("))))
}

/// Asserts that `builds/named.php NAME` was sampled, and that its stacks are whole and right.
#[track_caller]
pub fn assert_named(php: &Php, profile: &Profile, name: &str) {
    let script = php.script("builds/named.php").display().to_string();
    let seen = profile.folded.with(name);
    let burning = seen.filter(|stack| stack.starts_with(&[&*script, name, "inner", "burn"].map(String::from)));
    let all = profile.count(&seen);
    let right = profile.count(&burning);
    // A sample can fall on the way in or out.
    assert!(right >= 10 && all - right <= 2, "{name}:\n{seen}\n{}", profile.run.stderr);
}
