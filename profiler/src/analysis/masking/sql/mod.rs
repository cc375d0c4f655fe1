//! Masks SQL: each value becomes `?`, a list of them becomes `(...)`, and comments go.
//!
//! Where the text is cut or malformed, there is no telling what is inside a literal. So it ends at the last place
//! that is known to be outside one.

mod chains;
mod lexer;
mod lists;
mod names;

use std::sync::LazyLock;

use regex::bytes::Regex;

pub use self::lexer::Dialect;
use self::lexer::Token;
use self::lists::{Piece, Statement};
use self::names::DoubleQuotes;
use super::words::is_among;

/// Ends a text of which the rest is missing.
pub const CUT: &str = " [cut]";
const UNREADABLE: &str = "[unreadable SQL]";
/// In bytes, once it is masked.
const MAX_TEXT: usize = 4096;

const VERBS: &str = "ABORT ALTER ANALYZE ATTACH BEGIN CALL CHECK CHECKPOINT CHECKSUM CLOSE CLUSTER COMMENT COMMIT COPY \
    CREATE DEALLOCATE DECLARE DELETE DESC DESCRIBE DETACH DISCARD DO DROP END EXECUTE EXPLAIN FETCH FLUSH GRANT HANDLER \
    INSERT KILL LISTEN LOAD LOCK MERGE MOVE NOTIFY OPTIMIZE PRAGMA PREPARE REFRESH REINDEX RELEASE RENAME REPAIR REPLACE \
    RESET REVOKE ROLLBACK SAVEPOINT SELECT SET SHOW START TABLE TRUNCATE UNLISTEN UNLOCK UPDATE USE VACUUM VALUES WITH XA (";
/// After one of these, a sign belongs to the number that follows it.
const BEFORE_VALUE: &str = "AND BETWEEN BY CASE ELSE INTERVAL LIKE LIMIT NOT OFFSET OR RETURN SELECT THEN WHEN WHERE";

/// The end of a name that is made anew each time, as for a savepoint or a temporary table.
static GENERATED_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)_[[:xdigit:]]{8,}\b").expect("the pattern is fixed"));

/// `is_cut` says that `text` is only the start of the statement.
pub fn mask_sql(text: &[u8], dialect: Dialect, is_cut: bool) -> Vec<u8> {
    let (mut lexemes, is_sound) = lexer::lex(text, dialect, is_cut);
    // Each would be a literal of its own to a second look.
    lexemes.dedup_by(|next, last| next.token == Token::Value && last.token == Token::Value);
    if !lexemes.first().is_some_and(|first| is_among(first.text, VERBS)) {
        return UNREADABLE.into();
    }
    let quotes = DoubleQuotes::of(&lexemes, dialect);
    let mut statement = Statement::default();
    for (index, lexeme) in lexemes.iter().enumerate() {
        let is_value = match lexeme.token {
            Token::Value => true,
            Token::DoubleQuoted => !quotes.is_name(&statement, lexeme, &lexemes[index + 1..]),
            Token::Word => is_among(lexeme.text, "NULL TRUE FALSE") && !is_among(statement.last(0), "IS NOT"),
            Token::QuotedName | Token::Symbol => false,
        };
        if is_value {
            let is_spaced = take_sign(&mut statement).unwrap_or(lexeme.is_spaced);
            statement.push(Piece { text: lists::VALUE, is_spaced });
        } else {
            statement.push(Piece { text: lexeme.text, is_spaced: lexeme.is_spaced });
        }
    }
    let (text, fits) = join(&chains::fold(&statement.finish(is_sound)));
    let mut masked = GENERATED_NAME.replace_all(&text, b"_{id}").into_owned();
    if !(is_sound && fits) {
        masked.extend(CUT.as_bytes());
    }
    masked
}

/// The text, up to [`MAX_TEXT`], and whether that is all of it.
fn join(pieces: &[Piece<'_>]) -> (Vec<u8>, bool) {
    let mut text = Vec::new();
    for piece in pieces {
        if text.len() + piece.text.len() >= MAX_TEXT {
            return (text, false);
        }
        text.extend((piece.is_spaced && !text.is_empty()).then_some(b' '));
        text.extend(piece.text);
    }
    (text, true)
}

/// Removes the sign of the value that comes next, if it has one, and says whether there was a space before that.
fn take_sign(statement: &mut Statement<'_>) -> Option<bool> {
    let before = statement.last(1);
    let follows_operator = matches!(before, [mark] if b"=<>(,[*/+-".contains(mark));
    let is_sign = matches!(statement.last(0), b"-" | b"+") && (follows_operator || is_among(before, BEFORE_VALUE));
    if is_sign { statement.pop().map(|sign| sign.is_spaced) } else { None }
}
