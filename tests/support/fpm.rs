//! A php-fpm of the test's own.

use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal};

use super::fastcgi::exchange;
use super::{Php, Process, Scratch, children, command, fastcgi};

pub struct Fpm {
    pub master: Process,
    php: Php,
    files: Scratch,
    pools: usize,
}

impl Fpm {
    /// One pool of two workers. `settings` are lines of its configuration, such as `pm.max_requests = 1`.
    #[track_caller]
    pub fn start(php: &Php, settings: &str) -> Self {
        Self::with_pools(php, &[settings])
    }

    #[track_caller]
    pub fn with_pools(php: &Php, pools: &[&str]) -> Self {
        let files = Scratch::default();
        let dir = files.dir().display();
        let mut config = format!("[global]\nerror_log = {dir}/log\ndaemonize = no\n");
        for (index, settings) in pools.iter().enumerate() {
            let name = pool_name(&files, index);
            config += &format!("[{name}]\nlisten = {dir}/{index}.sock\npm = static\npm.max_children = 2\n{settings}\n");
        }
        let config = files.write("fpm.conf", config);
        let master = Process::spawn(command(php.words("php-fpm")).args(["--allow-to-run-as-root", "-y"]).arg(config));
        master.wait_until("php-fpm to be ready", || files.read("log").contains("ready to handle connections"));
        Self { master, php: php.clone(), files, pools: pools.len() }
    }

    pub fn pid(&self) -> u32 {
        self.master.pid()
    }

    /// The first pool's.
    pub fn socket(&self) -> PathBuf {
        self.files.path("0.sock")
    }

    pub fn workers(&self) -> Vec<u32> {
        children(self.pid())
    }

    /// Has the master run its executable again, with new workers.
    #[track_caller]
    pub fn reload(&self) {
        let starts = || self.files.read("log").matches("ready to handle connections").count();
        let before = starts();
        self.master.signal(Signal::USR2);
        self.master.wait_until("php-fpm to reload", || starts() > before);
    }

    /// A name that no other pool on the host has, so it is safe as `--pool` or `--target-regex`.
    pub fn pool(&self, index: usize) -> String {
        assert!(index < self.pools);
        pool_name(&self.files, index)
    }

    /// Asks the first pool for a file in `tests/scripts`, with any query: `page.php?n=1`.
    #[track_caller]
    pub fn get(&self, target: &str) -> String {
        self.get_from(0, target)
    }

    /// As [`Self::get`], for a script that fails. It gives the headers too.
    #[track_caller]
    pub fn get_failure(&self, target: &str) -> String {
        self.exchange(&self.php.script(target.split('?').next().unwrap()), &format!("/{target}"))
    }

    /// The first pool's whole response, whatever it is.
    #[track_caller]
    pub fn exchange(&self, script: &Path, uri: &str) -> String {
        exchange(&self.socket(), script.to_str().unwrap(), uri).unwrap()
    }

    #[track_caller]
    pub fn get_from(&self, pool: usize, target: &str) -> String {
        self.request(pool, &self.php.script(target.split('?').next().unwrap()), &format!("/{target}"))
    }

    #[track_caller]
    pub fn request(&self, pool: usize, script: &Path, uri: &str) -> String {
        fastcgi(&self.files.path(&format!("{pool}.sock")), script, uri)
    }
}

impl Drop for Fpm {
    /// Stops the master first, so that it replaces none of the workers that are killed.
    fn drop(&mut self) {
        self.master.signal(Signal::STOP);
        for worker in self.workers().into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
            let _ = rustix::process::kill_process(worker, Signal::KILL);
        }
    }
}

fn pool_name(files: &Scratch, index: usize) -> String {
    format!("{}-{index}", files.dir().file_name().unwrap().display())
}
