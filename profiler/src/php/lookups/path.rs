//! A path is written as in PHP: `$request->server->parameters['REQUEST_URI']`.
//!
//! | It starts with | For |
//! |---|---|
//! | `$name` | a global, or in a [`Scope::Call`] a variable of the function |
//! | `$1`, `$this`, `return` | a call's first argument, its object and its result |
//! | `Some\Class` | that class, if it is loaded; with more after it, its first object |
//!
//! Beside properties and string keys there are three steps that PHP lacks. `[?flag]` is the one object of an array in
//! which that property is true. `[*]` is an array's keys. `{"name"}` is the text after that key in a string of JSON.

use std::sync::LazyLock;

use bytemuck::Zeroable;
use profiler_common::key::Key;
use profiler_common::lookup::{MAX_HEIGHT, Op, Step};
use regex::{Captures, Regex};

static ROOT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(?:\$(?<argument>[1-9]\d?)\b|\$(?<variable>[a-zA-Z_]\w*)|(?<class>[A-Z][\w\\]+)|return)")
        .expect("the pattern is fixed")
});

static STEP: LazyLock<Regex> = LazyLock::new(|| {
    let element = r#"\[['"]?(?<element>[a-zA-Z_][\w.:-]*)['"]?\]"#;
    let own = r#"\[\?(?<flag>\w+)\]|\[\*\]|\{"(?<json>\w{6,})"\}"#;
    Regex::new(&format!(r"(?-u)^(?:->(?<property>[a-zA-Z_]\w*)|{element}|{own})")).expect("the pattern is fixed")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Global,
    Call,
}

#[derive(Clone, Debug)]
pub struct Path {
    pub text: String,
    pub(super) steps: Vec<Step>,
}

impl Path {
    /// The error is the part that can't be read.
    pub fn parse(text: &str, scope: Scope) -> Result<Self, &str> {
        let root = ROOT.captures(text).ok_or(text)?;
        let mut rest = &text[root.get_match().end()..];
        let mut steps = vec![root_step(&root, scope)];
        if root.name("class").is_some() && !rest.is_empty() {
            steps.push(step(Op::Instance, ""));
        }
        while !rest.is_empty() {
            let next = STEP.captures(rest).filter(|_| steps.len() < MAX_HEIGHT - 1).ok_or(rest)?;
            steps.push(later_step(&next));
            rest = &rest[next.get_match().end()..];
        }
        Ok(Self { text: text.to_owned(), steps })
    }

    /// One of phpbpf's own.
    pub fn fixed(text: &str, scope: Scope) -> Self {
        Self::parse(text, scope).expect("the path is fixed")
    }
}

fn root_step(root: &Captures<'_>, scope: Scope) -> Step {
    let part = |name| root.name(name).map(|found| found.as_str());
    if let Some(number) = part("argument").and_then(|number| number.parse::<u64>().ok()) {
        return Step { number: number - 1, ..step(Op::Argument, "") };
    }
    match (part("variable"), part("class")) {
        (Some("this"), _) => step(Op::This, ""),
        (Some(name), _) if scope == Scope::Global => step(Op::Global, name),
        (Some(name), _) => step(Op::Variable, name),
        (_, Some(class)) => step(Op::Class, &class.to_ascii_lowercase()),
        _ => step(Op::Result, ""),
    }
}

fn later_step(next: &Captures<'_>) -> Step {
    if let Some(key) = next.name("json") {
        let marker = format!("{}\":", key.as_str());
        let number = marker.as_bytes().last_chunk().map_or(0, |&bytes| u64::from_ne_bytes(bytes));
        return Step { number, ..step(Op::After, "") };
    }
    let named = [("property", Op::Property), ("element", Op::Element), ("flag", Op::Flagged)];
    let found = named.into_iter().find_map(|(group, op)| Some(step(op, next.name(group)?.as_str())));
    found.unwrap_or_else(|| step(Op::Keys, ""))
}

fn step(op: Op, name: &str) -> Step {
    Step { op: op as u8, key: Key::new(name.as_bytes()), ..Step::zeroed() }
}
