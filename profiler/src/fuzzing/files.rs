//! Files, through `phpbpf report`. Ours are packed here, since no mutation would get past their checksums.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};

pub const RECORDING: &[u8] = include_bytes!("../../../tests/fixtures/v1.pbpf");
pub const SNAPSHOT: &[u8] = include_bytes!("../../../tests/fixtures/v1.phpsnap");

const OF_EVENTS: [&str; 22] = [
    "text",
    "text --view tree --reverse",
    "text --view requests",
    "text --view leaks",
    "text --view runtime",
    "text --view access",
    "text --metric peak --from 1s --to 2s",
    "text --slower-than 1ms --group-by url",
    "json --view lifetimes",
    "json --view timeline",
    "json --view requests",
    "flamegraph --view timeline",
    "flamegraph --lines --opcodes",
    "folded --group-by thread",
    "html",
    "pprof",
    "speedscope",
    "chrome",
    "callgrind",
    "jeprof --metric live",
    "phpspy",
    "recording",
];
pub const OF_A_HEAP: [&str; 8] = [
    "text",
    "text --view classes",
    "text --view retainers --values",
    "text --view retainers --object 1",
    "json --view cycles",
    "json --view graph --values",
    "folded",
    "html",
];

/// `choice` picks among the `formats`, each of which can bring flags.
pub fn report(file: &[u8], choice: u8, formats: &[&str]) -> anyhow::Result<()> {
    let file = file_of(file);
    let format = formats[usize::from(choice) % formats.len()];
    crate::cli::run_line(&format!("report /proc/self/fd/{} -o /dev/null --format {format}", file.as_raw_fd()))
}

pub fn import(choice: u8, text: &[u8]) {
    let _ = report(text, choice, &OF_EVENTS);
}

pub fn recording(choice: u8, records: &[u8]) {
    let chunk = zstd::bulk::compress(records, -9).unwrap();
    let _ = report(&[&RECORDING[..10], &(chunk.len() as u32).to_le_bytes(), &chunk].concat(), choice, &OF_EVENTS);
}

pub fn snapshot(choice: u8, contents: &[u8]) {
    let _ = report(&[&SNAPSHOT[..12], &zstd::bulk::compress(contents, -9).unwrap()].concat(), choice, &OF_A_HEAP);
}

pub fn file_of(data: &[u8]) -> File {
    let mut file = File::from(memfd_create("fuzz", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(data).unwrap();
    file
}
