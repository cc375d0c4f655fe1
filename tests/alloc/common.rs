//! What the tests of allocation tracing share.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use procfs::process::{MMPermissions, MMapPath};

use crate::support::{Php, Process, Profile, phpbpf, run};

/// The line of a script in `tests/scripts/alloc` that ends in `// marker`, as `FILE:LINE`.
pub fn mark(script: &str, marker: &str) -> String {
    let source = fs::read_to_string(crate::support::scripts().join("alloc").join(script)).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("// {marker}"))).expect(marker);
    format!("{script}:{}", index + 1)
}

/// The last word of `text`.
#[track_caller]
pub fn last_number(text: &str) -> u64 {
    let number = text.split_whitespace().last().and_then(|word| word.parse().ok());
    number.unwrap_or_else(|| panic!("no number at the end of {text:?}"))
}

/// Asserts that nothing was lost, and that the ledger held `usage` bytes at the script's `// after`.
#[track_caller]
pub fn assert_exact(profile: &Profile, script: &str, usage: u64) {
    assert_whole(profile);
    let live = profile.report(&format!("--to {}", mark(script, "after")));
    assert_eq!(live.total(), usage, "{}\n{live}", profile.run.stderr);
}

/// The closing line lists drift and every kind of loss after a semicolon.
#[track_caller]
pub fn assert_whole(profile: &Profile) {
    assert!(profile.samples > 0 && !profile.closing.contains(';'), "{}\n{}", profile.run.stderr, profile.folded);
}

#[track_caller]
pub fn json(profile: &Profile, flags: &str) -> serde_json::Value {
    let mut report = phpbpf(&format!("report out.pbpf --format json {flags}"));
    serde_json::from_str(&run(report.current_dir(profile.files.dir())).ok()).unwrap()
}

/// A running worker.php.
pub fn worker(php: &Php) -> Process {
    let process = Process::spawn(&mut php.command("alloc/worker.php"));
    process.wait_for_output("ready");
    process
}

/// Has a [`worker`] do some jobs, and gives its `memory_get_usage()` after them.
pub fn work(worker: &mut Process, jobs: u32) -> u64 {
    let lines = worker.stdout().matches('\n').count();
    worker.send(&format!("{jobs}\n"));
    worker.wait_until("the jobs", || worker.stdout().matches('\n').count() > lines);
    last_number(&worker.stdout())
}

/// Whether the code of PHP or libc in a process differs from their files.
pub fn has_probes(pid: u32) -> bool {
    let process = procfs::process::Process::new(pid as i32).unwrap();
    let memory = process.mem().unwrap();
    let is_watched = |name: &str| name.contains("php") || name.starts_with("libc.so");
    process.maps().unwrap().iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)).any(|map| {
        let (MMapPath::Path(path), (start, end)) = (&map.pathname, map.address) else { return false };
        if !is_watched(&path.file_name().unwrap().to_string_lossy()) {
            return false;
        }
        let read = |file: &File, at| {
            let mut bytes = vec![0; (end - start) as usize];
            file.read_exact_at(&mut bytes, at).unwrap();
            bytes
        };
        read(&memory, start) != read(&File::open(path).unwrap(), map.offset)
    })
}

pub fn is_ptraced(pid: u32) -> bool {
    procfs::process::Process::new(pid as i32)
        .and_then(|process| process.status())
        .is_ok_and(|status| status.tracerpid != 0)
}

/// The letter that `ps` shows. One that has been reaped counts as a zombie.
pub fn state(pid: u32) -> char {
    procfs::process::Process::new(pid as i32).and_then(|process| process.stat()).map_or('Z', |stat| stat.state)
}
