//! Hands libFuzzer's inputs to the parser that `PHPBPF_FUZZ` names. `cargo xtask fuzz` runs it.

#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    static TARGET: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::env::var("PHPBPF_FUZZ").unwrap_or_default());
    phpbpf::fuzzing::run(&TARGET, data);
});

#[cfg(not(fuzzing))]
fn main() -> std::process::ExitCode {
    eprintln!("this needs libFuzzer; run `cargo xtask fuzz`");
    std::process::ExitCode::FAILURE
}
