//! What the always-on agent costs while it records, pushes and is scraped.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Bench, DEFAULT_RATE};
use crate::process::Process;
use crate::table::Table;
use crate::usage::{Cpu, Memory};
use crate::wait::pause;
use crate::workloads::{Extension, Load, Workload};

const WORKERS: usize = 2;
/// How often `/metrics` is scraped, and memory is read.
const STEP: Duration = Duration::from_secs(5);

const PERCENT_OF_A_CORE: f64 = 0.5;
const MEGABYTES: f64 = 60.0;
/// What counts as flat memory, in a run that is long enough to say.
const PERCENT_GROWTH: f64 = 5.0;
const LONG_ENOUGH: Duration = Duration::from_secs(20 * 60);

pub fn run(bench: &Bench) -> Result<Table> {
    let length = bench.serve_for.unwrap_or(bench.full_or_quick(LONG_ENOUGH, Duration::from_secs(20)));
    let pool = bench.wordpress(WORKERS, Extension::None)?;
    let (receiver, pushes) = receive()?;
    let directory = TempDir::with_prefix("phpbpf-bench-")?;
    let mut command = bench.phpbpf.command();
    command.args(["serve", "--listen", "127.0.0.1:0", "--pyroscope", &format!("http://{receiver}")]);
    command.args(["-p", &pool.target().pid.to_string(), "--dir"]).arg(directory.path());
    let mut agent = Process::spawn(command.stdin(Stdio::null()).stdout(Stdio::null()))?;
    agent.wait_for("phpbpf's `Serving` line", |agent| Ok(agent.stderr()?.contains("Serving http://")))?;
    let stderr = agent.stderr()?;
    let address = stderr.split("Serving http://").nth(1).and_then(|rest| rest.split('/').next()).unwrap_or_default();

    let mut memory = Vec::new();
    let mut metrics = String::new();
    let (cpu, elapsed) = pool.under(Load::flat_out(WORKERS), || {
        let before = Cpu::of(agent.pid())?;
        let start = Instant::now();
        while start.elapsed() < length {
            pause(STEP)?;
            metrics = get(address, "/metrics")?;
            memory.push(Memory::of(agent.pid())?);
        }
        Ok((Cpu::of(agent.pid())? - before, start.elapsed()))
    })?;
    let metric = |name: &str| {
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok());
        value.with_context(|| format!("no {name} in:\n{metrics}"))
    };
    let samples = metric("phpbpf_samples_total")?;
    let pushes = pushes.load(Ordering::Relaxed);
    ensure!(samples > 0.0 && pushes > 0, "{samples} samples and {pushes} pushes:\n{}", agent.stderr()?);

    let mut table = Table::new(
        "Always on",
        format!(
            "`serve --dir --pyroscope` at {DEFAULT_RATE} Hz for {elapsed:.0?}, on WordPress with {WORKERS} busy workers: \
             {samples} samples and {pushes} pushes over loopback. `/metrics` is scraped every {STEP:?}."
        ),
    );
    let [total, bpf, user] = [cpu.total(), cpu.bpf, cpu.process].map(|time| 100.0 * time.div_duration_f64(elapsed));
    table
        .row("own CPU, share of a core", format!("{total:.3}% ({bpf:.3} BPF, {user:.3} user space)"))
        .target(format!("≤ {PERCENT_OF_A_CORE}%"), total <= PERCENT_OF_A_CORE);
    let highest = |readings: &[Memory]| readings.iter().map(|memory| memory.total()).fold(0.0, f64::max);
    let peak = highest(&memory);
    let maps = memory[0].maps;
    table
        .row("highest memory", format!("{peak:.1} MB ({maps:.1} of it BPF maps)"))
        .target(format!("≤ {MEGABYTES} MB"), peak <= MEGABYTES);
    let (early, late) = memory.split_at(memory.len() / 2);
    let growth = 100.0 * (highest(late) / highest(early) - 1.0);
    table.row("its growth from the first half to the second", format!("{growth:+.1}%")).target(
        format!("≤ {PERCENT_GROWTH}% in 20 minutes"),
        (length >= LONG_ENOUGH).then_some(growth <= PERCENT_GROWTH),
    );
    let a_day = metric("phpbpf_recordings_bytes")? / 1e6 * 86_400.0 / elapsed.as_secs_f64();
    table.row("recordings", format!("{a_day:.0} MB a day"));

    let start = Instant::now();
    let page = get(address, "/")?;
    let drawn = start.elapsed().as_secs_f64();
    let after = Memory::of(agent.pid())?.total();
    table.row(
        "the report at `/`",
        format!("{:.1} MB in {drawn:.2} s; {after:.1} MB of memory after", page.len() as f64 / 1e6),
    );
    Ok(table)
}

fn get(address: &str, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let reply = io::read_to_string(stream)?;
    ensure!(reply.starts_with("HTTP/1.1 200"), "{path} gave {reply:.500}");
    Ok(reply)
}

/// A receiver that takes every push, and counts them.
fn receive() -> Result<(SocketAddr, Arc<AtomicU64>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let pushes = Arc::<AtomicU64>::default();
    let result = (listener.local_addr()?, Arc::clone(&pushes));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            pushes.fetch_add(take_push(&stream).is_ok().into(), Ordering::Relaxed);
        }
    });
    Ok(result)
}

fn take_push(mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    io::copy(&mut reader.take(length.ok_or(io::ErrorKind::InvalidData)?), &mut io::sink())?;
    stream.write_all(
        b"HTTP/1.1 200 OK\r\nContent-Type: application/proto\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
    )
}
