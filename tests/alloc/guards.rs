//! What stands between a user and a slow server.

use super::common::*;
use crate::support::{AS_NOBODY, Capture, Fpm, Php, Scratch, assert_has, binary, command, phpbpf, run};

#[test]
fn wrong_calls_are_refused() {
    for (flags, message) in [
        ("-e alloc", "it needs a target"),
        ("-e malloc", "it needs a target"),
        ("-e alloc,cpu -- true", "a run of their own"),
        ("-e alloc,malloc -- true", "a run of their own"),
        ("--sample-bytes 4k -- true", "-e alloc or -e malloc"),
        ("-e access --class A", "it needs a target"),
        ("-e access -- true", "add --class NAME or --size BYTES"),
        ("-e access,wall --class A -- true", "a run of its own"),
        ("-e access --class A --requests 1 -- true", "too few debug registers"),
        ("--class A -- true", "need -e access"),
        ("--view access -- true", "`phpbpf record -e access`"),
    ] {
        assert_has(&run(&mut phpbpf(&format!("record -o - {flags}"))).exited(2).stderr, message);
    }
}

#[test]
fn it_warns_sets_a_time_limit_and_will_not_share_a_process() {
    let mut php = worker(&Php::under_test());
    let record = |flags: &str| run(&mut phpbpf(&format!("record -e alloc -o - {flags} -p {}", php.pid())));
    assert_has(&record("--requests 1").exited(1).stderr, "need a server");

    let capture = Capture::start(&format!("-e alloc -p {}", php.pid()));
    let said = capture.process.stderr();
    let (warning, announcement) = said.split_once("Profiling").unwrap();
    assert_has(warning, "up to about 30 times slower");
    assert_has(announcement, "for 30s");
    assert_has(&record("").exited(1).stderr, &format!("process {} is tracing it; end that", capture.process.pid()));
    let usage = work(&mut php, 10);
    assert_exact(&capture.stop(), "worker.php", usage);

    Capture::start(&format!("-e alloc --duration 200ms -p {}", php.pid())).wait();
    assert!(!has_probes(php.pid()) && !is_ptraced(php.pid()));
}

#[test]
fn doctor_says_what_tracing_can_do() {
    let report = run(&mut phpbpf("doctor")).ok();
    assert_has(&report, "-e alloc allocations can be traced");
    assert_has(&report, "ok -e alloc a hardware breakpoint");
}

#[test]
fn capabilities_without_root_are_refused_where_a_breakpoint_would_never_stop_the_worker() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let files = Scratch::default();
    let all = "+bpf,+perfmon,+sys_ptrace,+dac_read_search,+sys_admin";
    let mut record = command(AS_NOBODY);
    record.args(["--inh-caps", all, "--ambient-caps", all]).arg(files.copy(&binary(), "phpbpf"));
    record.args(["record", "-e", "alloc", "--requests", "1", "-o", "-", "--pool", &fpm.pool(0)]);
    assert_has(&run(&mut record).exited(1).stderr, "only root may stop another user's process");
}
