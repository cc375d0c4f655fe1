//! The programs of each kind of event. `capture::sources` has the other half of each.

mod access;
mod alloc;
mod cpu;
mod exceptions;
mod function_calls;
mod gc;
mod io;
mod jobs;
mod one_in;
mod requests;
mod scripts;
mod wall;
