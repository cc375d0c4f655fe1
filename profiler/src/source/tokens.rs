//! Splits PHP just far enough to tell where its functions and statements begin and end.

use std::ops::Range;

use logos::{Lexer, Logos};
use memchr::memmem;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(utf8 = false)]
#[logos(skip r"[ \t\r\n]+")]
pub enum TokenKind {
    #[regex("//|#", line_comment)]
    #[token("/*", |lexer| skip_past(lexer, b"*/"))]
    Comment,
    /// A string, or text outside PHP's tags.
    #[regex("['\"`]", quoted)]
    #[regex(r#"<<<[ \t]*["']?[A-Za-z_][A-Za-z0-9_]*"#, heredoc)]
    #[token("?>", |lexer| skip_past(lexer, b"<?"))]
    Literal,
    #[regex(br"[A-Za-z0-9_\x80-\xff]+")]
    Word,
    #[regex(br"\$[A-Za-z0-9_\x80-\xff]+")]
    Variable,
    #[token("(")]
    OpenParenthesis,
    #[regex(r"#?\[")]
    OpenBracket,
    #[regex(r"[)\]]")]
    Close,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(";")]
    Semicolon,
    #[token(",")]
    Comma,
    Other,
}

/// With no comments. `None` if there is no opening tag.
pub fn tokens(code: &[u8]) -> Option<Vec<(TokenKind, Range<usize>)>> {
    let start = memmem::find(code, b"<?")? + 2;
    let mut lexer = TokenKind::lexer(code);
    lexer.bump(start);
    let rest = lexer.spanned().map(|(kind, span)| (kind.unwrap_or(TokenKind::Other), span));
    let all = std::iter::once((TokenKind::Literal, 0..start)).chain(rest);
    Some(all.filter(|(kind, _)| *kind != TokenKind::Comment).collect())
}

fn skip_past(lexer: &mut Lexer<'_, TokenKind>, end: &[u8]) {
    let rest = lexer.remainder();
    lexer.bump(memmem::find(rest, end).map_or(rest.len(), |at| at + end.len()));
}

/// A closing tag ends it too.
fn line_comment(lexer: &mut Lexer<'_, TokenKind>) {
    let rest = lexer.remainder();
    let line = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
    lexer.bump(memmem::find(line, b"?>").unwrap_or(line.len()));
}

fn quoted(lexer: &mut Lexer<'_, TokenKind>) {
    let quote = lexer.slice()[0];
    let rest = lexer.remainder();
    let mut at = 0;
    while let Some(&byte) = rest.get(at).filter(|&&byte| byte != quote) {
        at += if byte == b'\\' { 2 } else { 1 };
    }
    lexer.bump(rest.len().min(at + 1));
}

/// It ends at the first line that begins with its label.
fn heredoc(lexer: &mut Lexer<'_, TokenKind>) {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let label = lexer.slice().rsplit(|byte| !is_letter(byte)).next().unwrap_or_default();
    let rest = lexer.remainder();
    let is_end = |&at: &usize| {
        let before = rest[..at].iter().rfind(|byte| !b" \t".contains(byte));
        before.is_some_and(|byte| b"\r\n".contains(byte)) && !rest.get(at + label.len()).is_some_and(is_letter)
    };
    lexer.bump(memmem::find_iter(rest, label).find(is_end).map_or(rest.len(), |at| at + label.len()));
}
