//! The CLI workloads.

use std::cell::RefCell;
use std::fs;
use std::io::{Read, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::php::readable_directory;
use super::{Extension, Php, Redis, Site, Workload};
use crate::process::{Process, installed};
use crate::profilers::Target;

/// A PHP process that does a batch for each line of input, and prints an empty line when that is done.
pub struct Script {
    pipes: RefCell<(ChildStdin, ChildStdout)>,
    process: Process,
    target: Target,
    _directory: TempDir,
}

impl Script {
    /// PHP-Parser: all computation and many small calls.
    pub fn parser(php: &Php, extension: Extension) -> Result<Self> {
        let library = installed("/usr/share/php/PhpParser", "php-parser")?;
        let source = include_str!("../../assets/parser.php").replace("@LIBRARY@", &library.to_string_lossy());
        Self::start(php, extension, &source)?.warmed()
    }

    pub fn composer(php: &Php) -> Result<Self> {
        let library = installed("/usr/share/php/Composer", "composer")?;
        let source = include_str!("../../assets/composer.php").replace("@LIBRARY@", &library.to_string_lossy());
        Self::start(php, Extension::None, &source)?.warmed()
    }

    /// Its next batch makes this many small blocks, and keeps them.
    pub fn blocks(php: &Php, blocks: u64) -> Result<Self> {
        let source = include_str!("../../assets/blocks.php").replace("@BLOCKS@", &blocks.to_string());
        Self::start(php, Extension::None, &source)?.warmed()
    }

    /// Each batch runs 100,000 functions that are new.
    pub fn names(php: &Php) -> Result<Self> {
        Self::start(php, Extension::None, include_str!("../../assets/names.php"))
    }

    /// Each batch starts PHP 100 times, in six seconds.
    pub fn starts(php: &Php) -> Result<Self> {
        Self::start(php, Extension::None, include_str!("../../assets/starts.php"))
    }

    /// It has made this many objects, and keeps them.
    pub fn orders(php: &Php, objects: u64) -> Result<Self> {
        let source = include_str!("../../assets/orders.php").replace("@OBJECTS@", &objects.to_string());
        Self::start(php, Extension::None, &source)?.warmed()
    }

    /// WordPress in the CLI, with its home page rendered. It has no further batch.
    pub fn page(php: &Php, site: &Site) -> Result<Self> {
        Self::start(php, Extension::None, &site.fill(include_str!("../../assets/page.php")))?.warmed()
    }

    /// It does little but wait, very briefly.
    pub fn blocker(php: &Php) -> Result<Self> {
        Self::start(php, Extension::None, include_str!("../../assets/blocker.php"))?.warmed()
    }

    /// It calls Redis 20,000 times a second, or as near to that as it can.
    pub fn redis(php: &Php, redis: &Redis, shares_cpu: bool) -> Result<Self> {
        php.require("redis", "php-redis")?;
        let source = include_str!("../../assets/redis.php").replace("@PORT@", &redis.port.to_string());
        let script = Self::start(php, Extension::None, &source)?;
        if shares_cpu {
            redis.share_cpu_with(script.process.pid())?;
        }
        script.warmed()
    }

    fn start(php: &Php, extension: Extension, source: &str) -> Result<Self> {
        let directory = readable_directory()?;
        let script = directory.path().join("workload.php");
        fs::write(&script, source)?;

        let mut command = php.cli(extension);
        command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command)?;
        Ok(Self {
            pipes: RefCell::new(process.take_pipes().context("PHP has no pipes")?),
            target: Target { pid: process.pid(), workers: Vec::new() },
            process,
            _directory: directory,
        })
    }

    /// The first batch waits for PHP to start, and loads the classes.
    fn warmed(self) -> Result<Self> {
        self.batch(None)?;
        Ok(self)
    }
}

impl Workload for Script {
    fn target(&self) -> &Target {
        &self.target
    }

    fn batch(&self, excimer_rate: Option<u32>) -> Result<Duration> {
        let (input, output) = &mut *self.pipes.borrow_mut();
        let line = format!("{}\n", excimer_rate.unwrap_or(0));
        let start = Instant::now();
        input
            .write_all(line.as_bytes())
            .and_then(|()| output.read_exact(&mut [0]))
            .with_context(|| format!("the script ended:\n{}", self.process.stderr().unwrap_or_default()))?;
        Ok(start.elapsed())
    }
}
