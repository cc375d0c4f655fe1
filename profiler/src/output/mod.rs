//! Where results and messages go: files, stdout and stderr.

pub mod background;
pub mod file;
pub mod messages;
pub mod outcomes;
pub mod stderr;
