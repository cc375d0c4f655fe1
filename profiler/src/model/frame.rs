//! A function, script or stand-in that can appear on a stack.

use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use super::Id;

pub type FrameId = Id<Frame>;

/// Text from a target or a file, made safe to print.
///
/// Invalid UTF-8, control characters and the marks that reorder text become `\xNN`, so distinct
/// names stay distinct and no format has to think about NUL, newlines or terminal escapes. Each
/// format still escapes its own delimiters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<str>);

impl Text {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        if let Some(plain) =
            str::from_utf8(bytes).ok().filter(|_| bytes.iter().all(|byte| (b' '..=b'~').contains(byte)))
        {
            return Self(plain.into());
        }
        let mut text = String::with_capacity(bytes.len());
        let escape = |text: &mut String, bytes: &[u8]| {
            for byte in bytes {
                let _ = write!(text, "\\x{byte:02x}");
            }
        };
        for chunk in bytes.utf8_chunks() {
            for c in chunk.valid().chars() {
                if is_unprintable(c) {
                    escape(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes());
                } else {
                    text.push(c);
                }
            }
            escape(&mut text, chunk.invalid());
        }
        Self(text.into())
    }
}

/// Controls, line and paragraph separators, bidirectional overrides, and what XML forbids.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

/// The names are those in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum CallKind {
    Sql,
    Redis,
    Memcached,
    Http,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FrameKind {
    /// A function, method or closure written in PHP.
    Function,
    /// The top-level code of a file or an `eval`; its name is the path.
    Script,
    /// A function of PHP or an extension.
    Internal,
    /// The running opcode, as `<VM>::ZEND_ADD`. Reports drop it unless asked.
    Opcode,
    /// C code, in user space or the kernel.
    Native,
    /// Time off the CPU.
    Wait,
    /// Not code: a [`Pseudo`] frame or a group.
    Label,
    /// What was asked of another server, with its values masked. It is the leaf of a call, or stands just beneath the
    /// leaf of a wait for one. Reports drop it from a wait unless asked.
    Statement(CallKind),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub kind: FrameKind,
    pub name: Text,
    /// Empty where there is no source file. A C frame has its [`Home`](super::CodeLocation) here, and a statement its peer.
    pub file: Text,
    /// The line of the declaration, or 0.
    pub line: u32,
}

impl Frame {
    /// A frame with no source.
    pub fn bare(kind: FrameKind, name: impl AsRef<[u8]>) -> Self {
        Self { kind, name: Text::new(name), file: Text::default(), line: 0 }
    }

    pub fn is_thinned(&self) -> bool {
        !self.has_source() && &*self.name == Pseudo::Thinned.name()
    }
}

pub fn closure_name(file: &Text, line: u32) -> Text {
    Text::new(format!("{{closure:{file}:{line}}}"))
}

/// PHP names an anonymous class `class@anonymous`, a NUL, its file, and a suffix that varies from run
/// to run: `:LINE$COUNTER`, or before 7.4 an address. That becomes `class@anonymous:FILE:LINE`.
pub fn class_name(name: &[u8], line: u32) -> Vec<u8> {
    let Some(nul) = memchr::memchr(0, name) else { return name.to_vec() };
    let base = &name[..nul];
    let place = &name[nul + 1..];
    let is_number = |digits: &[u8]| digits.iter().all(|&byte| byte == b'$' || byte.is_ascii_hexdigit());
    let suffix = memchr::memrchr(b':', place).filter(|&at| is_number(&place[at + 1..]));
    let suffix = suffix.or_else(|| memchr::memmem::rfind(place, b"0x").filter(|&at| is_number(&place[at + 2..])));
    [base, b":", &place[..suffix.unwrap_or(place.len())], format!(":{line}").as_bytes()].concat()
}

/// Frames that stand for something other than a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pseudo {
    /// PHP is starting, or setting up a request, and no script runs yet.
    Startup,
    /// The script has ended: shutdown functions, late destructors and teardown.
    Shutdown,
    /// A PHP process or thread that is in no request, such as a worker accepting a connection.
    OutsidePhp,
    /// The stack was deeper than `--depth`; frames are missing here.
    Truncated,
    /// The walk met memory that it could not read; the outermost frames are missing.
    Incomplete,
    /// C frames are missing here; PHP's are not.
    NativeGap,
    /// A frame whose name never arrived.
    Unknown,
    /// Memory that was in use before tracing began.
    BeforeAttach,
    /// Memory that the heap's counter shows and no probe saw.
    Untraced,
    /// The stack, or the statement, has been dropped to save room.
    Thinned,
}

impl Pseudo {
    pub fn name(self) -> &'static str {
        match self {
            Self::Startup => "[startup]",
            Self::Shutdown => "[shutdown]",
            Self::OutsidePhp => "[outside PHP]",
            Self::Truncated => "[truncated]",
            Self::Incomplete => "[incomplete]",
            Self::NativeGap => "[C frames missing]",
            Self::Unknown => "[unknown]",
            Self::BeforeAttach => "[before attach]",
            Self::Untraced => "[untraced]",
            Self::Thinned => "[thinned]",
        }
    }
}

impl From<Pseudo> for Frame {
    fn from(pseudo: Pseudo) -> Self {
        Self::bare(FrameKind::Label, pseudo.name())
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn text_escapes_what_could_act_and_keeps_the_rest() {
        let text = Text::new(b"App\\caf\xc3\xa9 \xe9\0\n\x1b[2J\xe2\x80\xae");
        assert_eq!(&*text, r"App\café \xe9\x00\x0a\x1b[2J\xe2\x80\xae");
        assert_eq!(Text::new(&*text), text);
    }
}
