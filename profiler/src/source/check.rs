//! Whether a file is the one that ran. Each test leaves alone what PHP could have done with the file as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::file::{Declaration, SourceFile, Token};
use super::tokens::TokenKind;
use crate::model::{Frame, FrameKind};

/// PHP calls these with no line naming them.
static IMPLICIT: LazyLock<Regex> = LazyLock::new(|| {
    let methods = "__|offset|(?:count|current|getIterator|key|next|rewind|valid|loadClass)$";
    Regex::new(&format!("^(?:{methods}|spl_autoload|shell_exec$|exit$|.*handler$)")).expect("the pattern is fixed")
});
/// A statement with one of these can run a function that it doesn't name.
const INDIRECT: [&str; 6] = ["call_user_func", "call_user_func_array", "foreach", "yield", "new", "eval"];
/// In tokens.
const LONGEST_STATEMENT: usize = 1000;

/// What a profile says of a function or a script.
pub struct Ran<'a> {
    pub frame: &'a Frame,
    /// Its lines that ran, and the functions that each is known to have called.
    pub lines: BTreeMap<u32, BTreeSet<Callee<'a>>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Callee<'a> {
    pub name: &'a str,
    pub is_built_in: bool,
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
            let missing = callees.iter().find(|callee| is_missing(file, body, line, callee))?;
            Some(format!("line {line} doesn't call {}", missing.name))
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
        let alias = on_line.clone().find(|function| function.is_in_trait);
        on_line.filter(is_it).max_by_key(|function| *function.lines.end()).or(alias)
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

/// Whether the statement on a line surely doesn't call a function.
fn is_missing(file: &SourceFile, body: &[Token], line: u32, Callee { name, is_built_in }: &Callee<'_>) -> bool {
    let Some(callee) = own_name(name).filter(|callee| !IMPLICIT.is_match(callee)) else { return false };
    let Some(statement) = statement_on(file, line) else { return false };

    let names_it = |token: &Token| {
        let text = file.text(token);
        file.is_word(token, callee)
            || token.kind == TokenKind::Literal && memchr::memmem::find(text, callee.as_bytes()).is_some()
    };
    // What a closure's braces cut in two may have its call in the other half.
    let is_cut = statement.iter().filter(|token| !is_border(token)).map(Token::nesting).sum::<i64>() != 0;
    let spells = |tokens: &[Token], letters: &[u8]| tokens.iter().map(|token| file.text(token)).eq(letters.chunks(1));
    let is_indirect = statement.windows(3).any(|three| spells(three, b"..."))
        || statement.iter().any(|token| INDIRECT.iter().any(|word| file.is_word(token, word)))
        || statement
            .windows(2)
            .any(|pair| spells(pair, b"|>") || pair[1].kind == TokenKind::OpenParenthesis && is_value(&pair[0]));
    if statement.iter().any(names_it) || is_cut || is_indirect {
        return false;
    }
    // PHP runs the user's functions unasked, as autoloaders and handlers, but a built-in only if the code names it.
    if *is_built_in && !name.contains("::") {
        let is_renamed = |pair: &[Token]| file.is_word(&pair[0], callee) && file.is_word(&pair[1], "as");
        return !file.tokens.windows(2).any(is_renamed);
    }
    let is_called = |pair: &[Token]| pair[1].kind == TokenKind::OpenParenthesis && file.is_word(&pair[0], callee);
    // The first two may be the function's own name.
    body.windows(2).skip(2).any(is_called)
}

/// With any other that shares the line. `None` for one that is too long to look through for each of its calls.
fn statement_on(file: &SourceFile, line: u32) -> Option<&[Token]> {
    let on_line = Some(file.tokens_on(line)).filter(|on_line| (1..LONGEST_STATEMENT).contains(&on_line.len()))?;
    let before = file.tokens[..on_line.start].iter().rev().take_while(|token| !is_border(token));
    let after = file.tokens[on_line.end - 1..].iter().take_while(|token| !is_border(token));
    let start = on_line.start - before.take(LONGEST_STATEMENT).count();
    let end = on_line.end - 1 + after.take(LONGEST_STATEMENT).count();
    file.tokens.get(start..end).filter(|statement| statement.len() < LONGEST_STATEMENT)
}

fn is_border(token: &Token) -> bool {
    matches!(token.kind, TokenKind::Semicolon | TokenKind::OpenBrace | TokenKind::CloseBrace)
}

fn is_value(token: &Token) -> bool {
    matches!(token.kind, TokenKind::Variable | TokenKind::Close | TokenKind::CloseBrace | TokenKind::Literal)
}
