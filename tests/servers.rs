//! PHP behind a server, where one process runs script after script in the same memory.

use std::net::TcpListener;
use std::path::PathBuf;

use crate::record::{assert_shares, assert_split, assert_time, numbers};
use crate::support::{
    Capture, Fpm, Php, Process, Profile, Scratch, Signal, assert_has, children, command, phpbpf, run,
};

const PAGES: [&str; 2] = ["north", "south"];

/// Two scripts that differ only in the letters of their names, so each is compiled into the other's addresses.
struct Pages {
    files: Scratch,
    spent: [f64; 2],
}

impl Pages {
    fn new(php: &Php) -> Self {
        let files = Scratch::default();
        files.copy(&php.script("burn.php"), "burn.php");
        for name in PAGES {
            let code = format!(
                "<?php require __DIR__ . '/burn.php';
                class {name}_class {{ function {name}_method($seconds) {{ return burn($seconds); }} }}
                function {name}($seconds) {{ return (new {name}_class)->{name}_method($seconds); }}
                echo {name}((float) $_GET['seconds']);"
            );
            files.write(&format!("{name}.php"), code);
        }
        Self { files, spent: [0.0; 2] }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.files.path(&format!("{name}.php"))
    }

    /// Their work is unequal, so that a whole stack under the other's names shows in the shares.
    fn alternate(&mut self, rounds: u32, mut get: impl FnMut(PathBuf, String) -> String) {
        for _ in 0..rounds {
            for (index, (name, seconds)) in PAGES.into_iter().zip([0.006, 0.002]).enumerate() {
                self.spent[index] += numbers(&get(self.path(name), format!("/{name}.php?seconds={seconds}")))[0];
            }
        }
    }

    #[track_caller]
    fn assert_named_rightly(&self, profile: &Profile) {
        let right = PAGES.map(|name| {
            let method = format!("{name}_class::{name}_method");
            [self.path(name).to_str().unwrap(), name, &method, "burn", "cpu_seconds", "getrusage"].map(str::to_owned)
        });
        let resets = ["opcache_get_status", "opcache_reset"]
            .map(|leaf| [self.path("reset").to_str().unwrap(), leaf].map(str::to_owned));
        let wrong = profile.folded.filter(|stack| {
            let leaf = stack.last().unwrap();
            let is_between_calls =
                ["[startup]", "[shutdown]", "[outside PHP]"].contains(&&**leaf) || leaf.ends_with("/burn.php");
            let mut possible = right.iter().map(|stack| &stack[..]).chain(resets.iter().map(|stack| &stack[..]));
            !is_between_calls && !possible.any(|possible| possible.starts_with(stack))
        });
        assert!(wrong.is_empty(), "{}\n{wrong}", profile.closing);
        assert_shares(profile, &PAGES, &self.spent);
    }
}

#[track_caller]
fn alternate_under_fpm(opcache: bool, settings: &str) -> Profile {
    let php = Php::under_test().opcache(opcache);
    let fpm = Fpm::start(&php, &format!("pm.max_children = 1\n{settings}"));
    let mut pages = Pages::new(&php);
    let is_on = pages.files.write("on.php", "<?php echo (int) ini_get('opcache.enable');");
    assert_eq!(fpm.request(0, &is_on, "/"), u8::from(opcache).to_string());

    let capture = Capture::start(&format!("-F 2999 --pid {}", fpm.pid()));
    pages.alternate(50, |script, uri| fpm.request(0, &script, &uri));
    let profile = capture.stop();
    pages.assert_named_rightly(&profile);
    profile
}

#[test]
fn scripts_keep_their_names_without_opcache() {
    alternate_under_fpm(false, "");
}

#[test]
fn scripts_keep_their_names_with_opcache() {
    alternate_under_fpm(true, "");
}

#[test]
fn scripts_keep_their_names_when_each_request_has_a_new_worker() {
    for opcache in [false, true] {
        let profile = alternate_under_fpm(opcache, "pm.max_requests = 1");
        let workers = profile.report("--group-by pid").ending("north_class::north_method;burn");
        assert_eq!(workers.stacks().count(), 50, "{workers}");
    }
}

#[test]
fn scripts_keep_their_names_when_opcache_is_reset_between_them() {
    let php = Php::under_test().opcache(true);
    let fpm = Fpm::start(&php, "pm.max_children = 1");
    let mut pages = Pages::new(&php);
    let code = "<?php echo opcache_get_status(false)['opcache_statistics']['manual_restarts']; opcache_reset();";
    let reset = pages.files.write("reset.php", code);

    let capture = Capture::start(&format!("-F 2999 --pid {}", fpm.pid()));
    pages.alternate(50, |script, uri| {
        fpm.request(0, &reset, "/");
        fpm.request(0, &script, &uri)
    });
    let profile = capture.stop();
    assert_eq!(fpm.request(0, &reset, "/"), "100");
    pages.assert_named_rightly(&profile);
}

