//! Folds the lists that have no brackets: `a = ? OR a = ?`, and the branches of a `CASE`.

use super::lists::Piece;
use crate::analysis::masking::words::is_among;

/// In pieces. A longer item is kept.
const LONGEST_ITEM: usize = 64;
const AFTER_CONDITION: &str = "OR GROUP ORDER LIMIT HAVING UNION FOR RETURNING THEN ;";
const AFTER_BRANCH: &str = "WHEN ELSE END";

/// Leaves out each item that repeats the one before it.
pub fn fold<'a>(mut rest: &[Piece<'a>]) -> Vec<Piece<'a>> {
    let mut folded = Vec::new();
    while let [first, after @ ..] = rest {
        let repeat = match first.text {
            word if is_among(word, "OR") => repeat_of(&folded, after, "WHERE ON HAVING OR (", AFTER_CONDITION),
            word if is_among(word, "WHEN") => repeat_of(&folded, after, "WHEN", AFTER_BRANCH),
            _ => None,
        };
        folded.extend(repeat.is_none().then_some(*first));
        rest = &after[repeat.unwrap_or(0)..];
    }
    folded
}

/// The length of the item that `after` begins with, if `before` ends with the same. An item lies between one of
/// `starts` and one of `ends`.
fn repeat_of(before: &[Piece<'_>], after: &[Piece<'_>], starts: &str, ends: &str) -> Option<usize> {
    let mut depth = 0;
    let length = (0..LONGEST_ITEM).find(|&index| {
        let Some(piece) = after.get(index) else { return true };
        depth += i32::from(piece.text == b"(") - i32::from(piece.text == b")");
        depth < 0 || depth == 0 && is_among(piece.text, ends)
    })?;
    let (start, earlier) = before[before.len().checked_sub(length + 1)?..].split_first()?;
    let is_same = earlier.iter().zip(after).all(|(one, other)| one.text == other.text);
    (is_same && is_among(start.text, starts)).then_some(length)
}
