//! Builds traces of an allocator, from docs/recording.md alone.

use std::collections::VecDeque;

use crate::recordings::{Kind, Recording, Site, bare, function, script};

pub const MAIN: Site<'_> = script("/app/job.php", 3);

/// One trace, in the recording's latest context. Each allocation takes 10 µs.
pub struct Trace<'a> {
    recording: &'a mut Recording,
    used: u64,
    vacant: Vec<u64>,
    latest: Option<u64>,
}

fn zigzag(n: i64) -> u64 {
    ((n << 1) ^ (n >> 63)) as u64
}

impl<'a> Trace<'a> {
    /// `numbers` are the bytes in use, the limit and the sampling interval.
    pub fn begin(recording: &'a mut Recording, from_start: bool, numbers: [u64; 3]) -> Self {
        recording.heap_event(4 | u8::from(from_start) << 5, &numbers);
        Self { recording, used: 0, vacant: Vec::new(), latest: None }
    }

    pub fn alloc_by(&mut self, entry: u8, size: u64, root_first: &[Site<'_>]) -> u64 {
        let block = self.vacant.pop().unwrap_or(self.used);
        self.used = self.used.max(block + 1);
        self.latest = Some(block);
        let stack = self.recording.stack(root_first);
        self.recording.now += 10;
        self.recording.heap_event(entry << 4, &[zigzag(block as i64), size, stack]);
        block
    }

    pub fn alloc(&mut self, size: u64, root_first: &[Site<'_>]) -> u64 {
        self.alloc_by(0, size, root_first)
    }

    pub fn free(&mut self, block: u64) {
        self.vacant.push(block);
        self.recording.heap_event(if self.latest == Some(block) { 2 } else { 1 }, &[zigzag(block as i64)]);
    }

    pub fn realloc(&mut self, block: u64, size: u64, root_first: &[Site<'_>]) -> u64 {
        self.vacant.push(block);
        self.recording.heap_event(1 | 4 << 4, &[zigzag(block as i64)]);
        self.alloc_by(4, size, root_first)
    }

    pub fn remainder(&mut self, bytes: i64) {
        self.recording.heap_event(5, &[zigzag(bytes)]);
    }

    pub fn drift(&mut self, bytes: i64) {
        self.recording.heap_event(7, &[zigzag(bytes)]);
    }

    pub fn reserved(&mut self, bytes: u64) {
        self.recording.heap_event(8, &[bytes]);
    }

    pub fn mark(&mut self, line: u64) {
        let stack = self.recording.stack(&[script("/app/job.php", line), bare(Kind::Internal, "memory_get_usage")]);
        self.recording.heap_event(9, &[stack]);
    }

    pub fn teardown(&mut self) {
        self.recording.heap_event(10, &[]);
    }

    pub fn end(self) {
        self.recording.heap_event(11, &[]);
    }
}

/// A script that reads 50,000 bytes and drops them, then caches `rows` blocks of 100, with a mark at line 10
/// between the two and one at line 20 after each row. It starts with 1,000 bytes in use.
pub fn job(rows: u64) -> Vec<u8> {
    let mut recording = Recording::new();
    let mut trace = Trace::begin(&mut recording, true, [1000, 0, 0]);
    trace.alloc(24, &[MAIN]);
    let file =
        trace.alloc(50_000, &[MAIN, function("read", "/app/io.php", 7), bare(Kind::Internal, "file_get_contents")]);
    trace.free(file);
    trace.mark(10);
    let cache = function("App\\Cache::put", "/app/Cache.php", 12);
    let blocks: Vec<_> = (0..rows).map(|_| (trace.alloc(100, &[MAIN, cache]), trace.mark(20)).0).collect();
    trace.teardown();
    trace.alloc(8, &[bare(Kind::Internal, "teardown")]);
    blocks.into_iter().for_each(|block| trace.free(block));
    trace.end();
    recording.finish()
}

/// A worker joined mid-run for 200 jobs of 53 allocations. Each job leaks a block of 56 bytes, beside 50 of that
/// size that it frees, and adds 16 bytes to a string. A queue holds the last 10 jobs, and job 90 fills a cache.
pub fn worker() -> Vec<u8> {
    let mut recording = Recording::new();
    let mut trace = Trace::begin(&mut recording, false, [500_000, 8 << 20, 0]);
    let at = |name, line| [MAIN, function("handle", "/app/Worker.php", line), function(name, "/app/lib.php", line)];
    trace.reserved(2 << 20);
    let mut queue = VecDeque::new();
    let mut log = trace.alloc(16, &at("log", 4));
    for job in 0..200 {
        let churn: Vec<_> = (0..50).map(|_| trace.alloc_by(1, 56, &at("render", 1))).collect();
        trace.alloc_by(1, 56, &at("audit<T>", 2));
        queue.push_back(trace.alloc(4096, &at("enqueue", 3)));
        match queue.len() {
            11 => trace.free(queue.pop_front().unwrap()),
            _ => trace.remainder(-4096),
        }
        log = trace.realloc(log, 32 + 16 * job, &at("log", 4));
        if job == 90 {
            trace.alloc_by(2, 300_000, &at("warm", 5));
        }
        churn.into_iter().for_each(|block| trace.free(block));
    }
    recording.finish()
}
