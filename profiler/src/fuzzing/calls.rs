//! Statements and messages, as the programs would copy them from a process.

use crate::analysis::masking::{Dialect, key_shape, mask_sql, url_shape};
use crate::capture::sources::io::protocols::{cache, dns, http, sql};

const DIALECTS: [Dialect; 4] = [Dialect::MySql, Dialect::PostgreSql, Dialect::Sqlite, Dialect::Unknown];

/// Beside a panic, a finding is a literal that is still there, or a text that outgrows its bound.
pub fn statement(choice: u8, data: &[u8]) {
    let dialect = DIALECTS[usize::from(choice) % DIALECTS.len()];
    let is_cut = choice & 4 != 0;
    let masked = mask_sql(&[b"SELECT ", data].concat(), dialect, is_cut);
    assert!(masked.len() <= 4200);
    // A quoted name can hold anything.
    let has_names = data.contains(&b'`') || data.contains(&b'"');
    assert!(has_names || !masked.contains(&b'\''));

    key_shape(data);
    url_shape(&[b"https://", data].concat());
    sql::read(data, sql::WireSize::plain(data.len()));
    cache::redis(data);
    cache::memcached(data);
    dns::query(data, is_cut);
    http::request(data, is_cut, "");
}
