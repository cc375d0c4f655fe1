//! The flags that opt in to a request's private data.

use crate::php::request::Private;

#[derive(Debug, clap::Args)]
pub struct PrivateArgs {
    /// Show these parts of each request too; they can hold passwords and session ids
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Private data")]
    request_info: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Part {
    Query,
    Cookie,
}

impl PrivateArgs {
    pub fn private(&self) -> Private {
        Private { query: self.request_info.contains(&Part::Query), cookie: self.request_info.contains(&Part::Cookie) }
    }
}
