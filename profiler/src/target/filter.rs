//! Which processes to profile.

use std::ffi::OsString;
use std::path::PathBuf;

use regex::Regex;

use crate::linux::placement::Placement;

/// A process must pass each list that isn't empty, by matching any of its entries.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// With their descendants. This and `command` are applied in the kernel.
    pub pids: Vec<u32>,
    pub command: Vec<OsString>,
    pub patterns: Vec<Regex>,
    pub pools: Vec<String>,
    pub cgroups: Vec<PathBuf>,
    pub containers: Vec<ContainerFilter>,
    pub pods: Vec<String>,
}

/// A container's name, or the start of its id.
#[derive(Clone, Debug)]
pub struct ContainerFilter {
    text: String,
    may_be_id: bool,
}

impl ContainerFilter {
    pub fn new(text: &str) -> Self {
        // The id of another container may begin with a name such as `db`.
        let is_ambiguous = text.bytes().all(|byte| byte.is_ascii_hexdigit());
        Self { text: text.to_owned(), may_be_id: !(is_ambiguous && Placement::is_name_in_use(text)) }
    }

    fn matches(&self, place: &Placement) -> bool {
        place.container_name == self.text || self.may_be_id && place.container.starts_with(&self.text)
    }
}

/// A process's arguments, joined by spaces as `ps` shows them.
#[derive(Clone, Debug, Default)]
pub struct CommandLine(pub String);

impl CommandLine {
    pub fn new(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).replace('\0', " ").trim_end().to_owned())
    }

    /// php-fpm's title whole; otherwise the program and its script, since arguments can hold secrets.
    pub fn without_secrets(&self) -> String {
        if self.0.starts_with("php-fpm: ") {
            return self.0.clone();
        }
        let mut words = self.0.split(' ');
        let program = words.next();
        let script = words.find(|word| !word.contains('=') && (word.ends_with(".php") || word.ends_with(".phar")));
        [program, script].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// The php-fpm pool, which a worker puts in its title.
    pub fn pool(&self) -> &str {
        self.0.split_once(": pool ").filter(|(title, _)| !title.contains(' ')).map_or("", |(_, pool)| pool)
    }
}

impl Target {
    pub fn is_process_tree(&self) -> bool {
        !self.pids.is_empty() || !self.command.is_empty()
    }

    pub fn is_everything(&self) -> bool {
        let filters =
            self.patterns.len() + self.pools.len() + self.cgroups.len() + self.containers.len() + self.pods.len();
        filters == 0 && !self.is_process_tree()
    }

    /// As far as a command line tells, which any user can read.
    pub fn may_admit(&self, command_line: &CommandLine) -> bool {
        passes(&self.patterns, |pattern| pattern.is_match(&command_line.0))
            && passes(&self.pools, |pool| pool == command_line.pool())
    }

    pub fn admits(&self, command_line: &CommandLine, place: &Placement) -> bool {
        self.may_admit(command_line)
            && passes(&self.cgroups, |cgroup| place.cgroups.iter().any(|path| path.starts_with(cgroup)))
            && passes(&self.containers, |container| container.matches(place))
            && passes(&self.pods, |pod| place.pod.starts_with(pod) || place.pod_uid.starts_with(pod))
    }

    /// "PHP processes matching php-fpm". It is stored in recordings.
    pub fn describe(&self) -> String {
        fn any_of<T: ToString>(words: &str, list: impl IntoIterator<Item = T>) -> Option<String> {
            let list: Vec<_> = list.into_iter().map(|entry| entry.to_string()).collect();
            (!list.is_empty()).then(|| format!("{words} {}", list.join(" or ")))
        }
        let command = CommandLine::new(self.command.join(" ".as_ref()).as_encoded_bytes());
        let command = Some(command.without_secrets()).filter(|command| !command.is_empty());
        let filters = [
            any_of("matching", &self.patterns),
            any_of("in pool", &self.pools),
            any_of("in cgroup", self.cgroups.iter().map(|path| path.display())),
            any_of("in container", self.containers.iter().map(|container| &container.text)),
            any_of("in pod", &self.pods),
        ];
        let filters: Vec<_> = filters.into_iter().flatten().collect();
        let whom = command.or_else(|| any_of("process", &self.pids));
        let whom =
            whom.unwrap_or_else(|| if filters.is_empty() { "every PHP process" } else { "PHP processes" }.into());
        [vec![whom], filters].concat().join(" ")
    }
}

fn passes<T>(list: &[T], matches: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}
