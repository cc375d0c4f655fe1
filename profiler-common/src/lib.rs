//! What the BPF programs and user space share: the values in maps and in the ring buffer, the
//! description of PHP's structures, and the stack walker.

#![cfg_attr(not(test), no_std)]

pub mod access;
pub mod extras;
pub mod function_calls;
pub mod hash;
pub mod heap;
pub mod io;
pub mod jobs;
pub mod key;
pub mod layout;
pub mod lookup;
pub mod maps;
pub mod marks;
pub mod native;
pub mod phase;
pub mod probes;
pub mod request;
pub mod response;
pub mod values;
pub mod waits;
pub mod walk;
pub mod wire;
pub mod words;
