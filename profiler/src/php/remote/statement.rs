//! What a thread that isn't running has asked of another server, from the arguments of its innermost calls.

use profiler_common::io::MAX_STATEMENT;
use profiler_common::io::driver::{self, Driver, SQLITE_STATEMENT_WORDS, starts_statement};
use profiler_common::values::{TYPE_STRING, ValueLayout};

use super::ThreadState;
use crate::analysis::masking::{Dialect, key_shape, mask_sql, redis_command, request_shape, url_shape};
use crate::linux::memory::{Memory, is_pointer};
use crate::model::{CallKind, FrameKind, Text};
use crate::php::drivers;
use crate::php::values::{Value, Values, string_start};

/// curl's handle has the parts of its URL within this many words, at a place that varies by version.
const CURL_WORDS: usize = 1024;
const PDO_WORDS: usize = 24;
const MAX_URL_PART: usize = 1024;

struct Reader<'a> {
    memory: &'a Memory,
    layout: ValueLayout,
}

/// Masked. `None` if the thread is in no call that keeps its text.
pub fn statement(memory: &Memory, layout: ValueLayout, thread: &ThreadState) -> Option<(CallKind, Text)> {
    let reader = Reader { memory, layout };
    let mut frames = thread.frames.iter().map(|(frame, _)| frame).zip(thread.addresses.iter().copied()).rev();
    let (leaf, frame) = frames.next().filter(|(leaf, address)| leaf.kind == FrameKind::Internal && *address != 0)?;
    if let Some(driver) = drivers::named(&leaf.name).filter(|driver| !driver.has(Driver::WRITES | Driver::CURL)) {
        return Some((CallKind::Sql, reader.sql(&leaf.name, driver, frame)?));
    }
    let first = || reader.argument(frame, 1);
    let (kind, text) = match leaf.name.split_once("::").unwrap_or(("", &leaf.name)) {
        ("Redis", "rawCommand" | "rawcommand") => {
            (CallKind::Redis, redis_command(&[&first()?, &reader.argument(frame, 2).unwrap_or_default()])?)
        }
        ("Redis" | "RedisCluster", method) => (
            CallKind::Redis,
            redis_command(&Vec::from_iter([method.as_bytes()].into_iter().chain(first().as_deref())))?,
        ),
        ("Memcached", method) => {
            let key = first().filter(|_| !method.contains("Sasl") && !method.contains("Server"));
            (CallKind::Memcached, key.map_or(method.to_owned(), |key| format!("{method} {}", key_shape(&key))))
        }
        ("", "curl_exec") => (CallKind::Http, reader.curl_url(frame)?),
        ("", "file_get_contents" | "fopen" | "file" | "readfile" | "copy" | "get_headers") => {
            (CallKind::Http, url_shape(&first()?)?)
        }
        _ => {
            let (_, frame) = frames
                .find(|(caller, _)| caller.name.starts_with("Predis\\") && caller.name.ends_with("::executeCommand"))?;
            (CallKind::Redis, reader.predis_command(frame)?)
        }
    };
    Some((kind, Text::new(text)))
}

