//! PHP is found however it was started, and whatever has become of its file.

use std::ffi::OsString;
use std::fs;

use super::common::*;
use crate::support::{Capture, Php, Process, Scratch};

/// The ways to run one build. Each has a copy of the executable, so that none is found thanks to another.
struct Ways {
    php: Php,
    files: Scratch,
    library_path: String,
}

impl Ways {
    fn new() -> Self {
        let php = Php::under_test();
        Self { library_path: library_path(&php), php, files: Scratch::default() }
    }

    fn path(&self, name: &str) -> String {
        self.files.path(name).display().to_string()
    }

    /// Copies the executable into a new directory.
    fn install(&self, directory: &str) -> String {
        fs::create_dir(self.files.path(directory)).unwrap();
        self.files.copy(&self.php.path("php"), &format!("{directory}/server")).display().to_string()
    }

    /// A path that holds PHP only inside a mount namespace, and another program outside.
    fn decoy(&self, directory: &str) -> String {
        fs::create_dir(self.files.path(directory)).unwrap();
        self.files.copy("/bin/true".as_ref(), &format!("{directory}/server")).display().to_string()
    }

    fn run(&self, name: &'static str, program: &[&str]) -> (&'static str, Vec<OsString>) {
        let program = [&["env", &self.library_path], program].concat();
        (name, with_program(&self.php, &program, &format!("builds/named.php {name} 0.1")))
    }

    /// `before` runs in a mount namespace of its own, with the test's directory as its own.
    fn mounted(&self, name: &'static str, unshare: &[&str], before: &str) -> (&'static str, Vec<OsString>) {
        self.install(&format!("{name}-real"));
        let (_, words) = self.run(name, &[&self.decoy(name)]);
        let script = format!("cd '{}'\n{before} \"$@\"", self.path(""));
        (name, prefixed(&[&["unshare", "--mount", "--propagation=private"], unshare].concat(), shell(&script, words)))
    }

    fn all(&self) -> Vec<(&'static str, Vec<OsString>)> {
        let mut ways = Vec::from(["renamed", "deleted", "replaced"].map(|name| self.run(name, &[&self.install(name)])));
        let (name, words) = self.run("wrapped", &[&self.install("wrapped")]);
        let wrapper = self.files.write("php", "#!/bin/sh\nexec \"$@\"\n");
        fs::set_permissions(wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        ways.push((name, prefixed(&[&self.path("php")], words)));

        let pid_namespace = ["--pid", "--fork", "--kill-child", "--mount-proc"];
        ways.push(self.mounted("contained", &pid_namespace, "mount --bind contained-real contained; exec"));
        let overlay = "mkdir layer; mount -t tmpfs none layer; mkdir layer/upper layer/work
            mount -t overlay none -o lowerdir=overlaid-real,upperdir=layer/upper,workdir=layer/work overlaid; exec";
        ways.push(self.mounted("overlaid", &[], overlay));
        let chroot =
            "mkdir root; mount --rbind / root; mount --bind chrooted-real \"root$PWD/chrooted\"; exec chroot root";
        ways.push(self.mounted("chrooted", &[], chroot));

        // A static build has no loader.
        if let Some(loader) = self.php.libraries().iter().find(|path| path.contains("/ld-")) {
            ways.push(self.run("loaded", &[loader, &self.install("loaded")]));
        }
        let huge = self.php.clone().opcache(true).set("opcache.huge_code_pages=1");
        let program = ["env", &self.library_path, &self.install("huge_pages")];
        ways.push(("huge_pages", with_program(&huge, &program, "builds/named.php huge_pages 0.1")));
        ways
    }

    /// As an uninstall and an upgrade do.
    fn remove_files(&self) {
        fs::remove_file(self.files.path("deleted/server")).unwrap();
        fs::rename(self.decoy("upgrade"), self.files.path("replaced/server")).unwrap();
    }
}

/// Lets the processes past the gate, and checks each one's stacks.
fn assert_profiled(capture: Capture, running: Vec<(&Php, &str, Process)>) {
    running.iter().for_each(|(.., process)| wait_until_examined(&capture, process.pid()));
    let ended: Vec<_> = running.into_iter().map(|(php, name, process)| (php, name, process.wait().ok())).collect();
    let profile = capture.stop();
    ended.into_iter().for_each(|(php, name, _)| assert_named(php, &profile, name));
}

/// Picks out the command lines that name something in `files`.
fn only_in(files: &Scratch) -> String {
    format!("{FLAGS} --target-regex {}/", files.dir().display())
}

#[test]
fn a_php_that_is_running_is_found_in_every_guise() {
    let ways = Ways::new();
    let running = ways.all().into_iter().map(|(name, words)| (&ways.php, name, at_the_gate(words))).collect();
    ways.remove_files();
    assert_profiled(Capture::start(&only_in(&ways.files)), running);
}

#[test]
fn a_php_that_starts_later_is_found_in_every_guise() {
    let ways = Ways::new();
    let all = ways.all();
    let capture = Capture::start(&only_in(&ways.files));
    let running = all.into_iter().map(|(name, words)| (&ways.php, name, at_the_gate(words))).collect();
    ways.remove_files();
    assert_profiled(capture, running);
}

/// xtask fetches the other builds, which are for x86-64.
#[cfg(target_arch = "x86_64")]
#[test]
fn several_versions_are_profiled_at_once() {
    let builds = [Php::under_test(), Php::named("system"), Php::named("bullseye-7.4"), Php::named("trixie-8.4")];
    let versions = std::collections::BTreeSet::from_iter(builds.iter().map(|php| php.version() / 100));
    assert!(versions.len() > 1, "{versions:?}");
    let marker = Scratch::default();
    let capture = Capture::start(&only_in(&marker));
    let running = builds.iter().zip(["first", "second", "third", "fourth"]).map(|(php, name)| {
        let line = format!("builds/named.php {name} 0.1 {}/", marker.dir().display());
        (php, name, Process::spawn(&mut crate::support::command(php.script_words(&line))))
    });
    assert_profiled(capture, running.collect());
}

#[test]
fn php_regex_leaves_other_binaries_out() {
    let ways = Ways::new();
    let [wanted, other] = ["wanted", "other"].map(|name| at_the_gate(ways.run(name, &[&ways.install(name)]).1));
    let capture = Capture::start(&format!("{} --php-regex /wanted/server$", only_in(&ways.files)));
    wait_until_examined(&capture, wanted.pid());
    other.wait().ok();
    wanted.wait().ok();
    let profile = capture.stop();
    assert_named(&ways.php, &profile, "wanted");
    assert!(profile.folded.with("other").is_empty(), "{}", profile.folded);
}
