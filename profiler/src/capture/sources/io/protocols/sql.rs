//! The commands of MySQL and of PostgreSQL.

use flate2::{Decompress, FlushDecompress};
use memchr::memmem;
use profiler_common::io::plaintext::USUAL_OVERHEADS;
use profiler_common::io::{Encryption, MAX_MESSAGE, Sent};

use crate::analysis::masking::Dialect;

pub const OTHER_COMMAND: &str = "[other command]";
pub const RESET: &str = "[reset the connection]";
pub const DEALLOCATE: &str = "[free a prepared statement]";
/// A longer MySQL message is sent as several packets.
const LONG_PACKET: usize = 0xff_ffff;

#[derive(Clone, Copy)]
pub struct WireSize {
    pub length: usize,
    pub is_encrypted: bool,
}

/// The start of a statement, as it is on the wire.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WireText {
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SqlCommand {
    Query(WireText),
    /// Only PostgreSQL's client names what it prepares.
    Prepare {
        name: Vec<u8>,
        text: WireText,
    },
    Execute {
        name: Vec<u8>,
    },
    /// A value for an execution that is to come.
    LongData,
    /// A round trip that belongs to a statement, but is no execution of it.
    Part,
    /// One that belongs to no statement.
    Other(&'static str),
    Unanswered,
}

/// `sent` is how many bytes went out.
pub fn read(message: &[u8], sent: WireSize) -> Option<(Dialect, SqlCommand)> {
    let of_postgresql = || postgresql(message, sent).map(|command| (Dialect::PostgreSql, command));
    let of_mysql = mysql(message, sent).or_else(|| compressed_mysql(message, sent));
    of_mysql.map(|command| (Dialect::MySql, command)).or_else(of_postgresql)
}

/// Whether a message begins as a query that is all text does.
pub fn is_text_query(message: &[u8]) -> bool {
    matches!(message, [_, _, _, 0, 0x03, ..] | [b'Q', 0, ..])
}

/// The part of a query's message that has its values, if the message is whole. A prepared statement's number or name
/// differs from one preparation to the next, so that is left out if its text `is_known`.
pub fn query_bytes(message: &[u8], is_known: bool) -> Option<&[u8]> {
    // Of PostgreSQL's message that starts here.
    let end = |start: usize| {
        let length = u32::from_be_bytes(*message.get(start + 1..)?.first_chunk()?);
        Some(start + 1 + length as usize)
    };
    match *message {
        [b'Q', 0, ..] => message.get(..end(0)?),
        [b'P', 0, ..] => message.get(..end(end(0)?)?),
        [b'B', 0, ..] if is_known => message.get(5..end(0)?)?.splitn(3, |&byte| byte == 0).nth(2),
        [b'B', 0, ..] => message.get(..end(0)?),
        [a, b, c, 0, 0x17, ..] if is_known => message.get(9..4 + three_bytes([a, b, c])),
        [a, b, c, 0, 0x03 | 0x17, ..] => message.get(..4 + three_bytes([a, b, c])),
        _ => None,
    }
}

impl WireSize {
    /// Whether a message of this length can be what was sent. A long one goes in pieces.
    fn fits(self, length: usize) -> bool {
        const PIECE: usize = 4096;
        let overheads: &[u32] = if self.is_encrypted { &USUAL_OVERHEADS } else { &[0] };
        overheads.iter().any(|&overhead| length + overhead as usize == self.length)
            || self.length >= PIECE && length + 29 > self.length
    }

    pub fn of(sent: &Sent) -> Self {
        Self { length: sent.length as usize, is_encrypted: sent.encryption != Encryption::None }
    }

    pub fn plain(length: usize) -> Self {
        Self { length, is_encrypted: false }
    }
}

fn text(rest: &[u8], length: usize) -> WireText {
    WireText { bytes: rest[..length.min(rest.len())].to_vec(), is_cut: rest.len() < length }
}

fn three_bytes(bytes: [u8; 3]) -> usize {
    usize::from(bytes[0]) | usize::from(bytes[1]) << 8 | usize::from(bytes[2]) << 16
}

/// A packet is three bytes of length, a sequence number, and then a command.
fn mysql(message: &[u8], sent: WireSize) -> Option<SqlCommand> {
    let (&[a, b, c, 0, command], rest) = message.split_first_chunk()? else { return None };
    let length = three_bytes([a, b, c]);
    if length == 0 || !(sent.fits(length + 4) || length == LONG_PACKET) {
        return None;
    }
    Some(match command {
        0x03 => SqlCommand::Query(text(rest, length - 1)),
        0x16 => SqlCommand::Prepare { name: Vec::new(), text: text(rest, length - 1) },
        0x17 => SqlCommand::Execute { name: Vec::new() },
        0x18 => SqlCommand::LongData,
        // COM_STMT_RESET, COM_SET_OPTION and COM_STMT_FETCH.
        0x1a..=0x1c => SqlCommand::Part,
        // COM_QUIT and COM_STMT_CLOSE.
        0x01 if length == 1 => SqlCommand::Unanswered,
        0x19 if length == 5 => SqlCommand::Unanswered,
        0x02 => SqlCommand::Other("[select a database]"),
        0x0e => SqlCommand::Other("[ping]"),
        0x11 | 0x1f => SqlCommand::Other(RESET),
        0x04..=0x0d => SqlCommand::Other(OTHER_COMMAND),
        _ => return None,
    })
}

/// Its header has the length that it unpacks to as well, or 0 if it isn't packed.
fn compressed_mysql(message: &[u8], sent: WireSize) -> Option<SqlCommand> {
    let (&[a, b, c, 0, d, e, f], packed) = message.split_first_chunk()? else { return None };
    let length = three_bytes([a, b, c]);
    if !sent.fits(length + 7) {
        return None;
    }
    match three_bytes([d, e, f]) {
        0 => mysql(packed, WireSize::plain(length)),
        unpacked => {
            let mut packet = Vec::with_capacity(unpacked.min(MAX_MESSAGE));
            Decompress::new(true).decompress_vec(packed, &mut packet, FlushDecompress::None).ok()?;
            mysql(&packet, WireSize::plain(unpacked))
        }
    }
}

/// A message is a type, four bytes of length that count themselves, and then strings that end in NUL.
fn postgresql(message: &[u8], sent: WireSize) -> Option<SqlCommand> {
    let (&[kind, a, b, c, d], rest) = message.split_first_chunk()?;
    let length = u32::from_be_bytes([a, b, c, d]) as usize;
    let is_alone = sent.fits(length + 1);
    if length < 4 || !(is_alone || length < sent.length) || length >= 1 << 29 {
        return None;
    }
    let mut strings = rest.split(|&byte| byte == 0);
    Some(match kind {
        b'Q' if is_alone && rest.starts_with(b"DEALLOCATE pdo_stmt_") => SqlCommand::Other(DEALLOCATE),
        b'Q' if is_alone && rest.starts_with(b"CLOSE pdo_crsr_") => SqlCommand::Other(DEALLOCATE),
        b'Q' if is_alone && rest.starts_with(b"FETCH ") && memmem::find(rest, b" pdo_crsr_").is_some() => {
            SqlCommand::Part
        }
        b'Q' if is_alone => SqlCommand::Query(text(rest, length.checked_sub(5)?)),
        b'P' => {
            let name = strings.next()?.to_vec();
            let text =
                WireText { bytes: strings.next().unwrap_or_default().to_vec(), is_cut: strings.next().is_none() };
            // A statement that has no name is mostly executed by the same message.
            if name.is_empty() { SqlCommand::Query(text) } else { SqlCommand::Prepare { name, text } }
        }
        b'B' => SqlCommand::Execute { name: strings.nth(1)?.to_vec() },
        // A statement, or the portal of a cursor.
        b'C' if rest.starts_with(b"S") || rest.starts_with(b"P") => SqlCommand::Other(DEALLOCATE),
        b'X' if length == 4 => SqlCommand::Unanswered,
        _ => return None,
    })
}
