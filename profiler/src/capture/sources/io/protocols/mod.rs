//! Reads the start of a message that PHP has sent. It can be cut at any byte, and it is untrusted.

pub mod cache;
pub mod dns;
pub mod http;
pub mod sql;
#[cfg(test)]
mod tests;
