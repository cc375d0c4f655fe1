//! Builds recordings from docs/recording.md alone, so that the page is tested too.

use std::collections::HashMap;

use prost::encoding::encode_varint;

/// 2026-01-01 00:00:00 UTC, in microseconds.
pub const START: u64 = 1_767_225_600_000_000;
/// Each sample stands for this many microseconds.
pub const PERIOD: u64 = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Function = 1,
    Script = 2,
    Internal = 3,
    Opcode = 4,
    Wait = 6,
    Sql = 7,
    Http = 10,
}

/// A frame's kind, name and file, and the line that it is running.
pub type Site<'a> = (Kind, &'a [u8], &'a [u8], u64);

pub const fn function<'a>(name: &'a str, file: &'a str, line: u64) -> Site<'a> {
    (Kind::Function, name.as_bytes(), file.as_bytes(), line)
}

pub const fn script(path: &str, line: u64) -> Site<'_> {
    (Kind::Script, path.as_bytes(), path.as_bytes(), line)
}

pub const fn bare(kind: Kind, name: &str) -> Site<'_> {
    (kind, name.as_bytes(), b"", 0)
}

pub const fn sql(text: &str) -> Site<'_> {
    (Kind::Sql, text.as_bytes(), b"db:3306", 0)
}

enum Field<'a> {
    Number(u64),
    Text(&'a [u8]),
}
use Field::{Number, Text};

#[derive(Default)]
pub struct Recording {
    /// The time of the next sample, in microseconds after the start.
    pub now: u64,
    /// 0 is CPU time and 1 is wall time.
    pub metric: u64,
    chunks: Vec<Vec<u8>>,
    clock: u64,
    frames: HashMap<(Kind, Vec<u8>, Vec<u8>), u64>,
    stacks: HashMap<(u64, u64, u64), u64>,
    processes: u64,
    urls: u64,
    request_start: u64,
}

impl Recording {
    pub fn new() -> Self {
        Self::start(&[])
    }

    /// As from `-e wall`.
    pub fn of_wall_time() -> Self {
        Self::start(&[1])
    }

    /// The same, with the calls to other servers.
    pub fn with_calls() -> Self {
        Self::start(&[1, 1])
    }

    /// With the optional fields, of which the first says that waits are marked.
    fn start(flags: &[u64]) -> Self {
        let metric = flags.first().copied().unwrap_or(0);
        let mut recording = Self { clock: START, metric, ..Self::default() };
        let fields = [Number(START), Text(b"web1"), Text(b"the shop"), Number(1_000_000 / PERIOD)];
        recording.record(1, &Vec::from_iter(fields.into_iter().chain(flags.iter().map(|&flag| Number(flag)))));
        recording.outside_requests(1, "");
        recording
    }

    fn record(&mut self, tag: u8, fields: &[Field<'_>]) {
        let mut body = Vec::new();
        for field in fields {
            match field {
                Number(n) => encode_varint(*n, &mut body),
                Text(text) => {
                    encode_varint(text.len() as u64, &mut body);
                    body.extend_from_slice(text);
                }
            }
        }
        if self.chunks.last().is_none_or(|chunk| chunk.len() > 1 << 18) {
            self.chunks.push(Vec::new());
        }
        let chunk = self.chunks.last_mut().unwrap();
        chunk.push(tag);
        encode_varint(body.len() as u64, chunk);
        chunk.extend(body);
    }

    fn delta(&self, time: u64) -> Field<'static> {
        let delta = time as i64 - self.clock as i64;
        Number(((delta << 1) ^ (delta >> 63)) as u64)
    }

    fn context(&mut self, pid: u64, pool: &str, url: u64, start: u64) -> &mut Self {
        self.record(5, &[Number(pid), Text(b"php-fpm"), Text(b"8.3"), Text(pool.as_bytes()), Text(b""), Text(b"")]);
        self.record(7, &[Number(0), Number(self.processes), Number(pid), Number(url), self.delta(start)]);
        self.processes += 1;
        self
    }

    pub fn outside_requests(&mut self, pid: u64, pool: &str) -> &mut Self {
        self.context(pid, pool, 0, 0)
    }

    /// Later samples belong to a request that starts now.
    pub fn request(&mut self, pid: u64, pool: &str, url: impl AsRef<[u8]>) -> &mut Self {
        self.record(6, &[Text(url.as_ref())]);
        self.urls += 1;
        self.request_start = self.now;
        self.context(pid, pool, self.urls, START + self.now)
    }

