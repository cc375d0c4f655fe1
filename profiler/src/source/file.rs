//! A file of PHP: its lines, its tokens and its functions.

use std::ops::{Range, RangeInclusive};

use super::tokens::{TokenKind, tokens};
use crate::model::Text;
use crate::model::words::shortened;

/// In characters.
const LONGEST_LINE: usize = 400;
const INCLUDES: [&str; 4] = ["include", "include_once", "require", "require_once"];
/// Stands for what an outline leaves out.
const GAP: &[u8] = "…".as_bytes();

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
    pub is_in_trait: bool,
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
        Some(printable(&self.code[self.span_of(number)?]))
    }

    /// A line of top-level code, with no comment, no function and no string but the path of an `include`. Passwords and
    /// keys are kept there, and a function may never have run. `None` if nothing is left.
    pub fn outline(&self, number: u32) -> Option<Text> {
        let line = self.span_of(number)?;
        let on_line = self.tokens_on(number);
        let includes = |token: &Token| INCLUDES.iter().any(|word| self.is_word(token, word));
        let mut kept = Vec::new();
        let mut end = line.start;
        let mut is_path = false;
        for (index, token) in on_line.clone().zip(&self.tokens[on_line]).take(LONGEST_LINE) {
            let gap = self.code.get(end..token.span.start).unwrap_or_default();
            kept.extend(gap.iter().take_while(|byte| byte.is_ascii_whitespace()));
            end = token.span.end;
            is_path = includes(token) || is_path && token.kind != TokenKind::Semicolon;
            let text = self.text(token);
            match token.kind {
                _ if self.functions.iter().any(|function| function.tokens.contains(&index)) => {
                    kept.truncate(kept.trim_ascii_end().strip_suffix(GAP).map_or(kept.len(), <[u8]>::len));
                    kept.extend(GAP);
                }
                TokenKind::Literal if text == b"<?" || is_path && token.lines.start() == token.lines.end() => {
                    kept.extend(text)
                }
                TokenKind::Literal => kept.extend([b"'", GAP, b"'"].concat()),
                _ => kept.extend(text),
            }
        }
        Some(printable(&kept)).filter(|text| !text.is_empty())
    }

    fn span_of(&self, number: u32) -> Option<Range<usize>> {
        let start = *self.line_starts.get((number as usize).checked_sub(1)?)?;
        Some(start..self.line_starts.get(number as usize).copied().unwrap_or(self.code.len()))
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
        let mut trait_depth = None;
        for (index, token) in self.tokens.iter().enumerate() {
            depth += token.nesting();
            if self.is_word(token, "trait")
                && self.tokens.get(index + 1).is_some_and(|name| name.kind == TokenKind::Word)
            {
                trait_depth = Some(depth);
            } else if token.kind == TokenKind::CloseBrace && trait_depth == Some(depth) {
                trait_depth = None;
            }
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
                functions.push(Declaration { is_in_trait: trait_depth.is_some(), ..declaration });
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
        let declaration =
            Declaration { name, tokens: index..index + 1, lines: token.lines.clone(), is_in_trait: false };
        (opening.kind == TokenKind::OpenParenthesis).then_some(declaration)
    }
}

fn printable(line: &[u8]) -> Text {
    let parts: Vec<_> = line.trim_ascii_end().split(|&byte| byte == b'\t').collect();
    Text::new(shortened(&Text::new(parts.join(&b"    "[..])), LONGEST_LINE))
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
