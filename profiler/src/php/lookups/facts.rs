//! What the lookups of one moment have found.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use profiler_common::extras::Extra;
use profiler_common::lookup::Op;
use profiler_common::values::{TYPE_INTEGER, TYPE_STRING};
use regex::bytes::{Regex, RegexBuilder};

use super::trees::Trees;

/// Past this many tables, the oldest goes.
const MAX_TABLES: usize = 64;
const MAX_KEYS: usize = 4096;
const MAX_REGEX_SIZE: usize = 1 << 18;

/// A path that leads to nothing, null or false has no fact.
#[derive(Debug, Default)]
pub struct Facts {
    found: Vec<Fact>,
    /// Those that have come of an array whose digest is yet to come.
    keys: Vec<Vec<u8>>,
}

#[derive(Debug)]
struct Fact {
    path: Arc<str>,
    number: Option<i64>,
    /// A string, or the name of an object's class.
    text: Vec<u8>,
    keys: Option<Rc<[PatternKey]>>,
}

/// An array's key that is a regular expression.
#[derive(Debug)]
struct PatternKey {
    text: Vec<u8>,
    /// `None` if it needs more than the regex crate has.
    compiled: OnceCell<Option<Regex>>,
}

/// The keys of arrays, by their digests. BPF sends each table once.
#[derive(Debug, Default)]
pub struct KeyTables(IndexMap<u64, Rc<[PatternKey]>>);

impl Facts {
    pub fn add(&mut self, fact: &Extra, text: &[u8], trees: &Trees, tables: &mut KeyTables) {
        let Some(path) = trees.path_at(fact.kind) else { return };
        let is_of_keys = trees.steps[fact.kind as usize].op == Op::Keys as u8;
        let [number, _] = fact.numbers;
        if is_of_keys && fact.value_type == TYPE_STRING {
            self.keys.extend((self.keys.len() < MAX_KEYS).then(|| text.to_vec()));
            return;
        }
        self.found.push(Fact {
            path: Arc::clone(path),
            number: (fact.value_type == TYPE_INTEGER).then_some(number as i64),
            text: text.to_vec(),
            keys: is_of_keys.then(|| tables.get(number, std::mem::take(&mut self.keys))).flatten(),
        });
    }

    pub fn has(&self, path: &str) -> bool {
        self.get(path).is_some()
    }

    /// Never an empty one.
    pub fn bytes(&self, path: &str) -> Option<&[u8]> {
        Some(&*self.get(path)?.text).filter(|text| !text.is_empty())
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        str::from_utf8(self.bytes(path)?).ok()
    }

    pub fn number(&self, path: &str) -> Option<i64> {
        self.get(path)?.number
    }

    /// The keys at a path that, as regular expressions, match all of `subject` in either case. `None` if that can't
    /// be told.
    pub fn keys_matching(&self, path: &str, subject: &[u8]) -> Option<Vec<&[u8]>> {
        let mut matching = Vec::new();
        for key in self.get(path)?.keys.as_deref()? {
            if key.matches(subject)? {
                matching.push(&*key.text);
            }
        }
        Some(matching)
    }

    fn get(&self, path: &str) -> Option<&Fact> {
        self.found.iter().find(|fact| &*fact.path == path)
    }
}

impl KeyTables {
    fn get(&mut self, digest: u64, sent: Vec<Vec<u8>>) -> Option<Rc<[PatternKey]>> {
        if !sent.is_empty() {
            if self.0.len() == MAX_TABLES {
                self.0.shift_remove_index(0);
            }
            self.0
                .insert(digest, sent.into_iter().map(|text| PatternKey { text, compiled: OnceCell::new() }).collect());
        }
        self.0.get(&digest).cloned()
    }
}

impl PatternKey {
    fn matches(&self, subject: &[u8]) -> Option<bool> {
        let plain = self.text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_-".contains(byte)).count();
        if plain == self.text.len() {
            return Some(self.text.eq_ignore_ascii_case(subject));
        }
        // Most are ruled out by their beginning, and never compiled. Its last character may be optional.
        let sure = plain.saturating_sub(1);
        if !subject.get(..sure).is_some_and(|start| start.eq_ignore_ascii_case(&self.text[..sure])) {
            return Some(false);
        }
        let compile = || {
            let mut builder = RegexBuilder::new(&format!("^{}$", str::from_utf8(&self.text).ok()?));
            builder.unicode(false).case_insensitive(true).size_limit(MAX_REGEX_SIZE).build().ok()
        };
        Some(self.compiled.get_or_init(compile).as_ref()?.is_match(subject))
    }
}
