//! A receiver on loopback, which keeps each request and answers as it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use nix::sys::socket::{self, Backlog, Shutdown};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone)]
pub enum Answer {
    Accept,
    /// A status with any header lines after it, and a body. The profile is not stored.
    Fail(&'static str, Vec<u8>),
    /// The profile is stored, but the client is left waiting.
    Stall,
    /// The connection is closed as the request arrives, with none of it read.
    HangUp,
}

impl Answer {
    pub fn status(head: &'static str) -> Self {
        Self::Fail(head, Vec::new())
    }
}

#[derive(Clone)]
pub struct Request {
    /// The method and the path.
    pub line: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub time: Instant,
    pub is_stored: bool,
    pub is_answered: bool,
}

#[derive(Default)]
struct Log {
    script: VecDeque<Answer>,
    requests: Vec<Request>,
}

pub struct Receiver {
    listener: TcpListener,
    log: Arc<Mutex<Log>>,
}

impl Receiver {
    /// It holds a port, and refuses connections until it [listens](Self::listen).
    pub fn down() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = TcpListener::from(socket.as_fd().try_clone_to_owned().unwrap());
        listener.set_nonblocking(false).unwrap();
        Self { listener, log: Arc::default() }
    }

    /// After the script's answers it accepts everything.
    pub fn answering(script: impl IntoIterator<Item = Answer>) -> Self {
        let receiver = Self::down();
        receiver.log.lock().unwrap().script.extend(script);
        receiver.listen(None);
        receiver
    }

    pub fn listen(&self, tls: Option<Arc<ServerConfig>>) {
        socket::listen(&self.listener, Backlog::MAXCONN).unwrap();
        let listener = self.listener.try_clone().unwrap();
        let log = self.log.clone();
        thread::spawn(move || {
            while let Ok((stream, _)) = listener.accept() {
                if log.lock().unwrap().script.pop_front_if(|answer| matches!(answer, Answer::HangUp)).is_some() {
                    let _ = stream.peek(&mut [0]);
                    continue;
                }
                let log = log.clone();
                let tls = tls.clone();
                thread::spawn(move || match tls {
                    Some(tls) => converse(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &log),
                    None => converse(stream, &log),
                });
            }
        });
    }

    pub fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().requests.clone()
    }
}

impl Drop for Receiver {
    /// Ends the thread that accepts.
    fn drop(&mut self) {
        let _ = socket::shutdown(self.listener.as_raw_fd(), Shutdown::Both);
    }
}

/// Serves one connection, until the client leaves.
fn converse(stream: impl Read + Write, log: &Mutex<Log>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = stream.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = lines.collect::<io::Result<Vec<_>>>()?;
        let Some((line, headers)) = head.split_first() else { return Ok(()) };
        let headers = headers.iter().filter_map(|header| header.split_once(": "));
        let headers: BTreeMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        stream.read_exact(&mut body)?;

        let mut log = log.lock().unwrap();
        let answer = log.script.pop_front().unwrap_or(Answer::Accept);
        let line = line.replace(" HTTP/1.1", "");
        let is_stored = !matches!(answer, Answer::Fail(..));
        let is_answered = !matches!(answer, Answer::Stall);
        log.requests.push(Request { line, headers, body, time: Instant::now(), is_stored, is_answered });
        drop(log);
        let (head, body) = match answer {
            Answer::Accept => ("200 OK", Vec::new()),
            Answer::Fail(head, body) => (head, body),
            Answer::Stall | Answer::HangUp => continue,
        };
        let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
        stream.get_mut().flush()?;
    }
}
