//! Whether a file is the one that ran. Each test leaves alone what PHP could have done with the file as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::file::{Declaration, SourceFile, Token};
use super::tokens::TokenKind;
use crate::model::{Frame, FrameKind};

/// PHP calls these methods with no line naming them, as it does those that begin with `__` or `offset`.
const IMPLICIT: [&str; 8] = ["count", "current", "getIterator", "key", "next", "rewind", "valid", "loadClass"];
/// A statement with one of these can run a function that it doesn't name.
const INDIRECT: [&str; 6] = ["call_user_func", "call_user_func_array", "foreach", "yield", "new", "eval"];

/// What a profile says of a function or a script.
pub struct Ran<'a> {
    pub frame: &'a Frame,
    /// Its lines that ran, and the names of the functions that each is known to have called.
    pub lines: BTreeMap<u32, BTreeSet<&'a str>>,
}

impl Ran<'_> {
    /// The lines of the function, if it is where it was.
    pub(super) fn declared_in(&self, file: &SourceFile) -> Option<RangeInclusive<u32>> {
        self.declaration(file).map(|declaration| declaration.lines.clone())
    }

    /// The first sign that the file is another.
    pub(super) fn mismatch(&self, file: &SourceFile) -> Option<String> {
        let Frame { name, line: first, .. } = self.frame;
        let declaration = self.declaration(file);
        if declaration.is_none() && self.has_declaration() {
            return Some(format!("{name} isn't declared on line {first}"));
        }
        self.lines.iter().find_map(|(&line, callees)| {
            let is_outside = match declaration {
                Some(declaration) => !declaration.lines.contains(&line),
                None if self.frame.kind == FrameKind::Script => is_in_function(file, line),
                None => false,
            };
            if is_outside {
                return Some(format!("line {line} isn't in {name}"));
            }
            // A script returns on its last line, whatever is there.
            let last_code = file.tokens.last().map_or(0, |token| *token.lines.end());
            if file.tokens_on(line).is_empty() && !(last_code..=file.line_count()).contains(&line) {
                return Some(format!("line {line} has no code"));
            }
            let body = declaration.map_or(&file.tokens[..], |declaration| &file.tokens[declaration.tokens.clone()]);
            let mut callees = callees.iter().filter_map(|callee| own_name(callee));
            callees
                .find(|callee| has_moved(file, body, line, callee))
                .map(|callee| format!("line {line} doesn't call {callee}"))
        })
    }

    /// A property's hook has none, and other profilers don't say where one is.
    fn has_declaration(&self) -> bool {
        self.frame.kind == FrameKind::Function && self.frame.line != 0 && !self.frame.name.contains("::$")
    }

    fn declaration<'f>(&self, file: &'f SourceFile) -> Option<&'f Declaration> {
        if !self.has_declaration() {
            return None;
        }
        let earlier = file.functions.partition_point(|function| *function.lines.start() < self.frame.line);
        let on_line =
            file.functions[earlier..].iter().take_while(|function| *function.lines.start() == self.frame.line);
        let name = own_name(&self.frame.name);
        let is_it = |function: &&Declaration| match (name, function.name) {
            (Some(name), Some(position)) => file.is_word(&file.tokens[position], name),
            (None, None) => true,
            _ => false,
        };
        // A class can give a trait's method another name.
        let is_alias = |_: &&Declaration| file.tokens.iter().any(|token| file.is_word(token, "trait"));
        on_line
            .clone()
            .filter(is_it)
            .max_by_key(|function| *function.lines.end())
            .or_else(|| on_line.take(1).find(is_alias))
    }
}

/// As it is written in a call: with no class or namespace, and nothing that a report has added. A closure has none.
fn own_name(name: &str) -> Option<&str> {
    let plain = name.split('(').next().filter(|_| !name.contains("{closure"))?.trim_end();
    plain.rsplit([':', '\\']).next()
}

fn is_in_function(file: &SourceFile, line: u32) -> bool {
    file.functions.iter().any(|function| *function.lines.start() < line && line < *function.lines.end())
}

/// Whether the body calls a function, but the statement on this line surely doesn't.
fn has_moved(file: &SourceFile, body: &[Token], line: u32, callee: &str) -> bool {
    if callee.starts_with("__") || callee.starts_with("offset") || IMPLICIT.contains(&callee) {
        return false;
    }
    let is_border =
        |token: &Token| matches!(token.kind, TokenKind::Semicolon | TokenKind::OpenBrace | TokenKind::CloseBrace);
    let on_line = file.tokens_on(line);
    let start = file.tokens[..on_line.start].iter().rposition(is_border).map_or(0, |border| border + 1);
    let rest = &file.tokens[on_line.end.saturating_sub(1)..];
    let end = on_line.end.saturating_sub(1) + rest.iter().position(is_border).unwrap_or(rest.len());
    let statement = &file.tokens[start..end.max(start)];

    let names_it = |token: &Token| {
        let text = file.text(token);
        file.is_word(token, callee)
            || token.kind == TokenKind::Literal && memchr::memmem::find(text, callee.as_bytes()).is_some()
    };
    // What a closure's braces cut in two may have its call in the other half.
    let is_cut = statement.iter().filter(|token| !is_border(token)).map(Token::nesting).sum::<i64>() != 0;
    let is_indirect = statement.windows(3).any(|three| three.iter().all(|token| file.text(token) == b"."))
        || statement.iter().any(|token| INDIRECT.iter().any(|word| file.is_word(token, word)))
        || statement.windows(2).any(|pair| pair[1].kind == TokenKind::OpenParenthesis && is_value(&pair[0]));
    let is_called = |pair: &[Token]| pair[1].kind == TokenKind::OpenParenthesis && file.is_word(&pair[0], callee);
    // The first two may be the function's own name.
    !statement.iter().any(names_it) && !is_cut && !is_indirect && body.windows(2).skip(2).any(is_called)
}

fn is_value(token: &Token) -> bool {
    matches!(token.kind, TokenKind::Variable | TokenKind::Close | TokenKind::CloseBrace | TokenKind::Literal)
}
