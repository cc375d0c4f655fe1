//! Debian's PHP, with a configuration of the benchmark's own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::{self, installed};

/// The user and group `nobody`. Any local user can reach the site, so it doesn't run as root.
pub const NOBODY: u32 = 65534;

pub struct Php {
    /// Such as `8.2`.
    pub version: String,
    cli: PathBuf,
    fpm: PathBuf,
    config: TempDir,
}

/// The profiler that is loaded into PHP.
#[derive(Clone, Copy)]
pub enum Extension {
    None,
    /// It does nothing until a batch asks for it.
    Excimer,
    /// Its profiler is on throughout.
    Xdebug,
}

impl Php {
    pub fn find() -> Result<Self> {
        let cli = installed("/usr/bin/php", "php-cli")?;
        let script = "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;";
        let version = process::output(Command::new(&cli).args(["-n", "-r", script]))?;
        let fpm = installed(format!("/usr/sbin/php-fpm{version}"), "php-fpm")?;

        let config = readable_directory()?;
        let extensions = config.path().join("conf.d");
        fs::create_dir(&extensions)?;
        for entry in installed(format!("/etc/php/{version}/fpm/conf.d"), "php-fpm")?.read_dir()? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // A profiler or debugger that the host has enabled would distort every figure.
            if !["excimer", "memprof", "pcov", "xdebug", "xhprof"].iter().any(|x| name.contains(x)) {
                fs::copy(entry.path(), extensions.join(name))?;
            }
        }
        fs::write(config.path().join("php.ini"), include_str!("../../assets/php.ini"))?;
        fs::write(config.path().join("excimer.php"), include_str!("../../assets/excimer.php"))?;
        fs::create_dir(config.path().join("xdebug"))?;
        std::os::unix::fs::chown(config.path().join("xdebug"), Some(NOBODY), None)?;
        Ok(Self { version, cli, fpm, config })
    }

    pub fn cli(&self, extension: Extension) -> Command {
        self.command(&self.cli, extension)
    }

    pub fn fpm(&self, extension: Extension) -> Command {
        self.command(&self.fpm, extension)
    }

    /// Fails early, since PHP only warns of an extension that it can't load.
    pub fn require(&self, extension: &str, package: &str) -> Result<()> {
        process::output(self.cli(Extension::Excimer).args(["--ri", extension])).with_context(|| {
            format!("PHP lacks {extension}; run `cargo xtask bench`, or `apt-get install {package}`")
        })?;
        Ok(())
    }

    /// Whether Xdebug has written a profile.
    pub fn has_xdebug_profile(&self) -> Result<bool> {
        Ok(self.config.path().join("xdebug").read_dir()?.next().is_some())
    }

    /// `offsetof(zend_executor_globals, current_execute_data)`, from PHP's headers.
    pub fn current_frame_offset(&self) -> Result<u64> {
        let source = self.config.path().join("offset.c");
        let program = self.config.path().join("offset");
        fs::write(&source, include_str!("../../assets/offset.c"))?;
        let includes = process::output(Command::new(installed("/usr/bin/php-config", "php-dev")?).arg("--includes"))?;
        process::output(Command::new("clang").args(includes.split_whitespace()).arg(&source).arg("-o").arg(&program))?;
        Ok(process::output(&mut Command::new(program))?.trim().parse()?)
    }

    fn command(&self, binary: &Path, extension: Extension) -> Command {
        let config = self.config.path();
        let mut command = unprivileged(binary);
        command.env("PHP_INI_SCAN_DIR", config.join("conf.d"));
        command.arg("-c").arg(config.join("php.ini"));
        match extension {
            Extension::None => {}
            Extension::Excimer => {
                let prepend = format!("auto_prepend_file={}/excimer.php", config.display());
                command.args(["-d", "extension=excimer.so", "-d", &prepend]);
            }
            Extension::Xdebug => {
                let output = format!("xdebug.output_dir={}/xdebug", config.display());
                command.args(["-d", "zend_extension=xdebug.so", "-d", "xdebug.mode=profile", "-d", &output]);
                command.args(["-d", "xdebug.use_compression=0"]);
            }
        }
        command
    }
}

pub fn unprivileged(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.uid(NOBODY).gid(NOBODY).current_dir("/").env_clear().stdin(Stdio::null());
    command
}

/// A temporary directory that `nobody` can read.
pub fn readable_directory() -> Result<TempDir> {
    let directory = TempDir::with_prefix("phpbpf-bench-")?;
    fs::set_permissions(directory.path(), Permissions::from_mode(0o755))?;
    Ok(directory)
}
