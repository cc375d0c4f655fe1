//! Runs one of the scripts in `html/`, in Chromium, or in each browser that `PHPBPF_TEST_BROWSERS` names.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

fn tool(name: &str, package: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|directory| directory.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH; run `cargo xtask setup` or `apt-get install {package}`"))
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?} failed");
}

/// The directory of the scripts, with their one dependency installed.
static SCRIPTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/reports/html");
    let modified = |name| scripts.join(name).metadata().and_then(|file| file.modified()).ok();
    if modified("node_modules/.package-lock.json") < modified("package-lock.json") {
        succeed(Command::new(tool("npm", "npm")).args(["ci", "--no-audit", "--no-fund"]).current_dir(&scripts));
    }
    scripts
});

/// The script finds its files in `reports`.
#[track_caller]
pub fn drive(script: &str, reports: &Path) {
    let browsers = env::var("PHPBPF_TEST_BROWSERS").unwrap_or_else(|_| "chromium".to_owned());
    for browser in browsers.split(',') {
        let mut node = Command::new(tool("node", "nodejs"));
        node.arg("--test-reporter=spec").arg(SCRIPTS.join(script));
        succeed(node.env("BROWSER", tool(browser, browser)).env("REPORTS", reports));
    }
}
