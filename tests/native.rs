//! `--native` and `--view runtime`, as far as they are the same for every PHP build.

use serde_json::Value;

use crate::support::{Capture, Php, Process, Profile, Scratch, Signal, assert_has, command, phpbpf, run};

fn report(profile: &Profile, flags: &str) -> crate::support::Finished {
    run(phpbpf(&format!("report out.pbpf {flags}")).current_dir(profile.files.dir()))
}

/// The time of a part, among the stacks that hold `function`, as a share of them.
fn share(profile: &Profile, function: &str, part: &str) -> f64 {
    let data = report(profile, &format!("--view runtime --format json --focus ^{function}$")).ok();
    let data: Value = serde_json::from_str(&data).unwrap();
    let parts = data["parts"].as_array().unwrap();
    let sum = |keep: &dyn Fn(&Value) -> bool| -> f64 {
        parts.iter().filter(|row| keep(row)).map(|row| row["self"].as_f64().unwrap()).sum()
    };
    assert!((sum(&|_| true) - data["total"].as_f64().unwrap()).abs() <= parts.len() as f64, "{data}");
    sum(&|row| row["part"] == part) / sum(&|_| true)
}

#[test]
fn the_runtime_view_finds_each_part() {
    let profile = Profile::of("--native -F 999", Php::named("system").script_words("runtime.php 0.4"));
    for (function, part, least) in [
        ("computing", "vm", 0.2),
        ("collecting", "collector", 0.8),
        ("compiling", "compiler", 0.3),
        ("hashing", "extension", 0.8),
        ("churning", "allocator", 0.01),
        ("churning", "refcounting", 0.01),
    ] {
        let share = share(&profile, function, part);
        assert!(share >= least, "{part} has {share:.2} of {function}:\n{}", report(&profile, "--view runtime").ok());
    }
    assert_has(&report(&profile, "--view runtime").ok(), "inlined into other code and can't be seen");
}

#[test]
fn the_runtime_view_needs_c_frames_and_record_supplies_them() {
    let words = Php::named("system").script_words("callbacks.php 0.2 computing");
    let refused = report(&Profile::of("", &words), "--view runtime").exited(2);
    assert_has(&refused.stderr, "record with --native");
    assert_has(&run(phpbpf("record --view runtime -o - --").args(&words)).ok(), "% VM");
    assert_has(&run(phpbpf("record --native -e alloc --").args(&words)).exited(2).stderr, "drop one or the other");
}

/// The system's PHP, with a library of our own preloaded into it that burns CPU in `hidden`.
/// That function follows an exported one, and has its name only in the debug file.
fn with_library(files: &Scratch) -> Vec<std::ffi::OsString> {
    files.write(
        "spin.c",
        "#include <sys/resource.h>
        void exported(void) {}
        __attribute__((noinline)) static void hidden(void) { for (volatile int i = 0; i < 1000000; i++); }
        int getrusage(int who, struct rusage *usage) { long syscall(long, ...); hidden(); return syscall(NUMBER, who, usage); }",
    );
    let build = format!(
        "gcc -O1 -fno-toplevel-reorder -fomit-frame-pointer -shared -fPIC -DNUMBER={} spin.c -o spin.so
        objcopy --only-keep-debug spin.so spin.debug
        objcopy --strip-all --add-gnu-debuglink=spin.debug spin.so",
        libc::SYS_getrusage
    );
    run(command(["sh", "-ec", &build]).current_dir(files.dir())).ok();
    let preload = ["env".into(), format!("LD_PRELOAD={}", files.path("spin.so").display()).into()];
    preload.into_iter().chain(Php::named("system").script_words("callbacks.php 0.3 computing")).collect()
}

#[test]
fn a_hidden_function_is_named_by_its_debug_file_or_else_by_its_offset() {
    let files = Scratch::default();
    let words = with_library(&files);
    let named = Profile::of("--native -F 499", &words).folded;
    assert!(named.ending("getrusage;hidden").total() * 2 > named.with("computing").total(), "{named}");

    let symbols = run(command(["nm", "spin.debug"]).current_dir(files.dir())).ok();
    let address = symbols.lines().find_map(|line| line.strip_suffix(" t hidden")).unwrap().trim_start_matches('0');
    files.write("spin.debug", "no longer a debug file");
    let bare = Profile::of("--native -F 499", &words).folded;
    assert!(
        bare.ending(&format!("getrusage;spin.so+0x{address}")).total() * 2 > bare.with("computing").total(),
        "{bare}"
    );
    assert!(bare.with("exported").is_empty(), "{bare}");
}

#[test]
fn a_process_that_has_gone_is_unwound_from_its_executable() {
    let php = Php::named("system");
    let files = Scratch::default();
    // `--pid` wants a PHP that is running, so the target is a pattern that only this test's PHP matches.
    let mark = files.dir().display();
    let php = php.set(format!("user_agent={mark}"));
    let mut shell = command(["sh", "-c", r#"for run in 1 2; do read _; "$@"; echo "ran $run"; done; read _"#, "sh"]);
    shell.args(php.script_words("callbacks.php 0.3 sorting"));
    let mut shell = Process::spawn(&mut shell);
    let capture = Capture::start(&format!("--native -F 499 -P user_agent={mark}"));
    shell.send("\n");
    shell.wait_for_output("ran 1");
    capture.process.signal(Signal::STOP);
    shell.send("\n");
    shell.wait_for_output("ran 2");
    capture.process.signal(Signal::CONT);

    let profile = capture.stop();
    let hashing = profile.folded.with("md5");
    let whole = hashing.with("_start");
    let cut = hashing.with("[C frames missing]").with("php_execute_script");
    assert!(profile.count(&whole) >= 10 && profile.count(&cut) >= 10, "{hashing}");
    assert_has(&profile.closing, "C stacks unwound only in part");
}
