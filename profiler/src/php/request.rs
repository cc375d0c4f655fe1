//! The request that a process is serving, read from outside.

use profiler_common::layout::{SG_CONTEXT, SG_METHOD, SG_URI};
use profiler_common::maps::Engine;
use profiler_common::request::url_address;
use profiler_common::values::{MAX_PRIVATE, SG_COOKIE, SG_QUERY};
use profiler_common::wire::MAX_URL;

use super::Found;
use super::memory::Memory;
use crate::profile::Text;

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
pub fn current_path(found: &Found) -> Option<Text> {
    let mut engine = found.binary.engine(found.id).ok().filter(|engine| !engine.has(Engine::THREADED))?;
    engine.relocate(found.bias);
    let memory = Memory::open(found.pid).ok()?;
    let field = |offset: u32| memory.get::<u64>(engine.sapi, offset);
    field(SG_METHOD).filter(|&method| method != 0)?;
    let word = |address| memory.get(address, 0u32).unwrap_or(0);
    let url = memory.c_string(url_address(engine.flags, field(SG_CONTEXT)?, field(SG_URI)?, word), MAX_URL - 1)?;
    Some(path_of(&url))
}

/// The path in a URL or a request line, without the query.
pub fn path_of(url: &[u8]) -> Text {
    let url = url.split(|&byte| byte == b'?').next().unwrap_or_default();
    let mut words = url.split(|&byte| byte == b' ');
    let url = if url.starts_with(b"/") { url } else { words.clone().nth(1).or(words.next()).unwrap_or_default() };
    // A proxy sends the scheme and host too, and the host can come with a password.
    let after_scheme = memchr::memmem::find(url, b"://").filter(|_| !url.starts_with(b"/")).map(|at| &url[at + 3..]);
    Text::new(after_scheme.map_or(url, |rest| memchr::memchr(b'/', rest).map_or(b"/", |at| &rest[at..])))
}

/// [`path_of`], then the pairs of the query that have one of `keys`, in the order of those.
pub fn route_of(url: &[u8], keys: &[String]) -> Text {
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
        let long = format!("/a?{}&page=12", "x".repeat(244));
        for (url, route) in [
            ("/a?token=secret&page=2&do=it", "/a?do=it&page=2"),
            ("GET /a?page=1&page=2 HTTP/1.1", "/a?page=2"),
            ("/a?pages=1&xpage=2&x=page=3", "/a"),
            ("/a?page=1;token=secret", "/a?page=1"),
            (&long, "/a"),
        ] {
            assert_eq!(&*super::route_of(url.as_bytes(), &["do".into(), "page".into()]), route, "{url}");
        }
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
