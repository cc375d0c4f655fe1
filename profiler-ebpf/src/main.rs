//! phpbpf's BPF programs. They keep to what Linux 5.10 accepts.
//!
//! A function marked `#[unsafe(no_mangle)] #[inline(never)]` is a BPF global function. The verifier
//! checks it once, by itself, however often it is called; in exchange it takes only integers, and
//! finds its state in a map.

#![no_std]
#![no_main]

mod cache;
mod calls;
mod closures;
mod events;
mod extras;
mod globals;
mod identity;
mod jobs;
mod kernel;
mod last_send;
mod lifecycle;
mod lookup;
mod maps;
mod marks;
mod names;
mod native;
mod php_thread;
mod registers;
mod request;
mod routes;
mod socket;
mod stack;
mod thread;
mod traced;
mod url;
mod user;
mod work;

/// The kernel lets only programs with a GPL-compatible licence read memory.
#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}
