//! Where a built-in function that talks to a server keeps its statement while it runs.
//!
//! The functions take `word`, which reads the process's memory and gives 0 where it can't.

use bytemuck::{Pod, Zeroable};

use crate::layout::*;
use crate::values::*;

/// `offsetof(zend_object, handlers)`. The handlers begin with the object's offset in its extension's own structure.
const OBJECT_HANDLERS: u32 = 24;
/// `offsetof(sqlite3_vfs, zName)`
const VFS_NAME: u32 = 24;
/// A `sqlite3_stmt` has its text among this many words, at a place that varies by version.
pub const SQLITE_STATEMENT_WORDS: u32 = 40;

/// The value in the `DRIVERS` map, whose key is the id of the function's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Driver {
    /// The argument that is the statement, from 1, or from -1 for the last; 0 for none.
    pub argument: i16,
    pub flags: u16,
}

impl Driver {
    /// The statement is `$this->queryString`.
    pub const QUERY_STRING: u16 = 1;
    /// The argument is no statement, but the message that is being written.
    pub const WRITES: u16 = 1 << 1;
    /// Which `mysqli_stmt` it is about: `$this`, the first argument, or the next object to be made.
    pub const OF_THIS: u16 = 1 << 2;
    pub const OF_ARGUMENT: u16 = 1 << 3;
    pub const OF_RESULT: u16 = 1 << 4;
    /// The class of `$this`, for a method that can be running SQLite.
    pub const PDO: u16 = 1 << 5;
    pub const PDO_STATEMENT: u16 = 1 << 6;
    pub const SQLITE: u16 = 1 << 7;
    pub const SQLITE_STATEMENT: u16 = 1 << 8;
    pub const SQLITE_RESULT: u16 = 1 << 9;
    pub const CURL: u16 = 1 << 10;
    /// Its first argument is a multi handle of curl's.
    pub const CURL_MULTI: u16 = 1 << 11;
    /// Its statement has placeholders, whose values are only in the message.
    pub const BINDS: u16 = 1 << 12;

    #[inline(always)]
    pub fn has(self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    /// The `zend_string` of the statement or the message, or 0.
    #[inline(always)]
    pub fn text(self, layout: &ValueLayout, frame: u64, word: impl Fn(u64) -> u64) -> u64 {
        let zval = match self.has(Self::QUERY_STRING) {
            // It is the first property.
            true => at(word(at(frame, FRAME_THIS)), OBJECT_SLOTS),
            false => argument(layout, frame, self.argument, &word),
        };
        match layout.resolve(zval, word) {
            (TYPE_STRING, string) => string,
            _ => 0,
        }
    }

    /// That of the `mysqli_stmt`, under [`Self::OF_THIS`] or [`Self::OF_ARGUMENT`].
    #[inline(always)]
    pub fn handle(self, layout: &ValueLayout, frame: u64, word: impl Fn(u64) -> u64) -> u32 {
        let zval = if self.has(Self::OF_THIS) { at(frame, FRAME_THIS) } else { argument(layout, frame, 1, &word) };
        half(at(word(zval), OBJECT_HANDLE), word)
    }

    /// Whether the call is one of SQLite's.
    #[inline(always)]
    pub fn is_sqlite(self, frame: u64, word: impl Fn(u64) -> u64) -> bool {
        if !self.has(Self::PDO | Self::PDO_STATEMENT) {
            return self.has(Self::SQLITE | Self::SQLITE_STATEMENT | Self::SQLITE_RESULT);
        }
        // A `pdo_dbh_t` and a `pdo_stmt_t` both have the driver's data second. In pdo_sqlite, a statement's begins
        // with its connection's, that with the `sqlite3`, and that with its `sqlite3_vfs`.
        let own = own_structure(frame, &word);
        let connection = if self.has(Self::PDO) { word(at(word(own), 8)) } else { word(word(at(own, 8))) };
        let name = word(word(at(word(word(connection)), VFS_NAME)));
        name as u32 == u32::from_le_bytes(*b"unix") || name as u32 == u32::from_le_bytes(*b"memd")
    }

    /// The `sqlite3_stmt`, under [`Self::SQLITE_STATEMENT`] or [`Self::SQLITE_RESULT`].
    #[inline(always)]
    pub fn sqlite_statement(self, frame: u64, word: impl Fn(u64) -> u64) -> u64 {
        let own = own_structure(frame, &word);
        word(if self.has(Self::SQLITE_RESULT) { word(at(own, 8)) } else { own })
    }
}

/// The handle that the next object will get: the head of the free list, or else a new one.
#[inline(always)]
pub fn next_handle(layout: &Layout, executor: u64, word: impl Fn(u64) -> u64) -> u32 {
    let top = at(executor, layout.eg_object_count);
    let free = half(at(top, 8), &word);
    let may_reuse = layout.eg_flags == 0 || word(at(executor, layout.eg_flags)) as u32 & EG_NO_HANDLE_REUSE == 0;
    if free != u32::MAX && may_reuse { free } else { half(top, word) }
}

/// The extension's structure behind the first argument, which is an object, or before PHP 8 a resource.
#[inline(always)]
pub fn curl_structure(layout: &ValueLayout, frame: u64, word: impl Fn(u64) -> u64) -> u64 {
    /// `offsetof(zend_resource, ptr)` in PHP 7.
    const RESOURCE_POINTER: u32 = 16;
    match layout.resolve(argument(layout, frame, 1, &word), &word) {
        (TYPE_OBJECT, object) => structure_of(object, word),
        (_, resource) => word(at(resource, RESOURCE_POINTER)),
    }
}

/// How many transfers a `php_curlm` has, or 0. Its list of them has that count, and then the size of a `zval`.
#[inline(always)]
pub fn curl_transfers(multi: u64, word: impl Fn(u64) -> u64) -> u32 {
    // Before PHP 8.1 the list lies a word later.
    [32, 24]
        .into_iter()
        .find(|&count| word(at(multi, count + 8)) == 16)
        .map_or(0, |count| half(at(multi, count), &word))
}

/// Whether eight bytes are the start of a statement that SQLite can take time over.
#[inline(always)]
pub fn starts_statement(first: u64) -> bool {
    let start = (first as u32 | 0x2020_2020).to_le_bytes();
    matches!(&start, b"sele" | b"inse" | b"upda" | b"dele" | b"repl" | b"with" | b"crea" | b"comm")
}

/// The address of an argument's `zval`, or 0. The slots beyond the arguments hold stale values.
#[inline(always)]
pub fn argument(layout: &ValueLayout, frame: u64, position: i16, word: impl Fn(u64) -> u64) -> u64 {
    let count = half(at(frame, FRAME_ARGUMENT_COUNT), word);
    let index =
        if position < 0 { count.wrapping_add_signed(position.into()) } else { (position as u32).wrapping_sub(1) };
    if index < count { layout.slot(frame, index) } else { 0 }
}

/// The extension's structure that `$this` is the end of.
#[inline(always)]
pub fn own_structure(frame: u64, word: impl Fn(u64) -> u64) -> u64 {
    structure_of(word(at(frame, FRAME_THIS)), word)
}

/// The extension's structure that an object is the end of.
#[inline(always)]
pub fn structure_of(object: u64, word: impl Fn(u64) -> u64) -> u64 {
    object.wrapping_sub((word(word(at(object, OBJECT_HANDLERS))) as u32).into())
}
