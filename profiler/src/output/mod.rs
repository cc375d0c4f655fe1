//! Where results and messages go: files, stdout and stderr.

pub mod background;
pub mod file;
pub mod messages;
pub mod outcomes;
pub mod stderr;

/// For the commands that list processes.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ListFormat {
    Text,
    Json,
}
