//! A call that can't work says why, before anything is captured, launched or overwritten.

use std::process::Command;

use crate::support::{AS_NOBODY, Process, Scratch, assert_has, binary, command, phpbpf, run};

/// Runs where `old.pbpf` is an earlier recording, and where a launched `touch ran` would show.
#[track_caller]
fn refuses(command: &mut Command, status: i32, message: &str) {
    let files = Scratch::default();
    files.write("old.pbpf", "precious");
    let run = run(command.current_dir(files.dir())).exited(status);
    assert_has(&run.stderr, message);
    assert!(run.stderr.starts_with("error: ") && !run.stderr.contains("Profiling") && run.stdout.is_empty(), "{run:?}");
    assert_eq!(files.read("old.pbpf"), "precious");
    assert_eq!(std::fs::read_dir(files.dir()).unwrap().count(), 1, "something was written");
}

#[test]
fn no_privileges() {
    let scratch = Scratch::default();
    let copy = scratch.copy(&binary(), "phpbpf");
    for verb in ["record", "top"] {
        let message = "lacks (CAP_BPF and CAP_PERFMON); run phpbpf with sudo";
        refuses(command(AS_NOBODY).arg(&copy).args([verb, "--", "touch", "ran"]), 1, message);
    }
    let mut confined = command(["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"]);
    refuses(confined.arg(&copy).args(["record", "--", "touch", "ran"]), 1, "in a container, add --privileged");
}

#[test]
fn no_such_pid() {
    // Above the kernel's highest.
    for verb in ["record -o old.pbpf", "top", "ps"] {
        refuses(&mut phpbpf(&format!("{verb} -p 4194305")), 1, "there is no process 4194305; `phpbpf ps` lists");
    }
}

#[test]
fn not_php() {
    let cat = Process::spawn(&mut command(["cat"]));
    let pid = cat.pid();
    refuses(&mut phpbpf(&format!("record -o old.pbpf -p {pid}")), 1, &format!("process {pid} (cat) is not PHP"));
}

#[test]
fn a_bad_regex() {
    for flag in ["--target-regex", "--php-regex", "--focus"] {
        refuses(&mut phpbpf(&format!("record -o old.pbpf {flag} ( -- touch ran")), 2, "unclosed group");
    }
}

#[test]
fn an_unwritable_output() {
    for (output, message) in [
        ("missing/out.svg", "cannot write missing/out.svg: its directory does not exist"),
        ("/proc/out.pbpf", "cannot write /proc/out.pbpf"),
        (".", "cannot write .: is a directory"),
        ("out.docx", "the name out.docx picks no format"),
    ] {
        refuses(&mut phpbpf(&format!("record -o old.pbpf -o {output} -- touch ran")), 2, message);
    }
}

#[test]
fn a_value_out_of_range() {
    for flag in ["--rate 0", "--depth 1025", "--duration 0", "--duration soon", "--event heat", "--php-version 5.6"] {
        refuses(&mut phpbpf(&format!("record {flag} -- touch ran")), 2, flag.split(' ').next().unwrap());
    }
}

#[test]
fn a_command_that_cannot_be_run() {
    for program in ["no-such-program", "./missing", "./old.pbpf", "/"] {
        refuses(&mut phpbpf(&format!("record -o old.pbpf -- {program}")), 1, &format!("can't run {program}"));
    }
}
