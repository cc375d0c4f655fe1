//! Splits SQL into words, values and marks.

use logos::{Lexer, Logos};
use memchr::memmem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    MySql,
    PostgreSql,
    Sqlite,
    Unknown,
}

/// How a token starts. Where one ends can depend on the dialect.
#[derive(Clone, Copy, Debug, PartialEq, Logos)]
#[logos(utf8 = false)]
enum Start {
    #[regex(r"[ \t\r\n\x0b\x0c]+")]
    Space,
    #[regex(r"(?-u)[a-zA-Z_\x80-\xff][a-zA-Z0-9_$\x80-\xff]*")]
    Word,
    /// With whatever is joined to it, as in `0xFF` and `1.5e-3`.
    #[regex(r"\.?[0-9]([0-9a-zA-Z_.]|[eE][-+][0-9])*")]
    Number,
    #[regex(r"\?[0-9]*|\$[0-9]+|:[a-zA-Z0-9_]+")]
    Placeholder,
    /// With the prefix of a blob, a character set or escapes.
    #[regex(r"([bBeEnNxX]|[uU]&|_[a-zA-Z0-9]+)?'")]
    SingleQuote,
    #[token("\"")]
    DoubleQuote,
    #[token("`")]
    Backtick,
    #[regex(r"(?-u)\$([a-zA-Z_\x80-\xff][a-zA-Z0-9_\x80-\xff]*)?\$")]
    DollarQuote,
    #[token("--")]
    Dashes,
    #[token("#")]
    Hash,
    #[token("/*")]
    BlockComment,
    #[regex(r"::|[-!$%&()*+,./:;<=>@\[\]^{|}~]")]
    Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Word,
    /// A literal, or a placeholder for one.
    Value,
    DoubleQuoted,
    QuotedName,
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'a> {
    pub token: Token,
    pub text: &'a [u8],
    /// Its position in the whole text.
    start: usize,
    /// White space or a comment comes before it.
    pub is_spaced: bool,
}

/// What has been read of a text.
#[derive(Default)]
struct Lexemes<'a> {
    /// A backslash is taken to escape a quote.
    has_escapes: bool,
    all: Vec<Lexeme<'a>>,
    /// Of the next.
    is_spaced: bool,
    /// The position of the first in quotes, and of the first whose end depends on what a backslash means.
    first_quoted: Option<usize>,
    first_doubtful: Option<usize>,
}

/// Why the rest of a text can't be trusted.
enum Flaw {
    /// A quote or a comment has no end.
    Unclosed,
    /// Something stands where SQL has no such thing.
    Stray,
}

/// The lexemes that can be trusted, and whether those are all.
pub fn lex(text: &[u8], dialect: Dialect, is_cut: bool) -> (Vec<Lexeme<'_>>, bool) {
    let read = |has_escapes| {
        let mut lexemes = Lexemes { has_escapes, ..Lexemes::default() };
        let flaw = lexemes.read(&mut Start::lexer(text), dialect).err();
        (lexemes, flaw)
    };
    let has_escapes = matches!(dialect, Dialect::MySql | Dialect::Unknown);
    let (Lexemes { mut all, first_quoted, first_doubtful, .. }, flaw) = read(has_escapes);
    // A server's settings can give a backslash the other meaning.
    let is_ambiguous =
        first_doubtful.is_some() && matches!(read(!has_escapes), (other, None) if shows_value_of(&all, &other.all));
    // A quote that was left unescaped turns all that follows inside out.
    let last_trusted = match flaw {
        None if !is_cut && !is_ambiguous => return (all, true),
        Some(Flaw::Unclosed) if is_cut => first_doubtful,
        None => first_doubtful,
        Some(_) => first_quoted,
    };
    match last_trusted {
        Some(position) => all.truncate(position + 1),
        // It may be half of a token.
        None if flaw.is_none() => drop(all.pop()),
        None => {}
    }
    (all, false)
}

/// Whether one reading of a text has a word where another has a value.
fn shows_value_of(one: &[Lexeme<'_>], other: &[Lexeme<'_>]) -> bool {
    one.iter().filter(|lexeme| lexeme.token != Token::Value).any(|shown| {
        let around = other[..other.partition_point(|lexeme| lexeme.start <= shown.start)].last();
        around.is_some_and(|around| around.token == Token::Value && shown.start < around.start + around.text.len())
    })
}

