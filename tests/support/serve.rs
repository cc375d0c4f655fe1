//! Runs `phpbpf serve`, and asks it things with curl.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Process, Scratch, command, phpbpf, run, wait_for};

pub struct Serve {
    pub process: Process,
    /// `HOST:PORT`, or `unix:PATH`.
    pub address: String,
    /// Its working directory.
    pub files: Scratch,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: String,
    pub body: String,
}

impl Serve {
    /// On a free port, unless `flags` has `--listen`. They are split at spaces, and must name a target.
    #[track_caller]
    pub fn start(flags: &str) -> Self {
        let listen = if flags.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        Self::spawn(&mut phpbpf(&format!("serve {listen} {flags}")))
    }

    #[track_caller]
    pub fn spawn(serve: &mut Command) -> Self {
        let files = Scratch::default();
        let process = Process::spawn(serve.current_dir(files.dir()));
        process.wait_for_output("Serving ");
        let stderr = process.stderr();
        let address = stderr.lines().find_map(|line| line.strip_prefix("Serving ")).unwrap();
        Self { address: address.trim_start_matches("http://").trim_end_matches('/').to_owned(), process, files }
    }

    /// `flags` are curl's.
    #[track_caller]
    pub fn ask(&self, path: &str, flags: &[&str]) -> Answer {
        self.ask_as(0, path, flags)
    }

    #[track_caller]
    pub fn ask_as(&self, uid: u32, path: &str, flags: &[&str]) -> Answer {
        let mut curl = command(["curl", "-sSig", "--noproxy", "*", "-H", "Expect:"]);
        curl.uid(uid).gid(uid);
        match self.address.strip_prefix("unix:") {
            Some(socket) => curl.args(["--unix-socket", socket, &format!("http://socket{path}")]),
            None => curl.arg(format!("http://{}{path}", self.address)),
        };
        let response = run(curl.args(flags)).ok();
        let (headers, body) = response.split_once("\r\n\r\n").unwrap();
        Answer { status: headers[9..12].parse().unwrap(), headers: headers.to_owned(), body: body.to_owned() }
    }

    /// The body of what must be a success.
    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let answer = self.ask(path, &[]);
        assert_eq!(answer.status, 200, "{path}: {}\n{}", answer.body, self.process.stderr());
        answer.body
    }

    /// `series` is a name and any labels, as `/metrics` writes them. One that is absent is 0.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let metrics = self.get("/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    #[track_caller]
    pub fn wait_for_metric(&self, series: &str, least: f64) {
        wait_for(series, || match self.metric(series) {
            value if value >= least => Ok(()),
            value => Err(format!("{value} of {least}\n{}", self.process.stderr())),
        });
    }
}
