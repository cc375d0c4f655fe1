//! A directory that goes with the test.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub struct Scratch(TempDir);

impl Default for Scratch {
    /// Any user can write in it, since some of what the tests start is unprivileged.
    fn default() -> Self {
        let directory = TempDir::with_prefix("e2e-").unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o1777)).unwrap();
        Self(directory)
    }
}

impl Scratch {
    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// A missing file reads as empty.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Copies a file or a tree to where an unprivileged user can read it.
    pub fn copy(&self, from: &Path, name: &str) -> PathBuf {
        super::run(super::command(["cp", "-RL"]).arg(from).arg(self.path(name))).ok();
        super::run(super::command(["chmod", "-R", "a+rX"]).arg(self.path(name))).ok();
        self.path(name)
    }
}
