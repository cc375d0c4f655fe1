//! End-to-end tests: the real binary, real BPF and real PHP. They need root; `cargo xtask test` sees to that.

mod alloc;
#[path = "reports/browsers.rs"]
mod browsers;
mod budgets;
mod calls;
mod command;
mod containers;
mod doctor;
mod dump;
mod errors;
mod faults;
mod findings;
mod heap_views;
#[path = "reports/html_data.rs"]
mod html_data;
mod io;
mod load;
mod native;
mod outputs;
mod php;
mod ps;
mod push;
mod record;
mod regression;
mod reloads;
mod requests;
mod responses;
mod routes;
mod serve;
mod servers;
mod snapshot;
mod source;
pub mod support;
mod targets;
mod top;
mod trace;
mod unharmed;
mod wall;
