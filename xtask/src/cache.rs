//! The cache of fetched PHP builds and kernels, shared by every checkout of a user.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::Shell;

/// Marks a finished entry, and holds the recipe that it was made from.
const DONE: &str = ".done";

/// An entry in the making.
pub struct Staging {
    /// The directory to fill.
    pub dir: PathBuf,
    /// Where `dir` moves once it is complete. Paths baked into files must point here.
    pub destination: PathBuf,
}

/// The directory that holds the entries of one kind.
pub fn directory(kind: &str) -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("no place for the cache: set XDG_CACHE_HOME or HOME")?;
    Ok(base.join("phpbpf").join(kind))
}

/// Returns an entry's directory, calling `make` first unless it was already made from `recipe`.
pub fn entry(
    sh: &Shell,
    kind: &str,
    name: &str,
    recipe: &str,
    make: impl FnOnce(&Staging) -> Result<()>,
) -> Result<PathBuf> {
    let staging =
        Staging { dir: directory("staging")?.join(format!("{kind}-{name}")), destination: directory(kind)?.join(name) };
    staging.publish(sh, recipe, |staging| {
        eprintln!("Preparing {}", staging.destination.display());
        make(staging)
    })?;
    Ok(staging.destination)
}

impl Staging {
    fn publish(&self, sh: &Shell, recipe: &str, make: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let is_done = || fs::read_to_string(self.destination.join(DONE)).is_ok_and(|made| made == recipe);
        if is_done() {
            return Ok(());
        }
        for parent in [&self.dir, &self.destination].into_iter().filter_map(|dir| dir.parent()) {
            sh.create_dir(parent)?;
        }
        let _lock = lock(&self.dir.with_added_extension("lock"))?;
        if is_done() {
            return Ok(());
        }
        sh.remove_path(&self.dir)?;
        sh.create_dir(&self.dir)?;
        make(self)?;
        sh.write_file(self.dir.join(DONE), recipe)?;
        // The marker goes first, so that a half-removed entry never looks finished.
        sh.remove_path(self.destination.join(DONE))?;
        sh.remove_path(&self.destination)?;
        fs::rename(&self.dir, &self.destination).with_context(|| format!("can't create {}", self.destination.display()))
    }
}

fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).with_context(|| format!("can't create {}", path.display()))?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        eprintln!("Waiting for another xtask, which holds {}", path.display());
        file.lock()?;
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn an_entry_appears_whole_and_is_remade_only_for_a_new_recipe() -> Result<()> {
        let sh = Shell::new()?;
        let temp = sh.create_temp_dir()?;
        let staging = Staging { dir: temp.path().join("staging/entry"), destination: temp.path().join("php/entry") };
        let write = |staging: &Staging, name| Ok(sh.write_file(staging.dir.join(name), "")?);
        let has = |name| staging.destination.join(name).exists();

        let failed = staging.publish(&sh, "1", |staging| {
            write(staging, "partial")?;
            bail!("the download broke off")
        });
        assert!(failed.is_err() && !staging.destination.exists());

        staging.publish(&sh, "1", |staging| write(staging, "first"))?;
        staging.publish(&sh, "1", |_| bail!("made twice"))?;
        assert!(has("first") && !has("partial"));

        staging.publish(&sh, "2", |staging| write(staging, "second"))?;
        assert!(has("second") && !has("first"));
        Ok(())
    }
}
