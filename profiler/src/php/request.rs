//! The request that a process is serving, read from outside.

use profiler_common::layout::{SG_CONTEXT, SG_METHOD, SG_URI};

use profiler_common::request::{host_address, lsapi_header, lsapi_url, url_address};
use profiler_common::values::{MAX_PRIVATE, SG_COOKIE, SG_QUERY, at};
use profiler_common::wire::{MAX_HOST, MAX_METHOD, MAX_URL};

use super::PhpProcess;
use crate::linux::memory::Memory;
use crate::model::{Method, Text};

/// The parts of a request that are shown only when the user asks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Private {
    pub query: bool,
    pub cookie: bool,
}

impl Private {
    /// The query string and the cookies in a thread's SAPI globals, as far as they are asked for and there.
    pub fn read(self, memory: &Memory, sapi: u64) -> (Option<String>, Option<String>) {
        let field = |offset: u32| {
            let bytes = memory.c_string(memory.get(sapi, offset)?, MAX_PRIVATE)?;
            (!bytes.is_empty()).then(|| Text::new(bytes).to_string())
        };
        (self.query.then(|| field(SG_QUERY)).flatten(), self.cookie.then(|| field(SG_COOKIE)).flatten())
    }
}

/// The path of a process's request; `None` if it isn't serving HTTP, or has a request for each thread.
pub fn current_path(php: &PhpProcess) -> Option<Text> {
    let flags = php.binary.engine(php.id).ok()?.flags;
    let (_, url) = method_and_url(&Memory::open(php.pid).ok()?, flags, php.variable("sapi_globals")?)?;
    Some(path_of(&url))
}

/// From a thread's SAPI globals, as the BPF programs read them; `None` if it isn't serving HTTP.
pub fn method_and_url(memory: &Memory, engine_flags: u32, sapi: u64) -> Option<(Method, Vec<u8>)> {
    let field = |offset: u32| memory.get::<u64>(sapi, offset);
    let method = memory.c_string(field(SG_METHOD)?, MAX_METHOD)?;
    let word = |address| memory.word(address);
    let in_packet = |uri| lsapi_url(lsapi_header(uri, word), word);
    let url = url_address(engine_flags, field(SG_CONTEXT)?, field(SG_URI)?, word, in_packet);
    Some((Method::new(&method), memory.c_string(url, MAX_URL - 1)?))
}

/// Likewise its Host header, or nothing.
pub fn host(memory: &Memory, engine_flags: u32, sapi: u64) -> Vec<u8> {
    let word = |address| memory.word(address);
    memory.c_string(host_address(engine_flags, word(at(sapi, SG_CONTEXT)), word), MAX_HOST).unwrap_or_default()
}

/// The path in a URL or a request line, without the query. One that was too long to be read whole ends in `…`.
pub fn path_of(url: &[u8]) -> Text {
    let before_query = url.split(|&byte| byte == b'?').next().unwrap_or_default();
    let mut words = before_query.split(|&byte| byte == b' ');
    let target =
        if url.starts_with(b"/") { before_query } else { words.clone().nth(1).or(words.next()).unwrap_or_default() };
    // A proxy sends the scheme and host too, and the host can come with a password.
    let after_scheme =
        memchr::memmem::find(target, b"://").filter(|_| !target.starts_with(b"/")).map(|at| &target[at + 3..]);
    let path = after_scheme.map_or(target, |rest| memchr::memchr(b'/', rest).map_or(b"/", |at| &rest[at..]));
    let is_cut = url.len() >= MAX_URL - 1 && target.as_ptr_range().end == url.as_ptr_range().end;
    if is_cut { Text::new([path, "…".as_bytes()].concat()) } else { Text::new(path) }
}

/// A Host header as a browser would write it. A client can send anything there, so what is no host's name is left out.
pub fn host_of(header: &[u8]) -> Text {
    let host = [&b":80"[..], b":443"].iter().find_map(|port| header.strip_suffix(*port)).unwrap_or(header);
    let is_name =
        host.len() <= MAX_HOST && host.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(byte));
    if is_name { Text::new(host.to_ascii_lowercase()) } else { Text::default() }
}

/// [`path_of`], then the pairs of the query that have one of `keys`, in the order of those.
pub fn path_and_keys(url: &[u8], keys: &[String]) -> Text {
    let query = memchr::memchr(b'?', url).map_or(&[][..], |at| &url[at + 1..]);
    let mut pairs: Vec<_> = query.split(|byte| b"&; #".contains(byte)).collect();
    // The last of a URL that was cut may be incomplete.
    pairs.pop_if(|_| url.len() >= MAX_URL - 1);
    // Of a key that is repeated, PHP takes the last.
    let kept = keys.iter().filter_map(|key| {
        pairs.iter().copied().rfind(|pair| pair.split(|&byte| byte == b'=').next() == Some(key.as_bytes()))
    });
    match kept.collect::<Vec<_>>().join(&b'&') {
        query if query.is_empty() => path_of(url),
        query => Text::new([path_of(url).as_bytes(), b"?", &query].concat()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_keys_that_are_asked_for_are_kept() {
        let long = format!("/a?{}&page=12", "x".repeat(super::MAX_URL - 12));
        for (url, route) in [
            ("/a?token=secret&page=2&do=it", "/a?do=it&page=2"),
            ("GET /a?page=1&page=2 HTTP/1.1", "/a?page=2"),
            ("/a?pages=1&xpage=2&x=page=3", "/a"),
            ("/a?page=1;token=secret", "/a?page=1"),
            (&long, "/a"),
        ] {
            assert_eq!(&*super::path_and_keys(url.as_bytes(), &["do".into(), "page".into()]), route, "{url}");
        }
    }

    #[test]
    fn only_a_path_that_is_cut_is_marked() {
        let read = |url: String| super::path_of(&url.as_bytes()[..super::MAX_URL - 1]).to_string();
        let long = "x".repeat(2000);
        assert!(read(format!("/{long}")).ends_with("x…"));
        assert!(read(format!("GET /{long} HTTP/1.1")).ends_with("x…"));
        assert_eq!(read(format!("/a?{long}")), "/a");
    }

    #[test]
    fn only_the_path_is_kept() {
        for url in [
            "/a/b",
            "/a/b?key=secret",
            "GET /a/b HTTP/1.1",
            "GET /a/b?k=v HTTP/1.1",
            "GET http://u:pw@host/a/b HTTP/1.0",
        ] {
            assert_eq!(&*super::path_of(url.as_bytes()), "/a/b", "{url}");
        }
    }
}
