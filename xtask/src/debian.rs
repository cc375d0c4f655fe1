//! Packages of any Debian release or architecture, fetched without touching the system's apt state.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, TempDir, cmd};

use crate::packages;
use crate::process::{self, silent_step};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    /// Debian's name for the architecture.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

/// A private apt directory, in which nothing counts as installed.
pub struct Archive<'a> {
    sh: &'a Shell,
    dir: TempDir,
}

impl<'a> Archive<'a> {
    pub fn binaries(sh: &'a Shell, suite: &str, arch: Arch) -> Result<Self> {
        Self::open(sh, "deb", suite, arch)
    }

    pub fn sources(sh: &'a Shell, suite: &str) -> Result<Self> {
        Self::open(sh, "deb-src", suite, Arch::Amd64)
    }

    fn open(sh: &'a Shell, kind: &str, suite: &str, arch: Arch) -> Result<Self> {
        process::find("apt-get")
            .context("fetching from Debian needs apt-get: use a Debian or Ubuntu machine or container")?;
        packages::install(sh, &[packages::DEBIAN_ARCHIVE])?;
        let source = format!("{kind} [signed-by={KEYRING}] {} {suite} main\n", mirror(sh)?);

        let archive = Self { sh, dir: sh.create_temp_dir()? };
        let dir = archive.dir.path();
        for subdirectory in ["lists/partial", "archives/partial", "empty"] {
            sh.create_dir(dir.join(subdirectory))?;
        }
        sh.write_file(dir.join("status"), "")?;
        sh.write_file(dir.join("sources.list"), source)?;
        sh.write_file(dir.join("apt.conf"), configuration(dir, arch))?;
        silent_step(archive.apt("apt-get").args(["update", "--error-on=any"]))?;
        Ok(archive)
    }

    fn apt(&self, program: &str) -> Cmd<'a> {
        let conf = self.dir.path().join("apt.conf");
        cmd!(self.sh, "{program} --config-file {conf}").env("LC_ALL", "C")
    }

    /// Unpacks packages and all they depend on into `root`. No maintainer script runs.
    pub fn unpack_with_dependencies(&self, names: &[String], root: &Path) -> Result<()> {
        let download = ["install", "--yes", "--download-only", "--no-install-recommends"];
        silent_step(self.apt("apt-get").args(download).args(names))?;
        self.unpack_downloads(root)
    }

    /// Unpacks just these packages into `root`.
    pub fn unpack(&self, names: &[String], root: &Path) -> Result<()> {
        let _cwd = self.sh.push_dir(self.downloads());
        silent_step(self.apt("apt-get").arg("download").args(names))?;
        self.unpack_downloads(root)
    }

    /// The first package that `package` depends on whose name starts with `prefix`.
    pub fn dependency(&self, package: &str, prefix: &str) -> Result<String> {
        let listing = self.apt("apt-cache").args(["depends", package]).read()?;
        listing
            .lines()
            .filter_map(|line| line.trim().strip_prefix("Depends: "))
            .find(|name| name.starts_with(prefix))
            .map(str::to_owned)
            .with_context(|| format!("{package} depends on no {prefix}* package"))
    }

    /// Unpacks a source package's upstream release, without Debian's patches, into `dir`.
    pub fn unpack_upstream(&self, package: &str, dir: &Path) -> Result<()> {
        let _cwd = self.sh.push_dir(self.downloads());
        silent_step(self.apt("apt-get").args(["source", "--download-only", package]))?;
        let tarball = self
            .sh
            .read_dir(".")?
            .into_iter()
            .find(|path| path.to_string_lossy().ends_with(".orig.tar.xz"))
            .with_context(|| format!("the source package {package} has no .orig.tar.xz"))?;
        self.sh.create_dir(dir)?;
        silent_step(cmd!(self.sh, "tar -xf {tarball} --no-same-owner --strip-components=1 -C {dir}"))
    }

    fn downloads(&self) -> PathBuf {
        self.dir.path().join("archives")
    }

    fn unpack_downloads(&self, root: &Path) -> Result<()> {
        for deb in self.sh.read_dir(self.downloads())? {
            if deb.extension().is_some_and(|extension| extension == "deb") {
                silent_step(cmd!(self.sh, "dpkg-deb --extract {deb} {root}"))?;
                self.sh.remove_path(deb)?;
            }
        }
        Ok(())
    }
}

/// Read after the system's configuration: its proxies stay, its state, pins and hooks don't.
fn configuration(dir: &Path, arch: Arch) -> String {
    let dir = dir.display();
    let arch = arch.name();
    format!(
        r#"#clear APT::Architectures;
#clear APT::Default-Release;
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
APT::Architecture "{arch}";
APT::Architectures {{ "{arch}"; }};
Acquire::Languages "none";
Acquire::Retries "3";
Dir::Cache "{dir}";
Dir::Cache::Archives "{dir}/archives";
Dir::Etc::Preferences "{dir}/empty/preferences";
Dir::Etc::PreferencesParts "{dir}/empty";
Dir::Etc::SourceList "{dir}/sources.list";
Dir::Etc::SourceParts "{dir}/empty";
Dir::State "{dir}";
Dir::State::Lists "{dir}/lists";
Dir::State::Status "{dir}/status";
Debug::NoLocking "true";
"#
    )
}

/// The Debian mirror that this machine already uses.
pub fn mirror(sh: &Shell) -> Result<String> {
    if let Ok(mirror) = env::var("PHPBPF_DEBIAN_MIRROR") {
        return Ok(mirror);
    }
    let configured = || -> Result<_> {
        let listing = cmd!(sh, "apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'").read()?;
        Ok(listing.lines().next().map(str::to_owned))
    };
    if let Some(mirror) = configured()? {
        return Ok(mirror);
    }
    // Labels are known only for sources whose index has been downloaded.
    packages::update_index(sh)?;
    configured()?.context("apt has no Debian source here: set PHPBPF_DEBIAN_MIRROR to a Debian mirror's URL")
}
