//! A PHP build, and the settings to run it with.

use std::cell::RefCell;
use std::env;
use std::ffi::OsString;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{AS_NOBODY, Scratch, command, run, scripts};

thread_local! {
/// They last as long as the test, since a command line or a server can outlive the [`Php`] that it came from.
static SANDBOXES: RefCell<Vec<Scratch>> = RefCell::default();
}

#[derive(Clone)]
pub struct Php {
    dir: PathBuf,
    scripts: PathBuf,
    settings: Vec<String>,
    ini_file: Option<PathBuf>,
    /// It is untrusted, so it and the scripts have been copied, and it runs as nobody.
    is_sandboxed: bool,
    /// It runs in the test's network namespace even if it is untrusted.
    shares_network: bool,
}

impl Php {
    pub fn under_test() -> Self {
        env::var_os("PHPBPF_TEST_PHP").map_or_else(|| Self::named("system"), |dir| Self::at(Path::new(&dir)))
    }

    /// One of the builds that `cargo xtask builds` fetches.
    pub fn named(name: &str) -> Self {
        Self::at(&Self::builds().join(name))
    }

    fn builds() -> PathBuf {
        let var = |name| env::var_os(name).map(PathBuf::from);
        let cache = || var("XDG_CACHE_HOME").unwrap_or_else(|| var("HOME").unwrap_or_default().join(".cache"));
        var("PHPBPF_TEST_BUILDS").unwrap_or_else(|| cache().join("phpbpf/php"))
    }

    pub fn at(dir: &Path) -> Self {
        assert!(dir.join("php").exists(), "no PHP build in {}; `cargo xtask test` fetches it", dir.display());
        if !dir.join("untrusted").exists() {
            return Self {
                dir: dir.to_owned(),
                scripts: scripts(),
                settings: Vec::new(),
                ini_file: None,
                is_sandboxed: false,
                shares_network: false,
            };
        }
        let sandbox = Scratch::default();
        let dir = sandbox.copy(dir, "build");
        let scripts = sandbox.copy(&scripts(), "scripts");
        SANDBOXES.with_borrow_mut(|kept| kept.push(sandbox));
        Self { dir, scripts, settings: Vec::new(), ini_file: None, is_sandboxed: true, shares_network: false }
    }

    /// An entry of the build's directory, such as `php-fpm`.
    pub fn path(&self, entry: &str) -> PathBuf {
        self.dir.join(entry)
    }

    pub fn has(&self, entry: &str) -> bool {
        self.path(entry).exists()
    }

    /// A file in `tests/scripts`, by the path that PHP will name it by.
    pub fn script(&self, name: &str) -> PathBuf {
        self.scripts.join(name)
    }

    /// Adds `name=value` to its configuration.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    /// Has it read a php.ini, which unlike a setting can change before a reload.
    pub fn ini_file(self, path: PathBuf) -> Self {
        Self { ini_file: Some(path), ..self }
    }

    /// Loads an extension, unless it is built in.
    pub fn extension(self, name: &str) -> Self {
        let path = self.path(&format!("ext/{name}.so"));
        if path.exists() { self.set(format!("extension={}", path.display())) } else { self }
    }

    /// Off is a setting too, because some builds have opcache built in.
    pub fn opcache(self, on: bool) -> Self {
        if !on {
            return self.set("opcache.enable=0");
        }
        let path = self.path("opcache.so");
        let php = if path.exists() { self.set(format!("zend_extension={}", path.display())) } else { self };
        // By default, a file isn't cached until it is two seconds old.
        php.set("opcache.enable=1").set("opcache.enable_cli=1").set("opcache.file_update_protection=0")
    }

    /// `mode` is the value of `xdebug.mode`.
    pub fn xdebug(self, mode: &str) -> Self {
        let extension = format!("zend_extension={}", self.path("ext/xdebug.so").display());
        self.set(extension).set(format!("xdebug.mode={mode}"))
    }

    /// `kind` is the value of `opcache.jit`.
    pub fn jit(self, kind: &str) -> Self {
        self.opcache(true).set(format!("opcache.jit={kind}")).set("opcache.jit_buffer_size=16M")
    }

    /// Lets the calling thread reach it on loopback. For an untrusted build, the thread joins it in having no other
    /// network.
    pub fn on_loopback(self) -> Self {
        if self.is_sandboxed {
            leave_the_network();
        }
        Self { shares_network: true, ..self }
    }

    /// The command line of `php`, `php-cgi` or `php-fpm`. A sandbox execs, so the pid is PHP's.
    pub fn words(&self, program: &str) -> Vec<OsString> {
        let network: &[&str] = if self.shares_network { &[] } else { &["unshare", "--net"] };
        let sandbox = network.iter().copied().chain(AS_NOBODY).filter(|_| self.is_sandboxed);
        let settings = self.settings.iter().flat_map(|setting| ["-d", setting]).map(OsString::from);
        let file = self.ini_file.iter().flat_map(|path| ["-c".into(), path.into()]);
        sandbox
            .map(OsString::from)
            .chain([self.path(program).into(), "-n".into()])
            .chain(file)
            .chain(settings)
            .collect()
    }

    /// The command line that runs `line`: a file in `tests/scripts`, then its arguments.
    pub fn script_words(&self, line: &str) -> Vec<OsString> {
        let mut line = line.split_whitespace();
        let script = self.script(line.next().expect("a script"));
        self.words("php").into_iter().chain([script.into()]).chain(line.map(OsString::from)).collect()
    }

    /// [`Self::script_words`] as a command.
    pub fn command(&self, line: &str) -> Command {
        command(self.script_words(line))
    }

    /// What `code` prints.
    #[track_caller]
    pub fn eval(&self, code: &str) -> String {
        run(command(self.words("php")).args(["-r", code])).ok()
    }

    /// `PHP_VERSION_ID`
    pub fn version(&self) -> u32 {
        self.eval("echo PHP_VERSION_ID;").parse().unwrap()
    }

    /// The files of code that it has mapped as it runs, besides itself. A static build has none.
    pub fn libraries(&self) -> Vec<String> {
        let maps = self.eval("echo file_get_contents('/proc/self/maps');");
        let paths =
            maps.lines().filter(|line| line.contains(" r-xp ")).filter_map(|line| Some(&line[line.find('/')?..]));
        paths.filter(|path| path.contains(".so")).map(str::to_owned).collect()
    }
}

/// Moves the calling thread, and what it starts, to a network namespace that has only a loopback interface.
pub fn leave_the_network() {
    // SAFETY: zeroes are a valid `ifreq`, which the `ioctl` only reads.
    unsafe {
        assert_eq!(libc::unshare(libc::CLONE_NEWNET), 0);
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        assert_eq!(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request), 0);
    }
}
