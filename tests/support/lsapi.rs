//! Just enough of LiteSpeed's protocol for one GET.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

const BEGIN_REQUEST: u8 = 1;
const RESPONSE_STREAM: u8 = 4;
const RESPONSE_END: u8 = 5;
const HEADER: usize = 44;
/// The lengths and places of the usual HTTP headers, of which it sends none.
const HEADER_INDEX: [u8; 152] = [0; 152];
const END_OF_LIST: [u8; 4] = [0; 4];

/// Runs `script` for `uri`, as the server does after a rewrite to `/index.php`, and gives the response's body.
#[track_caller]
pub fn lsapi(socket: &Path, script: &Path, uri: &str) -> String {
    let mut stream = UnixStream::connect(socket).unwrap();
    stream.set_read_timeout(Some(super::PATIENCE)).unwrap();
    stream.write_all(&request(script.to_str().unwrap(), uri)).unwrap();
    let mut body = Vec::new();
    loop {
        let mut header = [0; 8];
        stream.read_exact(&mut header).unwrap();
        let mut content = vec![0; u32::from_le_bytes(header[4..].try_into().unwrap()) as usize - header.len()];
        stream.read_exact(&mut content).unwrap();
        match header[2] {
            RESPONSE_STREAM => body.extend(content),
            RESPONSE_END => return String::from_utf8(body).unwrap(),
            _ => {}
        }
    }
}

fn request(script: &str, uri: &str) -> Vec<u8> {
    let variables = [
        ("SCRIPT_FILENAME", script),
        ("SCRIPT_NAME", "/index.php"),
        ("QUERY_STRING", uri.split_once('?').map_or("", |(_, query)| query)),
        ("REQUEST_METHOD", "GET"),
        ("REQUEST_URI", uri),
    ];
    let mut packet = vec![0; HEADER];
    packet.extend(END_OF_LIST);
    let places = variables.map(|(name, value)| {
        packet.extend([name, value].into_iter().flat_map(|text| (text.len() as u16 + 1).to_be_bytes()));
        packet.extend(name.bytes().chain([0]));
        let place = packet.len();
        packet.extend(value.bytes().chain([0]));
        place
    });
    packet.extend(END_OF_LIST);
    packet.resize(packet.len().next_multiple_of(8), 0);
    packet.extend(HEADER_INDEX);

    let fields = [packet.len(), 0, 0, places[0], places[1], places[2], places[3], 0, variables.len(), 0];
    let header =
        [b'L', b'S', BEGIN_REQUEST, 0].into_iter().chain(fields.into_iter().flat_map(|n| (n as u32).to_le_bytes()));
    packet.splice(..HEADER, header);
    packet
}
