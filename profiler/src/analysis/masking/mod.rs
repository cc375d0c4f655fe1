//! Takes the values out of what PHP asks of other servers, so that like calls share a text and no text is private.

mod key;
mod redis;
mod sql;
#[cfg(test)]
mod tests;
mod words;

pub use key::{host_shape, key_shape, request_shape, url_shape};
pub use redis::redis_command;
pub use sql::{CUT, Dialect, mask_sql};
