//! What `cargo xtask fuzz` runs: each parser of untrusted bytes, and all that is done with its result.
//! A finding is a panic, a hang or a huge allocation. An error is not.

mod calls;
mod files;
mod memory;
#[cfg(test)]
mod tests;

use self::files::file_of;

pub fn run(target: &str, data: &[u8]) {
    let Some((&choice, data)) = data.split_first() else { return };
    match target {
        "import" => files::import(choice, data),
        "recording" => files::recording(choice, data),
        "snapshot" => files::snapshot(choice, data),
        "heap" => memory::heap(choice, data),
        "stack" => memory::stack(choice, data),
        "statement" => calls::statement(choice, data),
        "probes" => crate::php::allocator::decode_everything(file_of(data), choice),
        _ => panic!("there is no target {target:?}"),
    }
}
