//! A copy of a PHP value, safe to print: as JSON, or on one line much as PHP's source would have it.

use std::fmt;

use profiler_common::layout::TYPE_NULL;
use profiler_common::values::{TYPE_FALSE, TYPE_FLOAT, TYPE_INTEGER, TYPE_TRUE};
use serde::Serialize;

use crate::model::Text;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Value {
    Null,
    Bool { value: bool },
    Int { value: i64 },
    Float { value: f64 },
    String { value: String, length: u64, cut: bool },
    Array { count: u32, entries: Vec<ArrayEntry> },
    Object { class: String, id: u32, properties: Vec<ArrayEntry>, cut: bool },
    Enum { class: String, case: String },
    Resource { id: u32 },
    Recursion,
    Unreadable,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ArrayEntry {
    pub key: Value,
    pub value: Value,
}

impl Value {
    /// From a `zval`'s type and first word, where those are all there is to it.
    pub fn scalar(kind: u32, word: u64) -> Option<Self> {
        Some(match kind {
            TYPE_NULL => Self::Null,
            TYPE_FALSE | TYPE_TRUE => Self::Bool { value: kind == TYPE_TRUE },
            TYPE_INTEGER => Self::Int { value: word as i64 },
            TYPE_FLOAT => Self::Float { value: f64::from_bits(word) },
            _ => return None,
        })
    }

    /// From the first bytes of a string that has `length` in all.
    pub fn string(start: &[u8], length: u64) -> Self {
        Self::String { value: Text::new(start).to_string(), length, cut: length > start.len() as u64 }
    }

    /// An anonymous class's name goes on after a NUL, with its file and a counter.
    pub fn class_name(name: &[u8]) -> String {
        Text::new(name.split(|&byte| byte == 0).next().unwrap_or_default()).to_string()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => write!(f, "null"),
            Self::Bool { value } => write!(f, "{value}"),
            Self::Int { value } => write!(f, "{value}"),
            Self::Float { value } => write!(f, "{value:?}"),
            Self::String { value, length, cut } => {
                write!(f, "\"{}\"", value.replace('"', "\\\""))?;
                if *cut { write!(f, "…({length} bytes)") } else { Ok(()) }
            }
            Self::Array { count, entries } => {
                let is_list = (0..).zip(entries).all(|(value, entry)| entry.key == Self::Int { value });
                let shown = entries.iter().map(|ArrayEntry { key, value }| match is_list {
                    true => value.to_string(),
                    false => format!("{key} => {value}"),
                });
                let rest = (*count as usize > entries.len()).then(|| format!("…({count} in all)"));
                write!(f, "[{}]", shown.chain(rest).collect::<Vec<_>>().join(", "))
            }
            Self::Object { class, id, properties, cut } => {
                let shown = properties.iter().map(|ArrayEntry { key, value }| match key {
                    Self::String { value: name, .. } => format!("{name}: {value}"),
                    _ => format!("{key}: {value}"),
                });
                let rest = cut.then(|| "…".to_owned());
                write!(f, "{class}#{id} {{{}}}", shown.chain(rest).collect::<Vec<_>>().join(", "))
            }
            Self::Enum { class, case } => write!(f, "{class}::{case}"),
            Self::Resource { id } => write!(f, "resource#{id}"),
            Self::Recursion => write!(f, "*RECURSION*"),
            Self::Unreadable => write!(f, "*UNREADABLE*"),
        }
    }
}
