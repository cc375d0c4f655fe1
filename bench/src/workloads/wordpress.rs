//! Debian's WordPress with MariaDB, nginx and php-fpm, in a temporary directory on loopback.

use std::fs::{self, DirBuilder};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::load::{PAGES, get};
use super::php::{NOBODY, readable_directory, unprivileged};
use super::{Extension, Load, Php, Workload};
use crate::process::{self, Process, installed};
use crate::profilers::Target;

/// Everything but php-fpm, which each scenario sizes for itself.
pub struct Site {
    // Fields drop in order, and the servers must end before their files go.
    _nginx: Process,
    _database: Process,
    files: Files,
}

/// php-fpm serving the site. There can be one at a time.
pub struct Pool {
    _master: Process,
    target: Target,
    address: SocketAddr,
}

impl Site {
    pub fn start(php: &Php) -> Result<Self> {
        php.require("mysqli", "php-mysql")?;
        let files = Files::create()?;
        let database = start_database(&files)?;
        let installer = files.render("install.php", include_str!("../../assets/install.php"))?;
        process::output(php.cli(Extension::None).arg(installer))?;
        Ok(Self { _nginx: start_nginx(&files)?, _database: database, files })
    }

    /// A template, with the site's paths and address in it.
    pub fn fill(&self, template: &str) -> String {
        self.files.fill(template)
    }

    /// Starts php-fpm with a fixed number of workers, and warms opcache.
    pub fn pool(&self, php: &Php, workers: usize, extension: Extension) -> Result<Pool> {
        let template = include_str!("../../assets/fpm.conf");
        let config = self.files.render("fpm.conf", &template.replace("@WORKERS@", &workers.to_string()))?;
        let mut master = Process::spawn(php.fpm(extension).arg("--force-stderr").arg("-y").arg(config))?;
        master.wait_for("php-fpm's workers", |master| Ok(children(master.pid())?.len() == workers))?;
        let target = Target { pid: master.pid(), workers: children(master.pid())? };
        let pool = Pool { _master: master, target, address: self.files.address };
        for _ in 0..3 {
            pool.batch(None)?;
        }
        Ok(pool)
    }
}

impl Pool {
    pub fn under<T>(&self, load: Load, body: impl FnOnce() -> Result<T>) -> Result<T> {
        load.during(self.address, body)
    }
}

impl Workload for Pool {
    fn target(&self) -> &Target {
        &self.target
    }

    fn batch(&self, excimer_rate: Option<u32>) -> Result<Duration> {
        let start = Instant::now();
        for page in PAGES {
            get(self.address, page, excimer_rate)?;
        }
        Ok(start.elapsed())
    }
}

struct Files {
    directory: TempDir,
    /// The document root.
    root: PathBuf,
    /// Sockets and data: the one place that the servers can write, and closed to other users.
    run: PathBuf,
    address: SocketAddr,
}

impl Files {
    fn create() -> Result<Self> {
        let source = installed("/usr/share/wordpress", "wordpress")?;
        installed(source.join("wp-content/themes/twentytwentythree"), "wordpress-theme-twentytwentythree")?;
        let directory = readable_directory()?;
        let files = Self {
            root: directory.path().join("wp"),
            run: directory.path().join("run"),
            address: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?,
            directory,
        };
        DirBuilder::new().mode(0o700).create(&files.run)?;
        chown(&files.run, Some(NOBODY), Some(NOBODY))?;

        // The package links to optional ones that may be absent, so cp's status says little.
        let copy = Command::new("cp").arg("-rL").args([&source, &files.root]).output()?;
        ensure!(
            files.root.join("wp-settings.php").exists(),
            "can't copy WordPress: {}",
            String::from_utf8_lossy(&copy.stderr)
        );
        fs::create_dir_all(files.root.join("wp-content/mu-plugins"))?;
        files.render("wp/wp-config.php", include_str!("../../assets/wp-config.php"))?;
        files.render("wp/wp-content/mu-plugins/offline.php", include_str!("../../assets/offline.php"))?;
        files.render("wp/quick.php", include_str!("../../assets/quick.php"))?;
        Ok(files)
    }

    fn render(&self, name: &str, template: &str) -> Result<PathBuf> {
        let path = self.directory.path().join(name);
        fs::write(&path, self.fill(template)).with_context(|| format!("can't write {}", path.display()))?;
        Ok(path)
    }

    fn fill(&self, template: &str) -> String {
        template
            .replace("@ROOT@", &self.root.to_string_lossy())
            .replace("@RUN@", &self.run.to_string_lossy())
            .replace("@ADDRESS@", &self.address.to_string())
    }
}

fn start_database(files: &Files) -> Result<Process> {
    let data = files.run.join("db");
    let socket = files.run.join("db.sock");
    process::output(unprivileged(Path::new("/bin/mkdir")).arg(&data))
        .context("the user nobody can't reach the temporary directory; set TMPDIR=/tmp")?;
    let mut server = Process::spawn(
        unprivileged(&installed("/usr/sbin/mariadbd", "mariadb-server-core")?)
            .args(["--no-defaults", "--skip-networking", "--skip-grant-tables"])
            .args(["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"])
            .arg(format!("--datadir={}", data.display()))
            .arg(format!("--socket={}", socket.display()))
            .arg(format!("--tmpdir={}", files.run.display())),
    )?;
    server.wait_for("MariaDB", |_| Ok(UnixStream::connect(&socket).is_ok()))?;
    Ok(server)
}

fn start_nginx(files: &Files) -> Result<Process> {
    let config = files.render("nginx.conf", include_str!("../../assets/nginx.conf"))?;
    let mut command = unprivileged(&installed("/usr/sbin/nginx", "nginx")?);
    let mut server = Process::spawn(command.args(["-e", "stderr", "-c"]).arg(config))?;
    server.wait_for("nginx", |_| Ok(TcpStream::connect(files.address).is_ok()))?;
    Ok(server)
}

fn children(parent: u32) -> Result<Vec<u32>> {
    Ok(procfs::process::all_processes()?
        .filter_map(|process| process.ok()?.stat().ok())
        .filter(|stat| stat.ppid.cast_unsigned() == parent)
        .map(|stat| stat.pid.cast_unsigned())
        .collect())
}
