//! `serve --pyroscope` and `--otlp`. What arrives is compared with the recording of the same run.

mod decode;
mod delivery;
mod profiles;
mod receiver;
mod run;
mod tls;
