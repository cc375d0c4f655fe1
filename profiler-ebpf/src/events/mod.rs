//! The programs of each kind of event. `capture::sources` has a module of the same name for each.

mod access;
mod alloc;
mod cpu;
mod exceptions;
mod function_calls;
mod gc;
mod io;
mod jobs;
mod requests;
mod scripts;
mod wall;
