//! Builds a masked statement, and folds its lists so that their lengths don't show.

use std::ops::Range;

use crate::analysis::masking::words::is_among;

pub const VALUE: &[u8] = b"?";
const VALUES: &[u8] = b"...";

#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub text: &'a [u8],
    /// A space comes before it.
    pub is_spaced: bool,
}

#[derive(Default)]
pub struct Statement<'a> {
    pieces: Vec<Piece<'a>>,
    /// The brackets that are open, the outermost first.
    groups: Vec<Group>,
    /// The row that has closed last, such as `(...)` after `VALUES`.
    last_row: Range<usize>,
}

struct Group {
    kind: GroupKind,
    /// The position of its opening bracket, and of the start of its latest item.
    start: usize,
    item: usize,
    /// The item before that.
    earlier_item: Range<usize>,
    /// [`Statement::last_row`] as it was when this opened.
    earlier_row: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum GroupKind {
    /// As many items as there happen to be, as after `IN`.
    List,
    /// One of as many rows as there happen to be.
    Row,
    Other,
}

impl<'a> Statement<'a> {
    /// The text of the piece that is `back` from the last; empty if there is none.
    pub fn last(&self, back: usize) -> &'a [u8] {
        self.pieces.iter().nth_back(back).map_or(b"", |piece| piece.text)
    }

    pub fn pop(&mut self) -> Option<Piece<'a>> {
        self.pieces.pop()
    }

    /// Whether the next piece is in a query or a subquery, and not among a function's arguments.
    pub fn is_in_query(&self) -> bool {
        let first = |group: &Group| self.pieces.get(group.start + 1).map_or(&b""[..], |piece| piece.text);
        self.groups.last().is_none_or(|group| is_among(first(group), "SELECT"))
    }

    /// Whether it is among the columns of an `INSERT`.
    pub fn is_in_columns(&self) -> bool {
        let before_table = |group: &Group| self.pieces.get(group.start.checked_sub(2)?);
        !self.is_in_query() && self.groups.last().and_then(before_table).is_some_and(|word| is_among(word.text, "INTO"))
    }

    pub fn push(&mut self, piece: Piece<'a>) {
        match piece.text {
            b"(" | b"[" => self.open(),
            b"," => self.end_item(),
            b")" | b"]" => return self.close(piece),
            _ => {}
        }
        self.pieces.push(piece);
    }

    /// Unless it `is_whole`, it stops short.
    pub fn finish(mut self, is_whole: bool) -> Vec<Piece<'a>> {
        if is_whole {
            self.pieces.pop_if(|piece| piece.text == b";");
        } else {
            self.drop_open_list();
        }
        self.pieces
    }

    /// Where a text is cut within a list depends on the values before that place.
    fn drop_open_list(&mut self) {
        match self.groups.iter().find(|group| group.kind != GroupKind::Other) {
            Some(group) if group.kind == GroupKind::Row && self.follows(&group.earlier_row, group.start) => {
                self.pieces.truncate(group.earlier_row.end);
            }
            Some(group) => {
                self.pieces.truncate(group.start + 1);
                self.pieces.extend([VALUES, b")"].map(|text| Piece { text, is_spaced: false }));
            }
            None => drop(self.pieces.pop_if(|piece| piece.text == b",")),
        }
    }

    /// Whether only a comma lies between a row and `position`.
    fn follows(&self, row: &Range<usize>, position: usize) -> bool {
        !row.is_empty() && row.end + 1 == position && self.pieces[row.end].text == b","
    }

    fn open(&mut self) {
        let start = self.pieces.len();
        let is_item = self.groups.last().is_some_and(|group| group.kind == GroupKind::List && group.item == start);
        let kind = match self.last(0) {
            word if is_among(word, "IN ARRAY FIELD") => GroupKind::List,
            word if is_among(word, "VALUES VALUE") || is_item || self.follows(&self.last_row, start) => GroupKind::Row,
            _ => GroupKind::Other,
        };
        let earlier_row = std::mem::take(&mut self.last_row);
        self.groups.push(Group { kind, start, item: start + 1, earlier_item: 0..0, earlier_row });
    }

    /// Drops an item of a list that repeats the one before it.
    fn end_item(&mut self) {
        let Some(group) = self.groups.last_mut().filter(|group| group.kind == GroupKind::List) else { return };
        let item = group.item..self.pieces.len();
        let is_query = self.pieces.get(group.start + 1).is_some_and(|first| is_among(first.text, "SELECT WITH"));
        if !is_query && is_repeat(&self.pieces, &group.earlier_item, &item) {
            self.pieces.truncate(group.earlier_item.end);
        } else {
            group.earlier_item = item;
        }
        group.item = self.pieces.len() + 1;
        self.last_row = 0..0;
    }

    fn close(&mut self, mut bracket: Piece<'a>) {
        self.end_item();
        let Some(group) = self.groups.pop() else { return self.pieces.push(bracket) };
        let inside = &self.pieces[group.start + 1..];
        let is_value = |piece: &Piece<'_>| piece.text == VALUE || piece.text == b",";
        if group.kind != GroupKind::Other && !inside.is_empty() && inside.iter().all(is_value) {
            self.pieces.truncate(group.start + 1);
            self.pieces.push(Piece { text: VALUES, is_spaced: false });
            bracket.is_spaced = false;
        }
        self.pieces.push(bracket);
        self.last_row = if group.kind == GroupKind::Row { group.start..self.pieces.len() } else { 0..0 };
        // The first row stands for them all.
        if self.follows(&group.earlier_row, group.start) {
            self.pieces.truncate(group.earlier_row.end);
            self.last_row = group.earlier_row;
        }
    }
}

fn is_repeat(pieces: &[Piece<'_>], earlier: &Range<usize>, later: &Range<usize>) -> bool {
    let texts = |range: &Range<usize>| pieces.get(range.clone()).unwrap_or_default().iter().map(|piece| piece.text);
    !earlier.is_empty() && texts(earlier).eq(texts(later))
}
