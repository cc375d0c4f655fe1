//! The guest's only file system, packed as an initramfs. init.sh relies on its layout.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, TempDir, cmd};

use crate::debian::Arch;
use crate::packages;
use crate::process::silent_step;

/// What a guest gets of a PHP build, besides `ext/`.
const PHP_FILES: [&str; 4] = ["php", "php-cgi", "php-fpm", "opcache.so"];

pub struct Image<'a> {
    sh: &'a Shell,
    arch: Arch,
    temp: TempDir,
}

impl<'a> Image<'a> {
    pub fn new(sh: &'a Shell, arch: Arch, init: &str) -> Result<Self> {
        let temp = sh.create_temp_dir()?;
        let image = Self { sh, arch, temp };
        image.add_text("init", init)?;
        fs::set_permissions(image.path("init"), Permissions::from_mode(0o755))?;
        Ok(image)
    }

    pub fn add_text(&self, name: &str, text: &str) -> Result<()> {
        Ok(self.sh.write_file(self.path(name), text)?)
    }

    /// Adds a program to the guest's PATH.
    pub fn add_program(&self, name: &str, program: &Path) -> Result<()> {
        ensure!(
            elf_arch(program) == Some(self.arch),
            "{} is not a program for {}",
            program.display(),
            self.arch.name()
        );
        self.add_elf(program, Path::new("usr/local/bin").join(name))
    }

    pub fn add_scripts(&self, dir: &Path) -> Result<()> {
        if dir.exists() {
            self.add_tree(dir, "scripts")?;
        }
        Ok(())
    }

    /// Adds a PHP build as /builds/php, in the shape that it has in the cache.
    pub fn add_php(&self, build: &Path) -> Result<()> {
        let guest = Path::new("builds/php");
        if self.arch == Arch::Arm64 {
            // The host's ldd can't read these binaries, so their whole root goes in.
            self.add_tree(&build.join("root"), "")?;
            for unused in ["usr/include", "usr/share/doc", "usr/share/locale"] {
                self.sh.remove_path(self.path(unused))?;
            }
        } else {
            // Debian's PHP has no time zone database of its own, and date() needs one.
            self.add_tree(Path::new("/usr/share/zoneinfo"), "usr/share/zoneinfo")?;
        }

        let extensions = self.sh.read_dir(build.join("ext"))?;
        let files = PHP_FILES.map(|name| build.join(name));
        for file in files.iter().chain(&extensions).filter(|file| file.is_file()) {
            // Each keeps its real path, where PHP looks for extensions, and its real name.
            let real = fs::canonicalize(file)?;
            let real = match fs::canonicalize(build.join("root")) {
                Ok(root) => Path::new("/").join(real.strip_prefix(root)?),
                Err(_) => real,
            };
            self.add_elf(file, &real)?;
            let link = self.path(guest.join(file.strip_prefix(build)?));
            self.create_parent(&link)?;
            symlink(real, link)?;
        }
        Ok(())
    }

    /// Writes the archive, which lasts as long as `self`. Uncompressed, it boots soonest.
    pub fn pack(&self) -> Result<PathBuf> {
        let sh = self.sh;
        packages::install(sh, &[packages::CPIO])?;
        let archive = self.temp.path().join("initramfs");
        let _cwd = sh.push_dir(self.path(""));
        // Whatever our umask, the guest's unprivileged user must be able to run PHP.
        silent_step(cmd!(sh, "chmod -R a+rX ."))?;
        let names = cmd!(sh, "find . -print0").output()?.stdout;
        silent_step(cmd!(sh, "cpio --create --null --format=newc --owner=0:0 -O {archive}").stdin(names))?;
        Ok(archive)
    }

    /// Copies an ELF file and, if it is for the host's architecture, the libraries it loads.
    fn add_elf(&self, from: &Path, to: impl AsRef<Path>) -> Result<()> {
        self.add_file(from, to)?;
        if self.arch == Arch::Amd64 {
            let from = fs::canonicalize(from)?;
            // ldd fails on a static program, and then lists nothing.
            let ldd = cmd!(self.sh, "ldd {from}").env_remove("LD_LIBRARY_PATH");
            for library in libraries(&ldd.ignore_status().ignore_stderr().read()?) {
                self.add_file(library, library)?;
            }
        }
        Ok(())
    }

    pub fn add_file(&self, from: &Path, to: impl AsRef<Path>) -> Result<()> {
        let to = self.path(to);
        if !to.exists() {
            self.create_parent(&to)?;
            self.sh.copy_file(from, to)?;
        }
        Ok(())
    }

    pub fn add_tree(&self, from: &Path, to: &str) -> Result<()> {
        let to = self.path(to);
        self.create_parent(&to)?;
        silent_step(cmd!(self.sh, "cp --archive --no-target-directory {from} {to}"))
    }

    fn create_parent(&self, path: &Path) -> Result<()> {
        self.sh.create_dir(path.parent().context("no parent")?)?;
        Ok(())
    }

    /// Where a path of the guest's is on the host.
    fn path(&self, guest: impl AsRef<Path>) -> PathBuf {
        let guest = guest.as_ref();
        let relative = guest.strip_prefix("/").unwrap_or(guest);
        self.temp.path().join("root").join(relative)
    }
}

/// The architecture in an ELF header's `e_machine`.
fn elf_arch(path: &Path) -> Option<Arch> {
    let mut header = [0; 20];
    File::open(path).ok()?.read_exact(&mut header).ok()?;
    match header {
        [0x7f, b'E', b'L', b'F', .., 62, 0] => Some(Arch::Amd64),
        [0x7f, b'E', b'L', b'F', .., 183, 0] => Some(Arch::Arm64),
        _ => None,
    }
}

/// The files named in ldd's output.
fn libraries(listing: &str) -> impl Iterator<Item = &Path> {
    listing
        .lines()
        .filter_map(|line| line.rsplit("=> ").next()?.trim().rsplit_once(" (0x"))
        .map(|(path, _)| Path::new(path))
        .filter(|path| path.is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_is_a_library_and_the_vdso_is_not() {
        let listing = "\tlinux-vdso.so.1 (0x00007ffd)\n\
                       \tlibc.so.6 => /lib/libc.so.6 (0x00007f01)\n\
                       \t/lib64/ld-linux-x86-64.so.2 (0x00007f02)\n";
        let expected = ["/lib/libc.so.6", "/lib64/ld-linux-x86-64.so.2"].map(Path::new);
        assert!(libraries(listing).eq(expected));
    }
}
