//! Tells whether `"x"` is a name or a value.
//!
//! It is a name in PostgreSQL. In SQLite it can be either, and in MySQL that depends on `ANSI_QUOTES`. There, its place
//! must show which.

use super::lexer::{Dialect, Lexeme, Token};
use super::lists::Statement;
use crate::analysis::masking::words::is_among;

const BEFORE_CONDITION: &str = "WHERE AND OR ON SET NOT HAVING ( ,";
const COMPARISONS: &str = "= < > ! IN IS LIKE NOT BETWEEN";

/// How a statement uses double quotes.
#[derive(Clone, Copy, PartialEq)]
pub enum DoubleQuotes {
    Names,
    Values,
    /// They are around a table's name, so its author uses them for names.
    MostlyNames,
    Unknown,
}

impl DoubleQuotes {
    pub fn of(lexemes: &[Lexeme<'_>], dialect: Dialect) -> Self {
        match dialect {
            Dialect::PostgreSql => Self::Names,
            _ if has_quoted_table(lexemes) => Self::MostlyNames,
            Dialect::MySql => Self::Values,
            Dialect::Sqlite | Dialect::Unknown => Self::Unknown,
        }
    }

    /// Of the lexeme that follows `statement`, and that `rest` follows.
    pub fn is_name(self, statement: &Statement<'_>, lexeme: &Lexeme<'_>, rest: &[Lexeme<'_>]) -> bool {
        let next = |index: usize| rest.get(index).map_or(&b""[..], |lexeme| lexeme.text);
        let before = statement.last(0);
        let is_qualified = before == b"." && !lexeme.is_spaced || next(0) == b".";
        let is_compared = is_among(before, BEFORE_CONDITION) && is_among(next(0), COMPARISONS);
        match self {
            Self::Names => true,
            Self::Values => false,
            Self::Unknown => is_qualified || is_compared && next(1) == b"?",
            Self::MostlyNames => {
                let is_listed = is_among(before, "SELECT DISTINCT FROM BY RETURNING ,") && statement.is_in_query();
                let is_alias = is_among(before, "AS") || before.starts_with(b"\"");
                let is_table = is_among(before, "JOIN INTO UPDATE TABLE");
                let is_operand = is_among(statement.last(1), "DISTINCT") && is_among(before, "FROM");
                (is_qualified || is_compared || is_listed || is_alias || is_table || statement.is_in_columns())
                    && !is_operand
            }
        }
    }
}

fn has_quoted_table(lexemes: &[Lexeme<'_>]) -> bool {
    // Whether each open bracket holds a query. In a function's brackets, `FROM` is followed by a value.
    let mut in_query = vec![true];
    let mut earlier = &b""[..];
    lexemes.windows(2).any(|pair| {
        let word = pair[0].text;
        match word {
            b"(" => in_query.push(is_among(pair[1].text, "SELECT")),
            b")" => drop(in_query.pop()),
            _ => {}
        }
        let is_from = is_among(word, "FROM") && in_query.last() == Some(&true) && !is_among(earlier, "DISTINCT");
        earlier = word;
        pair[1].token == Token::DoubleQuoted && (is_from || is_among(word, "JOIN INTO UPDATE TABLE"))
    })
}