impl<'a> Lexemes<'a> {
    fn read(&mut self, lexer: &mut Lexer<'a, Start>, dialect: Dialect) -> Result<(), Flaw> {
        while let Some(start) = lexer.next() {
            let start = start.map_err(|()| Flaw::Stray)?;
            let Some(token) = self.finish(start, lexer, dialect)? else {
                self.is_spaced = true;
                continue;
            };
            self.all.push(Lexeme { token, text: lexer.slice(), start: lexer.span().start, is_spaced: self.is_spaced });
            self.is_spaced = false;
        }
        Ok(())
    }

    /// Moves to the end of a token. `None` for white space and comments.
    fn finish(&mut self, start: Start, lexer: &mut Lexer<'a, Start>, dialect: Dialect) -> Result<Option<Token>, Flaw> {
        let rest = lexer.remainder();
        let (token, length) = match start {
            Start::Space => return Ok(None),
            Start::Word => (Token::Word, 0),
            Start::Number | Start::Placeholder => (Token::Value, 0),
            Start::Symbol => (Token::Symbol, 0),
            Start::SingleQuote => {
                let has_escapes = self.has_escapes || lexer.slice().eq_ignore_ascii_case(b"e'");
                (Token::Value, self.quoted(rest, b'\'', has_escapes)?)
            }
            Start::DoubleQuote => (Token::DoubleQuoted, self.quoted(rest, b'"', self.has_escapes)?),
            Start::Backtick => (Token::QuotedName, self.quoted(rest, b'`', false)?),
            Start::DollarQuote => {
                let tag = lexer.slice();
                (Token::Value, memmem::find(rest, tag).ok_or(Flaw::Unclosed)? + tag.len())
            }
            Start::Hash if dialect == Dialect::PostgreSql => (Token::Symbol, 0),
            Start::Dashes if dialect == Dialect::MySql && rest.first().is_some_and(u8::is_ascii_digit) => {
                (Token::Symbol, 0)
            }
            Start::Hash | Start::Dashes | Start::BlockComment => {
                lexer.bump(comment(start, rest, dialect)?);
                return Ok(None);
            }
        };
        lexer.bump(length);
        Ok(Some(token))
    }

    /// The length of the rest of a quoted text, with its closing quote.
    fn quoted(&mut self, rest: &[u8], quote: u8, has_escapes: bool) -> Result<usize, Flaw> {
        let position = self.all.len();
        if quote != b'`' {
            self.first_quoted.get_or_insert(position);
        }
        let mut at = 0;
        let end = loop {
            match rest.get(at..).unwrap_or_default() {
                [] => break Err(Flaw::Unclosed),
                [b'\\', next, ..] => {
                    if *next == quote {
                        self.first_doubtful.get_or_insert(position);
                    }
                    at += 1 + usize::from(has_escapes);
                }
                [first, second, ..] if *first == quote && *second == quote => at += 2,
                [first, next, ..] if *first == quote && quote != b'`' && next.is_ascii_alphanumeric() => {
                    break Err(Flaw::Stray);
                }
                [first, ..] if *first == quote => break Ok(at + 1),
                _ => at += 1,
            }
        };
        if end.is_err() {
            self.all.push(Lexeme { token: Token::Value, text: b"", start: usize::MAX, is_spaced: self.is_spaced });
        }
        end
    }
}

/// The length of the rest of it. Where a server may take some of it for SQL, a quote in it could open a literal.
fn comment(start: Start, rest: &[u8], dialect: Dialect) -> Result<usize, Flaw> {
    let may_be_mysql = matches!(dialect, Dialect::MySql | Dialect::Unknown);
    let may_be_postgresql = matches!(dialect, Dialect::PostgreSql | Dialect::Unknown);
    let text = match start {
        Start::BlockComment => &rest[..block_comment(rest, may_be_postgresql).ok_or(Flaw::Unclosed)?],
        _ => &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())],
    };
    let may_be_sql = match start {
        Start::BlockComment => may_be_mysql && (text.starts_with(b"!") || text.starts_with(b"M!")),
        Start::Dashes if may_be_mysql && text.first().is_some_and(u8::is_ascii_graphic) => true,
        Start::Hash => may_be_postgresql,
        _ => may_be_postgresql && text.trim_ascii_end().contains(&b'\r'),
    };
    if may_be_sql && text.iter().any(|byte| b"'\"$".contains(byte)) { Err(Flaw::Stray) } else { Ok(text.len()) }
}

/// The length of the rest of it, with its `*/`.
fn block_comment(rest: &[u8], nests: bool) -> Option<usize> {
    let mut depth = 1;
    let mut at = 0;
    while depth > 0 {
        match rest.get(at..at + 2)? {
            b"*/" => depth -= 1,
            b"/*" if nests => depth += 1,
            _ => {
                at += 1;
                continue;
            }
        }
        at += 2;
    }
    Some(at)
}
