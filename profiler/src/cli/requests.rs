//! The flags that say what a request is, and what it is called.

use crate::php::lookups::{Path, Scope};
use crate::php::marks::{FunctionPattern, JobRules, MAX_GIVEN};

#[derive(Debug, clap::Args)]
pub struct RequestArgs {
    /// Take each call of this function for a request, and time outside it as idle; for queue workers. A * in it matches
    /// anything, as in 'App\Jobs\*::handle'. Repeatable
    #[arg(long, value_name = "NAME", help_heading = "Capture")]
    request_function: Vec<FunctionPattern>,

    /// Name each such request by an argument of the function, such as '$uri' or '$job->type'. Of several, the first
    /// that is set counts
    #[arg(long, value_name = "EXPRESSION", value_parser = argument_path, requires = "request_function")]
    #[arg(help_heading = "Capture")]
    request_name: Vec<Path>,

    /// Make this key of the query, and its value, part of a request's URL. Repeatable
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    #[arg(help_heading = "Private data")]
    pub query_key: Vec<String>,
}

impl RequestArgs {
    pub fn has_functions(&self) -> bool {
        !self.request_function.is_empty()
    }

    pub fn jobs(&self) -> Result<JobRules, &'static str> {
        if self.request_function.len().max(self.request_name.len()) > MAX_GIVEN {
            return Err("give --request-function and --request-name at most 16 times each; a * can stand for many");
        }
        Ok(JobRules { functions: self.request_function.clone(), names: self.request_name.clone() })
    }
}

fn argument_path(text: &str) -> Result<Path, String> {
    const FORMS: &str = "give an argument by its name or its number, or $this, with any properties and string keys \
        after it: '$uri', '$1' or '$request->server[\"REQUEST_URI\"]'";
    if !text.starts_with('$') {
        return Err(format!("{FORMS}. Use single quotes, or the shell takes the $ for its own"));
    }
    Path::parse(text.trim(), Scope::Call).map_err(|rest| format!("phpbpf can't follow `{rest}`; {FORMS}"))
}
