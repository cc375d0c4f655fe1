//! Notices a query or a read of a cache that its request has made before, with the same values. Those are compared by a hash, whose key is
//! random. Neither the key nor a hash leaves this process.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use regex::Regex;

use super::protocols::sql::{self, DEALLOCATE};
use crate::bpf::record::RawSend;
use crate::capture::calls::{Call, Role};
use crate::linux::process;
use crate::model::{CallKind, Request};
use crate::php::drivers::Purpose;

/// For each thread. Past that, they are forgotten.
const MAX_REMEMBERED: usize = 10_000;

/// A `SELECT` whose answer can differ with no change in the data, or that does more than read.
static IS_VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let functions = r"RAND|RANDOM|NEXTVAL|UUID|FOUND_ROWS|LAST_INSERT_ID|\w*LOCK|NOW|SYSDATE|CLOCK_TIMESTAMP";
    Regex::new(&format!(r"(?i)\bFOR (?:UPDATE|SHARE)\b|\b(?:{functions})\s*\(")).expect("the pattern is fixed")
});

/// Of Redis, and then of Memcached.
const CACHE_READS: [&str; 8] = ["GET", "MGET", "HGET", "HMGET", "HGETALL", "EXISTS", "SMEMBERS", "get"];

#[derive(Default)]
pub struct RepeatFinder {
    key: RandomState,
    /// By tid, and by whether they went to a cache.
    threads: HashMap<(u32, bool), (Request, HashSet<u64>)>,
}

impl RepeatFinder {
    /// Takes each call as it begins.
    pub fn is_repeat(&mut self, call: &Call, raw: &RawSend<'_>, purpose: Purpose) -> bool {
        let text = &*call.statement.name;
        let kind = call.statement.call_kind();
        let is_of_cache = matches!(kind, Some(CallKind::Redis | CallKind::Memcached));
        let is_of_database = kind == Some(CallKind::Sql) || matches!(purpose, Purpose::Database | Purpose::Connect);
        if !(is_of_database || is_of_cache) || call.role == Role::Prepare || text == DEALLOCATE {
            return false;
        }
        let (request, asked) = self.threads.entry((call.thread.tid, is_of_cache)).or_default();
        // After anything else, the answer may have changed.
        let reads_cache = is_of_cache && text.split(' ').next().is_some_and(|command| CACHE_READS.contains(&command));
        let is_read = reads_cache || call.statement.is_sql("SELECT");
        if std::mem::replace(request, call.request) != call.request || !is_read || asked.len() == MAX_REMEMBERED {
            asked.clear();
        }
        let values = if is_of_cache { raw.message.get(..raw.sent.length as usize) } else { values(raw) };
        let Some(values) = values.filter(|_| is_read) else { return false };
        !asked.insert(self.key.hash_one((call.socket, text, raw.statement, values))) && !IS_VOLATILE.is_match(text)
    }

    pub fn forget_ended(&mut self) {
        self.threads.retain(|&(tid, _), _| process::exists(tid));
    }
}

/// What the driver's statement lacks of the query; `None` if not all of that was copied.
fn values<'a>(raw: &RawSend<'a>) -> Option<&'a [u8]> {
    let has_statement = !raw.statement.is_empty() && raw.statement.len() == raw.sent.statement_length as usize;
    let is_all_text = has_statement && raw.sent.values_room == 0 && sql::is_text_query(raw.message);
    sql::query_bytes(raw.message, has_statement).or(is_all_text.then_some(&[]))
}
