//! Just enough FastCGI for GETs.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

/// What every request carries.
pub const COOKIE: &str = "sid=cookie-secret";

const BEGIN_REQUEST: u8 = 1;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDIN: u8 = 5;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;
const RESPONDER: u8 = 1;

/// Runs `script` for `uri`, which may have a query, and gives the body of a response that must be a success.
#[track_caller]
pub fn fastcgi(socket: &Path, script: &Path, uri: &str) -> String {
    let response = exchange(socket, script.to_str().unwrap(), uri).expect("a FastCGI response");
    let (headers, body) = response.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no headers in {response:?}"));
    assert!(!headers.contains("Status: ") && !body.contains("Fatal error"), "{}: {response}", script.display());
    body.to_owned()
}

/// The whole response, whatever it is.
pub fn exchange(socket: &Path, script: &str, uri: &str) -> io::Result<String> {
    receive(&mut send(socket, &request(script, uri, false))?)
}

/// Sends all the requests at once on one connection, so that the worker never waits for the next.
#[track_caller]
pub fn back_to_back(socket: &Path, script: &Path, uri: &str, count: usize) {
    let requests = request(script.to_str().unwrap(), uri, true).repeat(count);
    let mut stream = send(socket, &requests).unwrap();
    for _ in 0..count {
        receive(&mut stream).unwrap();
    }
}

fn request(script: &str, uri: &str, keeps_connection: bool) -> Vec<u8> {
    let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
    let mut params = Vec::new();
    for (name, value) in [
        ("REQUEST_METHOD", "GET"),
        ("SCRIPT_FILENAME", script),
        ("SCRIPT_NAME", path),
        ("REQUEST_URI", uri),
        ("QUERY_STRING", query),
        ("HTTP_COOKIE", COOKIE),
        ("REDIRECT_STATUS", "200"),
    ] {
        params.extend([name, value].into_iter().flat_map(|text| (text.len() as u32 | 1 << 31).to_be_bytes()));
        params.extend(name.bytes().chain(value.bytes()));
    }
    let mut request = Vec::new();
    let begin = [0, RESPONDER, keeps_connection.into(), 0, 0, 0, 0, 0];
    for (kind, content) in [(BEGIN_REQUEST, &begin[..]), (PARAMS, &params), (PARAMS, &[]), (STDIN, &[])] {
        let [high, low] = (content.len() as u16).to_be_bytes();
        request.extend([1, kind, 0, 1, high, low, 0, 0].iter().chain(content));
    }
    request
}

fn send(socket: &Path, requests: &[u8]) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(super::PATIENCE))?;
    stream.write_all(requests)?;
    Ok(stream)
}

fn receive(stream: &mut UnixStream) -> io::Result<String> {
    let mut response = Vec::new();
    loop {
        let mut header = [0; 8];
        stream.read_exact(&mut header)?;
        let length = usize::from(u16::from_be_bytes([header[4], header[5]]));
        let mut content = vec![0; length + usize::from(header[6])];
        stream.read_exact(&mut content)?;
        match header[1] {
            STDOUT => response.extend(&content[..length]),
            STDERR => eprintln!("{}", String::from_utf8_lossy(&content[..length])),
            END_REQUEST => return Ok(String::from_utf8_lossy(&response).into_owned()),
            _ => {}
        }
    }
}
