//! Names are remembered by address, and PHP reuses addresses: between requests, between processes,
//! and when opcache restarts.

use std::fs;
use std::path::{Path, PathBuf};

use super::common::{FLAGS, Mode, past_the_gate, shell};
use super::features::{Feature, needs};
use crate::support::{Capture, Fpm, Php, Process, Profile, Scratch, assert_has, command, fastcgi};

/// Names of like length, so that the twins take the same memory.
const DIGESTS: [&str; 2] = ["md5", "sha1"];
const ROUNDS: usize = 10;

struct Twins {
    files: Scratch,
}

impl Twins {
    fn new(php: &Php) -> Self {
        let files = Scratch::default();
        let source = fs::read_to_string(php.script("builds/twin.php.in")).unwrap();
        for digest in DIGESTS {
            files.write(&format!("{digest}.php"), source.replace("DIGEST", digest));
        }
        Self { files }
    }

    fn in_turn(&self) -> impl Iterator<Item = PathBuf> {
        DIGESTS.iter().cycle().take(2 * ROUNDS).map(|digest| self.files.path(&format!("{digest}.php")))
    }

    /// The digest function is PHP's own and never moves, so it tells which twin was really running.
    #[track_caller]
    fn assert_apart(&self, profile: &Profile, what: &str) {
        for digest in DIGESTS {
            let file = self.files.path(&format!("{digest}.php")).display().to_string();
            let right =
                format!("{file};function_{digest};Class_{digest}::method_{digest};{{closure:{file}:11}};{digest}");
            let seen = profile.folded.ending(digest).filter(|stack| stack[0] != "[incomplete]");
            assert!(profile.count(&seen) >= 10, "{what}: too few samples in\n{}", profile.folded);
            assert!(seen.stacks().all(|stack| stack.join(";") == right), "{what}:\n{seen}");
        }
    }

    /// With opcache, each request ends by restarting it, so that the next twin takes its place.
    #[track_caller]
    fn assert_served_apart(&self, mode: Mode, server: u32, request: impl Fn(&Path, &str) -> String) {
        let capture = Capture::start(&format!("{FLAGS} -p {server}"));
        let first = self.in_turn().next().unwrap();
        capture.process.wait_until("phpbpf to examine the server", || {
            request(&first, "/");
            capture.process.stderr().contains(" runs with")
        });
        self.in_turn().for_each(|script| drop(request(&script, "/")));
        if mode == Mode::Opcache {
            let restarts = self.in_turn().map(|script| request(&script, "/?restart")).last().unwrap();
            assert_eq!(restarts, (2 * ROUNDS - 1).to_string());
        }
        let profile = capture.stop();
        assert_recognised(&profile, mode);
        self.assert_apart(&profile, &format!("{mode:?}"));
    }
}

#[track_caller]
fn assert_recognised(profile: &Profile, mode: Mode) {
    assert_has(&profile.run.stderr, if mode == Mode::Plain { "runs without opcache:" } else { "runs with opcache:" });
}

#[test]
fn processes_with_the_same_addresses_stay_apart() {
    for (mode, php) in Mode::interpreted(&Php::under_test()) {
        let twins = Twins::new(&php);
        let scripts = [php.script("builds/gate.php")].into_iter().chain(twins.in_turn());
        let runs: String = scripts.map(|script| format!("setarch -R \"$@\" '{}'\n", script.display())).collect();
        let profile = past_the_gate("", shell(&runs, php.words("php")));
        assert_recognised(&profile, mode);
        twins.assert_apart(&profile, &format!("{mode:?}"));
    }
}

#[test]
fn requests_to_php_cgi_stay_apart_across_opcache_restarts() {
    for (mode, php) in Mode::interpreted(&needs(&[Feature::Cgi])) {
        let twins = Twins::new(&php);
        let socket = twins.files.path("socket");
        let server = Process::spawn(command(php.words("php-cgi")).arg("-b").arg(&socket));
        server.wait_until("php-cgi to listen", || std::os::unix::net::UnixStream::connect(&socket).is_ok());
        twins.assert_served_apart(mode, server.pid(), |script, uri| fastcgi(&socket, script, uri));
    }
}

#[test]
fn requests_to_php_fpm_stay_apart_across_opcache_restarts() {
    for (mode, php) in Mode::interpreted(&needs(&[Feature::Fpm])) {
        let fpm = Fpm::start(&php, "pm.max_children = 1\npm.max_requests = 7");
        Twins::new(&php).assert_served_apart(mode, fpm.pid(), |script, uri| fpm.request(0, script, uri));
    }
}
