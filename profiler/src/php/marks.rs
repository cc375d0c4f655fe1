//! The functions that a capture marks, and all the paths that it reads.

use std::str::FromStr;

use profiler_common::lookup::ROUTE_STEPS;
use profiler_common::marks::{Mark, Prefix, Role, mark_of};
use regex::Regex;

use super::lookups::{Path, Scope, Trees};
use super::workers::Meaning;
use super::{frameworks, workers};

/// WordPress's functions whose first argument names a hook.
pub const HOOK_FUNCTIONS: [&str; 4] = ["do_action", "apply_filters", "do_action_ref_array", "apply_filters_ref_array"];
/// Of `--request-function`, and of `--request-name`.
pub const MAX_GIVEN: usize = 16;

/// `job`, `App\Job::handle` or `App\Jobs\*::handle`, in either case as in PHP.
#[derive(Clone, Debug)]
pub struct FunctionPattern {
    pub text: String,
    /// Empty for a plain function.
    pub class: NamePattern,
    pub function: NamePattern,
}

#[derive(Clone, Debug)]
pub struct NamePattern {
    pub text: String,
    /// If it has a `*`.
    regex: Option<Regex>,
}

/// The functions whose calls the user takes for requests, and the paths that name them.
#[derive(Clone, Debug, Default)]
pub struct JobRules {
    pub functions: Vec<FunctionPattern>,
    pub names: Vec<Path>,
}

#[derive(Debug)]
pub struct Marked {
    pub pattern: FunctionPattern,
    pub role: Role,
    /// Its index in [`workers::ALL`].
    pub worker: Option<usize>,
    pub paths: Vec<(Meaning, String)>,
    pub mark: Mark,
}

#[derive(Debug)]
pub struct Marks {
    /// In the order of the `MARKS` map.
    pub functions: Vec<Marked>,
    pub trees: Trees,
}

impl FromStr for FunctionPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_start_matches('\\').trim_end_matches("()").replace("->", "::");
        let (class, function) = text.split_once("::").unwrap_or(("", &text));
        let is_in_name = |c: char| c.is_alphanumeric() || r"_\*".contains(c);
        if function.is_empty() || text.starts_with(':') || !class.chars().chain(function.chars()).all(is_in_name) {
            return Err(
                r"give a function or a method with its namespace, such as 'App\Job::handle' or 'App\Jobs\*::handle'",
            );
        }
        Ok(Self { class: NamePattern::new(class)?, function: NamePattern::new(function)?, text: text.clone() })
    }
}

impl FunctionPattern {
    pub fn has_wildcard(&self) -> bool {
        self.class.has_wildcard() || self.function.has_wildcard()
    }

    /// `name` is a frame's.
    pub fn matches(&self, name: &str) -> bool {
        let (class, function) = name.rsplit_once("::").unwrap_or(("", name));
        class.is_empty() == self.class.text.is_empty() && self.class.matches(class) && self.function.matches(function)
    }
}

impl NamePattern {
    fn new(text: &str) -> Result<Self, &'static str> {
        let parts: Vec<_> = text.split('*').map(regex::escape).collect();
        let regex = || Regex::new(&format!("(?i)^{}$", parts.join(".*")));
        let regex = text.contains('*').then(regex).transpose().map_err(|_| "that pattern is too long")?;
        Ok(Self { text: text.to_owned(), regex })
    }

    pub fn has_wildcard(&self) -> bool {
        self.regex.is_some()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.regex.as_ref().map_or_else(|| self.text.eq_ignore_ascii_case(name), |regex| regex.is_match(name))
    }

    fn prefix(&self) -> Prefix {
        Prefix::new(self.text.split('*').next().unwrap_or_default().as_bytes(), !self.has_wildcard())
    }
}

impl Marks {
    /// The user's functions take the place of the known workers'.
    pub fn new(rules: &JobRules, reads_trace_parent: bool) -> Self {
        let mut marks = Self { functions: Vec::new(), trees: Trees::default() };
        let trace_parent = reads_trace_parent.then(|| Path::fixed(frameworks::TRACE_PARENT, Scope::Global));
        let first = marks.trees.add(frameworks::paths().chain(trace_parent));
        debug_assert_eq!(first, ROUTE_STEPS);

        let names: Vec<_> = rules.names.iter().map(|path| (Meaning::Name, path.text.clone())).collect();
        let on_entry = marks.trees.add(rules.names.iter().cloned());
        for pattern in &rules.functions {
            marks.add(pattern.clone(), Role::Job, None, names.clone(), [on_entry, 0]);
        }
        for (index, worker) in workers::ALL.iter().enumerate().filter(|_| rules.functions.is_empty()) {
            for function in worker.functions {
                let steps = [function.on_entry, function.on_exit]
                    .map(|paths| marks.trees.add(paths.iter().map(|(_, path)| Path::fixed(path, Scope::Call))));
                let paths = function.on_entry.iter().chain(function.on_exit);
                let paths = paths.map(|&(meaning, path)| (meaning, path.to_owned())).collect();
                marks.add(fixed(function.name), function.role, Some(index), paths, steps);
            }
        }
        for name in HOOK_FUNCTIONS {
            marks.add(fixed(name), Role::Hook, None, Vec::new(), [0, 0]);
        }
        marks
    }

    /// By the id of a function's name.
    pub fn of(&self, name: u64) -> Option<&Marked> {
        self.functions.get(mark_of(name)? as usize)
    }

    fn add(
        &mut self,
        pattern: FunctionPattern,
        role: Role,
        worker: Option<usize>,
        paths: Vec<(Meaning, String)>,
        [on_entry, on_exit]: [u32; 2],
    ) {
        let mark = Mark {
            function: pattern.function.prefix(),
            class: pattern.class.prefix(),
            role: role as u32,
            on_entry: on_entry as u16,
            on_exit: on_exit as u16,
        };
        self.functions.push(Marked { pattern, role, worker, paths, mark });
    }
}

fn fixed(name: &str) -> FunctionPattern {
    name.parse().expect("the name is fixed")
}
