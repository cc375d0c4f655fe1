//! A Redis on loopback.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use anyhow::Result;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::php::unprivileged;
use crate::process::{Process, installed};

pub struct Redis {
    server: Process,
    pub port: u16,
}

impl Redis {
    pub fn start() -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let port = address.port();
        let mut command = unprivileged(&installed("/usr/bin/redis-server", "redis-server")?);
        command.args(["--bind", "127.0.0.1", "--save", "", "--logfile", "/dev/null", "--port", &port.to_string()]);
        let mut server = Process::spawn(&mut command)?;
        server.wait_for("Redis", |_| Ok(TcpStream::connect(address).is_ok()))?;
        Ok(Self { server, port })
    }

    /// Confines it, and `client`, to one CPU. No call then waits for another CPU to wake, and none overlaps with BPF.
    pub fn share_cpu_with(&self, client: u32) -> Result<()> {
        let mut cpus = CpuSet::new();
        cpus.set(sched_getcpu()?)?;
        for pid in [self.server.pid(), client] {
            sched_setaffinity(Pid::from_raw(pid.try_into()?), &cpus)?;
        }
        Ok(())
    }
}