impl Reader<'_> {
    fn word(&self) -> impl Fn(u64) -> u64 {
        |address| self.memory.word(address)
    }

    /// The start of a `zend_string`, and whether there is more.
    fn string(&self, string: u64) -> Option<(Vec<u8>, bool)> {
        let (bytes, length) = string_start(self.memory, string, MAX_STATEMENT as u64)?;
        Some((bytes, length > MAX_STATEMENT as u64))
    }

    /// Its type and its value.
    fn zval(&self, frame: u64, position: i16) -> (u32, u64) {
        self.layout.resolve(driver::argument(&self.layout, frame, position, self.word()), self.word())
    }

    /// If it is a string.
    fn argument(&self, frame: u64, position: i16) -> Option<Vec<u8>> {
        let (TYPE_STRING, string) = self.zval(frame, position) else { return None };
        self.string(string).map(|(bytes, _)| bytes)
    }

    fn sql(&self, function: &str, driver: Driver, frame: u64) -> Option<Text> {
        let (text, is_cut) = if driver.has(Driver::SQLITE_STATEMENT | Driver::SQLITE_RESULT) {
            let pointers =
                self.memory.words(driver.sqlite_statement(frame, self.word()), SQLITE_STATEMENT_WORDS as usize);
            let text = pointers.into_iter().find(|&pointer| starts_statement(self.memory.word(pointer)))?;
            let text = self.memory.c_string(text, MAX_STATEMENT)?;
            let is_cut = text.len() == MAX_STATEMENT;
            (text, is_cut)
        } else {
            self.string(driver.text(&self.layout, frame, self.word()))?
        };
        let dialect = match function {
            _ if function.starts_with("mysqli") => Dialect::MySql,
            _ if function.starts_with("pg_") => Dialect::PostgreSql,
            _ if driver.is_sqlite(frame, self.word()) => Dialect::Sqlite,
            _ => self.pdo_dialect(driver, frame).unwrap_or(Dialect::Unknown),
        };
        Some(Text::new(mask_sql(&text, dialect, is_cut)))
    }

    /// A `pdo_stmt_t` points to its `pdo_dbh_t`, that to its `pdo_driver_t`, and that begins with its name and the name's
    /// length. The places vary by version.
    fn pdo_dialect(&self, driver: Driver, frame: u64) -> Option<Dialect> {
        let pointers = |structure| self.memory.words(structure, PDO_WORDS).into_iter().filter(|&word| is_pointer(word));
        let named = |candidate: u64| {
            let [name, 5] = self.memory.get::<[u64; 2]>(candidate, 0u32)? else { return None };
            match &self.memory.c_string(name, 6)?[..] {
                b"mysql" => Some(Dialect::MySql),
                b"pgsql" => Some(Dialect::PostgreSql),
                _ => None,
            }
        };
        let of_connection = |connection| pointers(connection).find_map(named);
        let own = driver::own_structure(frame, self.word());
        if driver.has(Driver::PDO) {
            of_connection(self.memory.word(own))
        } else {
            pointers(own).find_map(of_connection)
        }
    }

    /// From curl's `struct urlpieces`: the scheme, the host and the port, and four words later the path.
    fn curl_url(&self, frame: u64) -> Option<String> {
        let handle = driver::curl_structure(&self.layout, frame, self.word());
        let text = |pointer: u64| is_pointer(pointer).then(|| self.memory.c_string(pointer, MAX_URL_PART))?;
        self.memory.words(self.memory.word(handle), CURL_WORDS).windows(7).find_map(|pieces| {
            let usual_port: &[u8] = match &text(pieces[0])?[..] {
                b"http" => b"80",
                b"https" => b"443",
                _ => return None,
            };
            let path = text(pieces[6]).filter(|path| path.starts_with(b"/"))?;
            let port = text(pieces[2]).filter(|port| port != usual_port);
            Some(request_shape(&Vec::from_iter([text(pieces[1])?].into_iter().chain(port)).join(&b':'), &path))
        })
    }

    /// From the command's object, whose first property is its arguments. Predis 1 names a class otherwise than its command.
    fn predis_command(&self, frame: u64) -> Option<String> {
        let command = Values::new(self.memory, self.layout).zval(self.layout.slot(frame, 0))?;
        let Value::Object { class, properties, .. } = command else { return None };
        let name = class.rsplit('\\').next()?.trim_end_matches('_');
        let key = properties.iter().find_map(|property| match &property.value {
            Value::Array { entries, .. } => entries.first(),
            _ => None,
        });
        let key = key.and_then(|key| if let Value::String { value, .. } = &key.value { Some(&**value) } else { None });
        let command = redis_command(&Vec::from_iter([name].into_iter().chain(key).map(str::as_bytes)))?;
        Some(if name.bytes().any(|letter| letter.is_ascii_lowercase()) { name.to_owned() } else { command })
    }
}
