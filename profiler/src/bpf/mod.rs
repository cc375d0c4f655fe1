//! Loading the BPF programs, and reading what they send.

mod btf;
pub mod clocks;
pub mod programs;
pub mod record;
pub mod ring;
pub mod uprobes;
