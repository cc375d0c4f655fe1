//! What the tests of PHP builds share: the ways to run a build, and a gate that holds PHP back until
//! phpbpf has examined it.

use std::ffi::{OsStr, OsString};
use std::fs;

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
    /// Those that the build has, and the build set up for each.
    pub fn all(php: &Php) -> Vec<(Self, Php)> {
        let mut modes = vec![(Self::Plain, php.clone().opcache(false))];
        let cached = php.clone().opcache(true);
        if cached.eval("echo (int) extension_loaded('Zend OPcache');") == "1" {
            modes.push((Self::Opcache, cached.clone()));
            for kind in ["function", "tracing"] {
                let jit = cached.clone().set(format!("opcache.jit={kind}")).set("opcache.jit_buffer_size=16M");
                if jit.eval("echo (int) !empty(opcache_get_status()['jit']['on']);") == "1" {
                    modes.push((Self::Jit(kind), jit));
                }
            }
        }
        assert!(modes.len() > 1 || !php.has("opcache.so"), "opcache.so doesn't load");
        modes
    }

    pub fn interpreted(php: &Php) -> Vec<(Self, Php)> {
        Self::all(php).into_iter().filter(|(mode, _)| !matches!(mode, Self::Jit(_))).collect()
    }
}

/// The build under test if it has `feature`, and else the system's, which has them all.
pub fn with_feature(feature: impl Fn(&Php) -> bool) -> Php {
    Some(Php::under_test()).filter(feature).unwrap_or_else(|| Php::named("system"))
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

/// The files of code that a running `php` has mapped, besides itself. A static build has none.
pub fn libraries(php: &Php) -> Vec<String> {
    let maps = php.eval("echo file_get_contents('/proc/self/maps');");
    let paths = maps.lines().filter(|line| line.contains(" r-xp ")).filter_map(|line| Some(&line[line.find('/')?..]));
    paths.filter(|path| path.contains(".so")).map(str::to_owned).collect()
}

/// The `LD_LIBRARY_PATH=…` that lets a copy of `php` run from anywhere.
pub fn library_path(php: &Php) -> String {
    let libraries = libraries(php);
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
    let (all, right) = (profile.count(&seen), profile.count(&burning));
    // A sample can fall on the way in or out.
    assert!(right >= 10 && all - right <= 2, "{name}:\n{seen}\n{}", profile.run.stderr);
}
