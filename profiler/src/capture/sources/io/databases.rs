//! What is remembered of each thread's connections to databases, and what that makes of a send on one.

use foldhash::HashMap;

use super::masked::MaskedStatements;
use super::protocols::sql::{self, OTHER_COMMAND, SqlCommand, WireSize, WireText};
use crate::analysis::masking::Dialect;
use crate::bpf::record::RawSend;
use crate::linux::process;
use crate::model::Text;
use crate::php::drivers::Purpose;

/// Of each, for a thread. Past that, they are forgotten.
const MAX_CONNECTIONS: usize = 256;
const MAX_PREPARED: usize = 10_000;
const LONGEST_GOODBYE: usize = 34;
const UNKNOWN_TEXT: &str = "[prepared before the capture]";

#[derive(Debug, PartialEq)]
pub enum SqlStep {
    Query(Text),
    /// It takes time for the statement, and is no execution of it.
    Prepare(Text),
    /// A round trip that is no query.
    Other(&'static str),
    Unanswered,
}

#[derive(Default)]
pub struct Databases {
    threads: HashMap<u32, Connections>,
    pub masked: MaskedStatements,
}

#[derive(Default)]
struct Connections {
    /// By socket, for those whose messages could be read.
    dialects: HashMap<u64, Dialect>,
    prepared: HashMap<(u64, PreparedKey), Text>,
}

#[derive(PartialEq, Eq, Hash)]
enum PreparedKey {
    /// Of a `mysqli_stmt`.
    Handle(u32),
    Name(Vec<u8>),
}

impl Databases {
    /// `None` if it is no message to a database.
    pub fn step(&mut self, raw: &RawSend<'_>, purpose: Purpose) -> Option<SqlStep> {
        let sent = &raw.sent;
        let is_driver = matches!(purpose, Purpose::Connect | Purpose::Prepare | Purpose::Database);
        let known = self.threads.get(&sent.tid).and_then(|thread| thread.dialects.get(&sent.socket)).copied();
        let size = WireSize::of(sent);
        // Other protocols begin with a length too.
        let is_sure = |(dialect, command): &(Dialect, SqlCommand)| {
            is_driver || known == Some(*dialect) || matches!(command, SqlCommand::Unanswered) || is_plain_sql(command)
        };
        let Some((dialect, command)) = sql::read(raw.message, size).filter(is_sure) else {
            let held = self.masked.held(raw, known.unwrap_or(Dialect::Unknown));
            return match (purpose, held) {
                (Purpose::Database, Some(text)) => Some(SqlStep::Query(text)),
                (Purpose::Prepare, Some(text)) => Some(SqlStep::Prepare(text)),
                (Purpose::Database, None) => Some(SqlStep::Other(OTHER_COMMAND)),
                // Under TLS, the end of a connection is too short to be found.
                _ if size.is_encrypted && size.length <= LONGEST_GOODBYE && known.is_some() => {
                    Some(SqlStep::Unanswered)
                }
                _ => None,
            };
        };
        let thread = self.threads.entry(sent.tid).or_default();
        if known != Some(dialect) && command != SqlCommand::Unanswered {
            if thread.dialects.len() == MAX_CONNECTIONS {
                thread.dialects.clear();
            }
            thread.dialects.insert(sent.socket, dialect);
        }
        Some(thread.step(raw, purpose, (dialect, command), &mut self.masked))
    }

    /// The socket is a new one, or gone.
    pub fn reset(&mut self, tid: u32, socket: u64) {
        if let Some(thread) = self.threads.get_mut(&tid)
            && thread.dialects.remove(&socket).is_some()
        {
            thread.prepared.retain(|(on, _), _| *on != socket);
        }
    }

    pub fn forget_ended(&mut self) {
        self.threads.retain(|&tid, _| process::exists(tid));
    }
}

impl Connections {
    fn step(
        &mut self,
        raw: &RawSend<'_>,
        purpose: Purpose,
        (dialect, command): (Dialect, SqlCommand),
        masked: &mut MaskedStatements,
    ) -> SqlStep {
        let sent = &raw.sent;
        // PHP's copy comes first. It is longer, and has none of the values that PDO writes into an emulated statement.
        let held = masked.held(raw, dialect);
        let mut text = |wire: &WireText| held.clone().unwrap_or_else(|| masked.mask(&wire.bytes, dialect, wire.is_cut));
        let key = |name| {
            (sent.socket, if sent.handle == 0 { PreparedKey::Name(name) } else { PreparedKey::Handle(sent.handle) })
        };
        let prepared = |name| held.clone().or_else(|| self.prepared.get(&key(name)).cloned());
        let (name, text) = match command {
            SqlCommand::Prepare { name, text: wire } => (name, text(&wire)),
            SqlCommand::Query(wire) if purpose == Purpose::Prepare => (Vec::new(), text(&wire)),
            SqlCommand::Query(wire) => return SqlStep::Query(text(&wire)),
            SqlCommand::Execute { name } => {
                return SqlStep::Query(prepared(name).unwrap_or_else(|| Text::new(UNKNOWN_TEXT)));
            }
            // It has no answer, so the execution that follows becomes more of the same call.
            SqlCommand::LongData => return held.map_or(SqlStep::Unanswered, SqlStep::Query),
            SqlCommand::Unanswered => return SqlStep::Unanswered,
            SqlCommand::Part => {
                return prepared(Vec::new()).map_or(SqlStep::Other(OTHER_COMMAND), SqlStep::Prepare);
            }
            SqlCommand::Other(label) => return SqlStep::Other(label),
        };
        if self.prepared.len() == MAX_PREPARED {
            self.prepared.clear();
        }
        // A `PDOStatement` keeps its own text.
        if purpose == Purpose::Prepare {
            self.prepared.insert(key(name), text.clone());
        }
        SqlStep::Prepare(text)
    }
}

fn is_plain_sql(command: &SqlCommand) -> bool {
    match command {
        SqlCommand::Query(text) => text.bytes.len() >= 5 && text.bytes[..3].iter().all(u8::is_ascii_alphabetic),
        SqlCommand::Other(label) => label.contains("prepared"),
        _ => false,
    }
}
