//! `phpbpf doctor`, and whether its advice works.

use crate::record::assert_time;
use crate::support::{AS_NOBODY, Folded, Php, Process, Scratch, Signal, assert_has, binary, command, phpbpf, run};
use crate::targets::{idle, obey};

#[test]
fn root_can_capture() {
    let php = Php::under_test();
    let _running = idle(&php, "");
    let report = run(&mut phpbpf("doctor")).ok();
    let release = run(&mut command(["uname", "-r"])).ok();
    assert_has(&report, &format!("ok kernel Linux {}", release.trim()));
    assert_has(&report, "ok BPF the programs load");
    assert_has(&report, &format!("ok PHP PHP {}", php.eval("echo PHP_VERSION;")));
    assert!(!report.contains("FAIL") && report.ends_with("phpbpf can capture here.\n"), "{report}");
}

#[test]
fn the_capabilities_that_it_recommends_are_enough() {
    // The copy becomes privileged, so only this test's user gets to run it.
    let files = Scratch::default();
    let copy = files.copy(&binary(), "phpbpf");
    run(command(["chown", "65534"]).arg(&copy)).ok();
    run(command(["chmod", "500"]).arg(&copy)).ok();
    let unprivileged =
        |line: &str| Process::spawn(command(AS_NOBODY).arg(&copy).args(line.split(' ')).current_dir(files.dir()));

    let report = unprivileged("doctor").wait().exited(1).stdout;
    assert_has(&report, "FAIL privileges");
    let advice = report.split('`').find_map(|quoted| quoted.strip_prefix("sudo ")).expect("a command to run");
    run(&mut command(advice.split(' '))).ok();
    assert_has(&unprivileged("doctor").wait().ok(), "ok privileges");

    // It is root's PHP, with opcache, whose lines take a look into the process.
    let mut php = idle(&Php::under_test().opcache(true), "");
    assert_has(&unprivileged(&format!("ps -p {}", php.pid())).wait().ok(), "NTS cli 0x");
    let record = unprivileged(&format!("record -F 999 -o out.folded -p {}", php.pid()));
    record.wait_for_output("Profiling");
    obey(&mut php, "work(0.3);");
    let stderr = record.stop(Signal::INT).exited(0).stderr;
    assert!(!stderr.contains("warning"), "{stderr}");
    assert_time(Folded::parse(&files.read("out.folded")).with("work").total(), 0.3, 999);

    let launched = unprivileged("record -o out.folded -- grep ^Cap[PEA] /proc/self/status").wait().stdout;
    assert_eq!(launched.matches("\t0000000000000000\n").count(), 3, "{launched}");
}
