//! Notices a query that its request has made before, with the same values. Those are compared by a hash, whose key is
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
    let pattern = r"(?i)\bFOR (?:UPDATE|SHARE)\b|\b(?:RAND|RANDOM|NEXTVAL|UUID|FOUND_ROWS|LAST_INSERT_ID|\w*LOCK)\s*\(";
    Regex::new(pattern).expect("the pattern is fixed")
});

#[derive(Default)]
pub struct RepeatFinder {
    key: RandomState,
    threads: HashMap<u32, (Request, HashSet<u64>)>,
}

impl RepeatFinder {
    /// Takes each call as it begins.
    pub fn is_repeat(&mut self, call: &Call, raw: &RawSend<'_>, purpose: Purpose) -> bool {
        let text = &*call.statement.name;
        let is_sql = call.statement.call_kind() == Some(CallKind::Sql);
        let is_of_database = is_sql || matches!(purpose, Purpose::Database | Purpose::Connect);
        if !is_of_database || call.role == Role::Prepare || text == DEALLOCATE {
            return false;
        }
        let (request, asked) = self.threads.entry(call.thread.tid).or_default();
        // After anything else, the answer may have changed.
        let is_read = is_sql && text.get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("SELECT"));
        if std::mem::replace(request, call.request) != call.request || !is_read || asked.len() == MAX_REMEMBERED {
            asked.clear();
        }
        let Some(values) = values(raw).filter(|_| is_read) else { return false };
        !asked.insert(self.key.hash_one((call.socket, text, raw.statement, values))) && !IS_VOLATILE.is_match(text)
    }

    pub fn forget_ended(&mut self) {
        self.threads.retain(|&tid, _| process::exists(tid));
    }
}

/// What the driver's statement lacks of the query; `None` if not all of that was copied.
fn values<'a>(raw: &RawSend<'a>) -> Option<&'a [u8]> {
    let has_statement = !raw.statement.is_empty() && raw.statement.len() == raw.sent.statement_length as usize;
    let is_all_text = has_statement && raw.sent.values_room == 0 && sql::is_text_query(raw.message);
    sql::query_bytes(raw.message, has_statement).or(is_all_text.then_some(&[]))
}
