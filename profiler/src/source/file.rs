//! A file of PHP: its lines, its tokens and its functions.

use std::ops::{Range, RangeInclusive};

use super::tokens::{TokenKind, tokens};
use crate::model::Text;
use crate::model::words::shortened;

/// In characters.
const LONGEST_LINE: usize = 400;

pub struct SourceFile {
    code: Vec<u8>,
    line_starts: Vec<usize>,
    pub tokens: Vec<Token>,
    /// In the order in which they begin.
    pub functions: Vec<Declaration>,
}

pub struct Token {
    pub kind: TokenKind,
    pub span: Range<usize>,
    pub lines: RangeInclusive<u32>,
}

pub struct Declaration {
    /// Positions among the tokens. A closure has no name.
    pub name: Option<usize>,
    pub tokens: Range<usize>,
    /// From the word `function` or `fn`, which is where PHP takes it to begin.
    pub lines: RangeInclusive<u32>,
}

impl SourceFile {
    /// `None` unless it has PHP in it.
    pub fn new(code: Vec<u8>) -> Option<Self> {
        let breaks = memchr::memchr2_iter(b'\n', b'\r', &code).filter(|&at| !code[at..].starts_with(b"\r\n"));
        let line_starts: Vec<_> = std::iter::once(0).chain(breaks.map(|at| at + 1)).collect();
        let line_of = |offset: usize| line_starts.partition_point(|&start| start <= offset) as u32;
        let token = |(kind, span): (_, Range<usize>)| Token {
            kind,
            lines: line_of(span.start)..=line_of(span.end.saturating_sub(1)),
            span,
        };
        let tokens = tokens(&code)?.into_iter().map(token).collect();
        let mut file = Self { code, line_starts, tokens, functions: Vec::new() };
        file.functions = file.declarations();
        Some(file)
    }

    pub fn line_count(&self) -> u32 {
        self.line_starts.len() as u32
    }

    /// They count from 1.
    pub fn line(&self, number: u32) -> Option<Text> {
        let start = *self.line_starts.get((number as usize).checked_sub(1)?)?;
        let end = self.line_starts.get(number as usize).copied().unwrap_or(self.code.len());
        let parts: Vec<_> = self.code[start..end].trim_ascii_end().split(|&byte| byte == b'\t').collect();
        Some(Text::new(shortened(&Text::new(parts.join(&b"    "[..])), LONGEST_LINE)))
    }

    pub fn text(&self, token: &Token) -> &[u8] {
        &self.code[token.span.clone()]
    }

    /// PHP ignores the case of keywords and of functions' names.
    pub fn is_word(&self, token: &Token, word: &str) -> bool {
        token.kind == TokenKind::Word && self.text(token).eq_ignore_ascii_case(word.as_bytes())
    }

    /// The positions of those that lie on a line, in part or whole.
    pub fn tokens_on(&self, line: u32) -> Range<usize> {
        let start = self.tokens.partition_point(|token| *token.lines.end() < line);
        start..self.tokens.partition_point(|token| *token.lines.start() <= line)
    }

    fn declarations(&self) -> Vec<Declaration> {
        let mut functions = Vec::<Declaration>::new();
        // Of those that have begun and not ended: each one's position, its depth in brackets, and whether it is an `fn`.
        let mut open = Vec::<(usize, i64, bool)>::new();
        let mut depth = 0;
        for (index, token) in self.tokens.iter().enumerate() {
            depth += token.nesting();
            let ends = |&mut (_, own_depth, is_arrow): &mut (usize, i64, bool)| match token.kind {
                _ if depth != own_depth => depth < own_depth,
                TokenKind::Semicolon => true,
                TokenKind::Comma => is_arrow,
                TokenKind::CloseBrace => !is_arrow,
                _ => false,
            };
            while let Some((position, ..)) = open.pop_if(ends) {
                let function = &mut functions[position];
                function.tokens.end = index + 1;
                function.lines = *function.lines.start()..=*token.lines.end();
            }
            if let Some(declaration) = self.declaration_at(index) {
                open.push((functions.len(), depth, self.is_word(token, "fn")));
                functions.push(declaration);
            }
        }
        functions
    }

    /// As far as its first token.
    fn declaration_at(&self, index: usize) -> Option<Declaration> {
        let token = &self.tokens[index];
        if !self.is_word(token, "function") && !self.is_word(token, "fn") {
            return None;
        }
        let is_member =
            self.code[..token.span.start].ends_with(b"->") || self.code[..token.span.start].ends_with(b"::");
        let mut next = self.tokens.iter().enumerate().skip(index + 1).filter(|(_, next)| self.text(next) != b"&");
        let (position, first) = next.next().filter(|_| !is_member)?;
        let name = (first.kind == TokenKind::Word).then_some(position);
        let opening = if name.is_some() { next.next()?.1 } else { first };
        let declaration = Declaration { name, tokens: index..index + 1, lines: token.lines.clone() };
        (opening.kind == TokenKind::OpenParenthesis).then_some(declaration)
    }
}

impl Token {
    /// How it changes the depth in brackets of any kind.
    pub fn nesting(&self) -> i64 {
        match self.kind {
            TokenKind::OpenParenthesis | TokenKind::OpenBracket | TokenKind::OpenBrace => 1,
            TokenKind::Close | TokenKind::CloseBrace => -1,
            _ => 0,
        }
    }
}