#[test]
fn fpm_is_followed_through_a_reload() {
    let fpm = Fpm::start(&Php::under_test().opcache(true), "");
    let capture = Capture::start(&format!("-F 1999 --pid {}", fpm.pid()));
    fpm.get("work.php?seconds=0.1");

    // The master execs itself, and maps a new opcache.
    let old = fpm.workers();
    fpm.master.signal(Signal::USR2);
    fpm.master.wait_until("new workers", || fpm.workers().iter().filter(|pid| !old.contains(pid)).count() == 2);
    let printed = fpm.get("split.php?seconds=0.4");
    assert_split(&capture.stop(), &printed);
}

#[test]
fn cgi_is_profiled() {
    let php = Php::under_test();
    let words = php.words("php-cgi").into_iter().chain(["-q".into(), php.script("split.php").into(), "0.4".into()]);
    let profile = Profile::of("-F 1999", words);
    assert_split(&profile, &profile.run.stdout);
}

/// Apache's prefork server with mod_php, on loopback.
pub struct Apache {
    pub master: Process,
    port: u16,
}

impl Apache {
    /// `more` is added to its configuration.
    pub fn start(php: &Php, root: &Scratch, more: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let dir = root.dir().display();
        let module = php.path("mod_php.so");
        let opcache = php.path("opcache.so");
        let module = module.display();
        let opcache = opcache.display();
        root.write("php.ini", format!("zend_extension={opcache}\nopcache.file_update_protection=0\n"));
        let config = format!(
            "LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
            LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
            LoadModule php_module {module}
            ServerName localhost
            Listen 127.0.0.1:{port}
            DefaultRuntimeDir {dir}
            PidFile {dir}/pid
            ErrorLog {dir}/log
            DocumentRoot {dir}
            PHPIniDir {dir}
            User #65534
            Group #65534
            StartServers 2
            MinSpareServers 1
            MaxRequestWorkers 2
            SetHandler application/x-httpd-php
            {more}\n"
        );
        let mut apache = command(["/usr/sbin/apache2", "-DFOREGROUND", "-f"]);
        let master = Process::spawn(apache.arg(root.write("apache.conf", config)).env("PHP_INI_SCAN_DIR", ""));
        master.wait_until("Apache to be ready", || root.read("log").contains("resuming normal operations"));
        Self { master, port }
    }

    pub fn get(&self, uri: &str) -> String {
        let url = format!("http://127.0.0.1:{}{uri}", self.port);
        run(&mut command(["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", &url])).ok()
    }
}

#[test]
fn mod_php_is_followed_through_a_graceful_reload() {
    let php = Php::under_test();
    let mut pages = Pages::new(&php);
    let apache = Apache::start(&php, &pages.files, "");
    let capture = Capture::start(&format!("-F 2999 --pid {}", apache.master.pid()));
    pages.alternate(20, |_, uri| apache.get(&uri));
    assert_has(&run(&mut phpbpf(&format!("ps -p {}", apache.master.pid()))).ok(), "NTS apache 0x");

    // The master unloads PHP and loads it again, perhaps at another address, with no exec to tell of it.
    let old = children(apache.master.pid());
    apache.master.signal(Signal::USR1);
    apache.master.wait_until("the reload", || pages.files.read("log").matches("resuming normal").count() == 2);
    apache.master.wait_until("the old workers' end", || !children(apache.master.pid()).iter().any(|p| old.contains(p)));
    pages.alternate(20, |_, uri| apache.get(&uri));

    let profile = capture.stop();
    pages.assert_named_rightly(&profile);
    assert_time(profile.folded.with("burn").total(), pages.spent.iter().sum(), 2999);
}

#[test]
fn with_four_capabilities_mod_php_is_found_and_a_replaced_one_is_reported() {
    let system = Php::named("system");
    let build = Scratch::default();
    build.write("php", "");
    let module = build.copy(&system.path("mod_php.so"), "libphp.so");
    std::os::unix::fs::symlink(&module, build.path("mod_php.so")).unwrap();
    let apache = Apache::start(&Php::at(build.dir()), &Scratch::default(), "");
    let limited = |line: &str| {
        let mut setpriv = command(["setpriv", "--bounding-set=-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search"]);
        run(setpriv.arg(crate::support::binary()).args(line.split(' ')))
    };
    let ps = format!("ps -p {}", apache.master.pid());
    assert_has(&limited(&ps).ok(), "NTS apache 0x");

    // As an upgrade does.
    std::fs::rename(build.copy(&system.path("mod_php.so"), "new"), &module).unwrap();
    let cause = format!("can't profile {}, which has been replaced; restart its server", module.display());
    assert_eq!(limited(&ps).stderr.matches(&cause).count(), 1);
    assert_has(&limited("doctor").stdout, &format!("note PHP {cause}"));
}
