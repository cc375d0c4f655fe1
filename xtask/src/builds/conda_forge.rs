//! conda-forge's PHP, which keeps its symbols.

use anyhow::Result;
use xshell::Shell;

use super::{api_directory, link, link_if_present};
use crate::cache::Staging;
use crate::conda;
use crate::process::silent_step;

pub fn make(sh: &Shell, staging: &Staging, version: &str) -> Result<()> {
    let prefix = staging.dir.join("env");
    silent_step(
        conda::create(sh, &prefix, &format!("php=={version}"))?
            .arg("--relocate-prefix")
            .arg(staging.destination.join("env")),
    )?;
    link(staging, "php", "env/bin/php")?;
    link(staging, "include", "env/include/php")?;
    link_if_present(staging, "php-cgi", "env/bin/php-cgi")?;
    link_if_present(staging, "php-fpm", "env/sbin/php-fpm")?;
    link_if_present(staging, "libphp.so", "env/lib/libphp.so")?;
    if let Some(extensions) = api_directory(sh, &prefix.join("lib/php/extensions")) {
        link(staging, "ext", extensions)?;
    }
    Ok(())
}
