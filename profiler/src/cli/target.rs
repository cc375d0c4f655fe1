//! The flags that say what to look at, shared by every command that reads live processes.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use regex::Regex;

use crate::linux::cgroups::cgroup_path;
use crate::php::Overrides;
use crate::php::versions::Version;
use crate::target::{ContainerFilter, Target};

/// With none of these, the target is every PHP process. A repeated flag widens it; different flags narrow it.
#[derive(Debug, clap::Args)]
#[command(
    next_help_heading = "Target (default: every PHP process; a repeated flag widens it, different flags narrow it)"
)]
pub struct TargetArgs {
    /// That process, its threads and its descendants
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Vec<u32>,

    /// PHP processes whose command line matches
    #[arg(short = 'P', long, value_name = "RE")]
    target_regex: Vec<Regex>,

    /// The workers of a php-fpm pool
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pool: Vec<String>,

    /// PHP processes in a cgroup or below it
    #[arg(long, value_name = "PATH")]
    cgroup: Vec<PathBuf>,

    /// PHP processes in a container, by its name or the start of its id
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    container: Vec<String>,

    /// PHP processes in a Kubernetes pod; a prefix of its name or uid will do
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pod: Vec<String>,

    /// Read every PHP as this version, whatever its binary says
    #[arg(long, value_name = "X.Y")]
    php_version: Option<Version>,

    /// Look for PHP only in executables and libraries whose path matches
    #[arg(long, value_name = "RE")]
    php_regex: Option<Regex>,
}

impl TargetArgs {
    pub fn target(&self) -> Target {
        Target {
            pids: self.pid.clone(),
            command: Vec::new(),
            patterns: self.target_regex.clone(),
            pools: self.pool.clone(),
            cgroups: self.cgroup.iter().map(|path| cgroup_path(path)).collect(),
            containers: self.container.iter().map(|text| ContainerFilter::new(text)).collect(),
            pods: self.pod.clone(),
        }
    }

    pub fn overrides(&self) -> Overrides {
        Overrides { version: self.php_version, path: self.php_regex.clone() }
    }
}
