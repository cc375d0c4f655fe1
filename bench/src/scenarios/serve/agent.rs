//! A running `phpbpf serve`, and a receiver for its pushes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::process::Process;
use crate::scenarios::Bench;
use crate::scenarios::wall::Attached;
use crate::usage::Cpu;
use crate::wait::pause;

pub struct Agent {
    pub process: Process,
    address: String,
}

impl Agent {
    /// With its defaults, apart from where things go.
    pub fn start(bench: &Bench, master: u32, directory: &Path, receiver: SocketAddr) -> Result<Self> {
        let mut command = bench.phpbpf.command();
        command.args(["serve", "--listen", "127.0.0.1:0", "--pyroscope", &format!("http://{receiver}")]);
        command.args(["-p", &master.to_string(), "--dir"]).arg(directory);
        let mut process = Process::spawn(command.stdin(Stdio::null()).stdout(Stdio::null()))?;
        process.wait_for("phpbpf's `Serving` line", |agent| Ok(agent.stderr()?.contains("Serving http://")))?;
        let stderr = process.stderr()?;
        let address =
            stderr.split("Serving http://").nth(1).and_then(|rest| rest.split('/').next()).unwrap_or_default();
        Ok(Self { address: address.to_owned(), process })
    }

    pub fn get(&self, path: &str) -> Result<String> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {}\r\n\r\n", self.address).as_bytes())?;
        let reply = io::read_to_string(stream)?;
        ensure!(reply.starts_with("HTTP/1.1 200"), "{path} gave {reply:.500}");
        Ok(reply)
    }

    /// The sum of the series whose names begin so.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let metrics = self.get("/metrics")?;
        let series = metrics.lines().filter(|line| line.starts_with(name));
        Ok(series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}

impl Attached for Agent {
    fn cpu(&self) -> Result<Cpu> {
        Cpu::of(self.process.pid())
    }

    fn detach(self) -> Result<(u64, u64)> {
        // It publishes its counts twice a second.
        pause(Duration::from_secs(1))?;
        ensure!(self.metric("phpbpf_requests_total")? > 0.0, "phpbpf counted no request; try `phpbpf doctor`");
        Ok((0, 0))
    }
}

/// A receiver that takes every push, and counts them.
pub fn receive() -> Result<(SocketAddr, Arc<AtomicU64>)> {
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
