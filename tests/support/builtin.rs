//! PHP's built-in server, on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::{PATIENCE, Php, Process, command};

pub struct BuiltIn {
    pub process: Process,
    pub address: SocketAddr,
}

impl BuiltIn {
    /// `router` is a file in `tests/scripts`, which answers every request.
    #[track_caller]
    pub fn start(php: &Php, router: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let process =
            Process::spawn(command(php.words("php")).args(["-S", &address.to_string()]).arg(php.script(router)));
        process.wait_until("the server to listen", || TcpStream::connect(address).is_ok());
        Self { process, address }
    }

    /// The body of a response that must be a success.
    #[track_caller]
    pub fn request(&self, method: &str, uri: &str) -> String {
        let mut stream = TcpStream::connect(self.address).unwrap();
        let mut response = String::new();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("{method} {uri} HTTP/1.0\r\nCookie: session=hunter2\r\nContent-Length: 0\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        let (_, body) = response.split_once("\r\n\r\n").filter(|(head, _)| head.contains(" 200 OK")).expect(&response);
        body.to_owned()
    }
}
