//! `serve --pyroscope` and `--otlp`. What arrives is compared with the recording of the same run.

mod decode;
mod delivery;
mod profiles;
mod proxies;
mod receiver;
mod run;
mod tls;
mod traces;

pub use self::decode::decode;
pub use self::receiver::Receiver;
