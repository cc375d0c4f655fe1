//! The commands of Redis and of Memcached.

use crate::analysis::masking::{key_shape, redis_command};

/// A pipeline's text names this many of its different commands.
const NAMED_COMMANDS: usize = 4;
const PIPELINE: &str = "pipeline: ";
const MORE: &str = "…";
/// No more of a command's arguments are needed to find its key.
const ARGUMENTS: usize = 4;

/// Memcached's commands in text, with the position of the key; 0 for none.
const TEXT_COMMANDS: [(&str, usize); 17] = [
    ("get", 1),
    ("gets", 1),
    ("set", 1),
    ("add", 1),
    ("replace", 1),
    ("append", 1),
    ("prepend", 1),
    ("cas", 1),
    ("delete", 1),
    ("incr", 1),
    ("decr", 1),
    ("touch", 1),
    ("gat", 2),
    ("gats", 2),
    ("flush_all", 0),
    ("version", 0),
    ("stats", 0),
];
/// The same in binary, with their opcodes.
const BINARY_COMMANDS: [(&str, &[u8]); 15] = [
    ("get", &[0x00, 0x09, 0x0c, 0x0d]),
    ("set", &[0x01, 0x11]),
    ("add", &[0x02, 0x12]),
    ("replace", &[0x03, 0x13]),
    ("delete", &[0x04, 0x14]),
    ("incr", &[0x05, 0x15]),
    ("decr", &[0x06, 0x16]),
    ("append", &[0x0e, 0x19]),
    ("prepend", &[0x0f, 0x1a]),
    ("touch", &[0x1c]),
    ("gat", &[0x1d, 0x1e, 0x23, 0x24]),
    ("flush_all", &[0x08, 0x18]),
    ("version", &[0x0b]),
    ("stats", &[0x10]),
    ("sasl", &[0x20, 0x21, 0x22]),
];
const BINARY_MAGIC: u8 = 0x80;
const BINARY_HEADER: usize = 24;
const BINARY_NOOP: u8 = 0x0a;
const BINARY_QUIT: u8 = 0x07;

/// `GET user:{n}`. Several commands in one message are a pipeline.
pub fn redis(mut message: &[u8]) -> Option<String> {
    let mut commands = std::iter::from_fn(|| {
        let arguments = redis_arguments(&mut message)?;
        redis_command(&arguments)
    });
    let first = commands.next()?;
    Some(commands.fold(first, |text, command| pipeline(&text, &command)))
}

/// The text of commands that were sent with no wait for an answer between them.
pub fn pipeline(earlier: &str, later: &str) -> String {
    let mut commands: Vec<&str> = Vec::new();
    for command in [earlier, later].into_iter().flat_map(|text| text.trim_start_matches(PIPELINE).split("; ")) {
        let command = if commands.len() < NAMED_COMMANDS || commands.contains(&command) { command } else { MORE };
        if !commands.contains(&command) {
            commands.push(command);
        }
    }
    format!("{PIPELINE}{}", commands.join("; "))
}

/// Takes an array of strings off `rest`, and gives the first few. Of one that is cut, it gives those that are whole.
fn redis_arguments<'a>(rest: &mut &'a [u8]) -> Option<Vec<&'a [u8]>> {
    let count = redis_number(rest, b'*')?;
    let mut arguments = Vec::new();
    for _ in 0..count {
        let argument = redis_number(rest, b'$').and_then(|length| rest.split_at_checked(length));
        let Some((argument, after)) =
            argument.and_then(|(argument, after)| Some((argument, after.strip_prefix(b"\r\n")?)))
        else {
            *rest = &[];
            break;
        };
        *rest = after;
        arguments.extend((arguments.len() < ARGUMENTS).then_some(argument));
    }
    Some(arguments)
}

fn redis_number(rest: &mut &[u8], mark: u8) -> Option<usize> {
    let after_mark = rest.strip_prefix(&[mark])?;
    let (digits, after) = after_mark.split_at(after_mark.iter().take_while(|byte| byte.is_ascii_digit()).count());
    *rest = after.strip_prefix(b"\r\n")?;
    str::from_utf8(digits).ok()?.parse().ok()
}

pub enum MemcachedMessage {
    /// `get user:{n}`. Of several keys, it has the first.
    Command(String),
    /// It only ends a list of keys, or the connection.
    Ending,
}

/// Its text has no mark that another protocol can't have, so the caller must have a reason to expect it.
pub fn memcached(message: &[u8]) -> Option<MemcachedMessage> {
    let command = |name: &str, key: Option<&[u8]>| {
        MemcachedMessage::Command(key.map_or(name.to_owned(), |key| format!("{name} {}", key_shape(key))))
    };
    if let &[BINARY_MAGIC, opcode, high, low, extras, ..] = message {
        if [BINARY_NOOP, BINARY_QUIT].contains(&opcode) {
            return Some(MemcachedMessage::Ending);
        }
        let (name, _) = BINARY_COMMANDS.iter().find(|(_, opcodes)| opcodes.contains(&opcode))?;
        let key = message.get(BINARY_HEADER + usize::from(extras)..)?.get(..u16::from_be_bytes([high, low]).into())?;
        return Some(command(name, Some(key).filter(|key| !key.is_empty() && *name != "sasl")));
    }
    let line = message.split(|&byte| byte == b'\r').next()?;
    let mut words = line.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
    let first = words.next()?;
    if first == b"quit" {
        return Some(MemcachedMessage::Ending);
    }
    let &(name, position) = TEXT_COMMANDS.iter().find(|(name, _)| name.as_bytes() == first)?;
    Some(command(name, position.checked_sub(1).and_then(|index| words.nth(index))))
}