    pub fn stack(&mut self, root_first: &[Site<'_>]) -> u64 {
        let mut stack = 0;
        for &(kind, name, file, line) in root_first {
            let next = self.frames.len() as u64;
            let frame = *self.frames.entry((kind, name.to_vec(), file.to_vec())).or_insert(next);
            if frame == next {
                self.record(3, &[Number(kind as u64), Text(name), Text(file), Number(0)]);
            }
            let caller = stack;
            let last = self.stacks.len() as u64;
            stack = *self.stacks.entry((caller, frame, line)).or_insert(last + 1);
            if stack > last {
                self.record(4, &[Number(last - caller), Number(frame), Number(line)]);
            }
        }
        stack
    }

    /// A `Heap` record with one event, which follows a change of the clock.
    pub fn heap_event(&mut self, first_byte: u8, numbers: &[u64]) {
        let head = [Number(0), Number(3), self.delta(START + self.now), Number(first_byte.into())];
        self.record(11, &Vec::from_iter(head.into_iter().chain(numbers.iter().map(|&n| Number(n)))));
        self.clock = START + self.now;
    }

    pub fn samples(&mut self, n: u64, root_first: &[Site<'_>]) -> &mut Self {
        let stack = self.stack(root_first);
        for _ in 0..n {
            let time = self.delta(START + self.now);
            self.record(8, &[Number(self.metric), Number(PERIOD * 1000), Number(0), time, Number(stack)]);
            self.clock = START + self.now;
            self.now += PERIOD;
        }
        self
    }

    /// One sample for a wait of `n` periods.
    pub fn wait(&mut self, n: u64, root_first: &[Site<'_>], leaf: &str) -> &mut Self {
        let stack = self.stack(&[root_first, &[bare(Kind::Wait, leaf)]].concat());
        self.now += n * PERIOD;
        let time = self.delta(START + self.now);
        self.record(8, &[Number(1), Number(n * PERIOD * 1000), Number(0), time, Number(stack), Number(n)]);
        self.clock = START + self.now;
        self
    }

    /// A call to another server that lasts `n` periods, and the wait for it.
    pub fn call(&mut self, n: u64, root_first: &[Site<'_>], statement: Site<'_>) -> &mut Self {
        let sites = [root_first, &[statement]].concat();
        self.wait(n, &sites, "[wait: network]");
        let stack = self.stack(&sites);
        self.record(8, &[Number(17), Number(n * PERIOD * 1000), Number(0), Number(0), Number(stack)]);
        self
    }

    /// Of the request that ends next.
    pub fn status(&mut self, status: u64) -> &mut Self {
        self.record(19, &[Number(status), Number(0)]);
        self
    }

    /// The request ends now.
    pub fn served(&mut self, method: &str, peak: u64) -> &mut Self {
        let length = Number(2 * (self.now - self.request_start));
        self.record(12, &[Number(0), length, Text(method.as_bytes()), Number(peak), Number(1)]);
        self
    }

    /// The client has its response now, and the request ends after one more sample.
    pub fn served_early(&mut self, root_first: &[Site<'_>]) -> &mut Self {
        let responded = 2 * (self.now - self.request_start);
        self.record(13, &[Number(0), Number(responded)]);
        self.samples(1, root_first);
        let end = Number(2 * (self.now - self.request_start));
        self.record(12, &[Number(0), end, Text(b"GET"), Number(1), Number(1), Number(responded)]);
        self
    }

    pub fn field(&mut self, class: &str, name: &str, offset: u64) {
        self.record(16, &[Text(class.as_bytes()), Text(name.as_bytes()), Number(offset), Number(8)]);
    }

    pub fn turn(&mut self, field: u64, uses: u64) -> &mut Self {
        self.record(17, &[Number(0), Number(0), Number(field), Number(uses), Number(0)]);
        self
    }

    pub fn hits(&mut self, field: u64, root_first: &[Site<'_>], [reads, writes]: [u64; 2]) -> &mut Self {
        let stack = self.stack(root_first);
        self.record(18, &[Number(0), Number(0), Number(field), Number(stack), Number(reads), Number(writes)]);
        self
    }

    pub fn lost(&mut self, kind: u64) -> &mut Self {
        self.record(9, &[Number(kind), Number(1)]);
        self
    }

    /// The file of a capture that was killed.
    pub fn cut(&self) -> Vec<u8> {
        let mut file = b"\x89PBPF\r\n\x1a\x01\x00".to_vec();
        for chunk in &self.chunks {
            let packed = zstd::bulk::compress(chunk, 1).unwrap();
            file.extend((packed.len() as u32).to_le_bytes());
            file.extend(packed);
        }
        file
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.record(2, &[Number(START + self.now), Number(0)]);
        self.cut()
    }
}

/// One second of CPU time: 0.7 s in a request for /cart, then 0.2 s in one for /feed, then 0.1 s of cron.
pub fn shop() -> Vec<u8> {
    const INDEX: Site<'_> = script("/app/index.php", 3);
    const TWIG: Site<'_> = function("Twig\\render", "/app/vendor/twig/twig/Env.php", 80);
    let total = |line| function("Cart::total", "/app/Cart.php", line);
    Recording::new()
        .request(10, "www", "/cart")
        .samples(30, &[INDEX, total(12), bare(Kind::Opcode, "<VM>::ZEND_ADD")])
        .samples(10, &[INDEX, total(14)])
        .samples(20, &[INDEX, total(15), total(12)])
        .samples(10, &[INDEX, TWIG])
        .request(11, "api", "/feed")
        .samples(20, &[INDEX, TWIG, bare(Kind::Internal, "preg_match")])
        .outside_requests(12, "")
        .samples(10, &[script("/app/cron.php", 0)])
        .finish()
}
