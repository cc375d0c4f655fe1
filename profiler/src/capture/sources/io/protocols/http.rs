//! HTTP requests. curl writes one of HTTP/2 in the same form, before it packs it.

use memchr::memmem;

use crate::analysis::masking::request_shape;

pub struct HttpRequest {
    /// `GET api.example.com/users/{n}`
    pub text: String,
    pub is_http2: bool,
    /// In bytes, with its body. `None` if it may have a body of unknown length.
    pub length: Option<u64>,
}

/// `peer` stands for the host if the message doesn't get as far as naming it.
pub fn request(message: &[u8], is_cut: bool, peer: &str) -> Option<HttpRequest> {
    let head = memmem::find(message, b"\r\n\r\n").map(|end| end + 4);
    let mut lines = message.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    let mut words = lines.next()?.splitn(3, |&byte| byte == b' ');
    let method = words.next().filter(|method| (3..=16).contains(&method.len()))?;
    let target =
        words.next().filter(|target| target.starts_with(b"/") || target.starts_with(b"http") || target == b"*")?;
    let version = words.next();
    let has_version = version.map_or(is_cut, |version| matches!(version, b"HTTP/1.0" | b"HTTP/1.1" | b"HTTP/2"));
    if !method.iter().all(u8::is_ascii_uppercase) || !has_version {
        return None;
    }
    // The last line may have been cut.
    lines.next_back();
    let header = |wanted: &[u8]| {
        lines.clone().take_while(|line| !line.is_empty()).find_map(|line| {
            let (name, value) = line.split_at_checked(wanted.len())?;
            name.eq_ignore_ascii_case(wanted).then_some(value.trim_ascii())
        })
    };
    let host = header(b"host:").unwrap_or(if peer.starts_with(['/', '@']) { b"localhost" } else { peer.as_bytes() });
    let body = header(b"content-length:").and_then(|length| str::from_utf8(length).ok()?.parse::<u64>().ok());
    let body = body.or(matches!(method, b"GET" | b"HEAD").then_some(0));
    Some(HttpRequest {
        text: format!("{} {}", String::from_utf8_lossy(method), request_shape(host, target)),
        is_http2: version == Some(b"HTTP/2"),
        length: body.map(|body| body.saturating_add(head.unwrap_or(0) as u64)),
    })
}

/// Whether it asks a proxy for a tunnel, in HTTP or SOCKS, or begins HTTP/2.
pub fn is_setup(message: &[u8]) -> bool {
    message.starts_with(b"CONNECT ") || message.starts_with(b"PRI * HTTP/2") || matches!(message, [1 | 4 | 5, ..])
}
