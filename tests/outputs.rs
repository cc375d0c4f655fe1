//! What `record` writes, and what is left of it after a mishap.

use std::fs;
use std::io::{PipeWriter, pipe};
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Instant;

use crate::record::assert_time;
use crate::support::{
    Capture, Folded, Php, Process, Profile, Scratch, Signal, assert_has, binary, command, phpbpf, run,
};
use crate::targets::{idle, obey};

fn closed_pipe() -> PipeWriter {
    let (_reader, writer) = pipe().unwrap();
    writer
}

fn names(files: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(files.dir()).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn by_default_it_writes_a_recording_and_a_flamegraph_and_prints_the_costliest() {
    let files = Scratch::default();
    let mut record = command(["sh", "-c", r#"umask 022; exec "$@""#, "sh"]);
    record.arg(binary()).args(["record", "-F", "999", "--"]).args(Php::under_test().script_words("split.php 0.2"));
    let run = run(record.current_dir(files.dir())).exited(0);

    let [recording, flamegraph] = &names(&files)[..] else { panic!("{:?}", names(&files)) };
    assert!(recording.starts_with("phpbpf-") && recording.replace(".pbpf", ".svg") == *flamegraph, "{recording}");
    let mode = |name| fs::metadata(files.path(name)).unwrap().mode() & 0o777;
    assert_eq!((mode(recording), mode(flamegraph)), (0o600, 0o644));
    assert_has(&files.read(flamegraph), "<title>fifth (");
    assert_has(run.stderr.lines().last().unwrap(), &format!("Wrote {recording}, {flamegraph}: "));

    let rows: Vec<_> = run.stdout.lines().filter(|line| line.contains('%')).collect();
    assert!(rows.len() <= 10 && rows[0].contains("burn") && rows[1].contains("md5"), "{}", run.stdout);
    assert!(!run.stdout.contains('\x1b') && !run.stderr.contains(['\x1b', '\r']), "{run:?}");
}

#[test]
fn a_report_of_the_recording_is_what_record_wrote() {
    let profile = Profile::of("-F 999", Php::under_test().script_words("split.php 0.2"));
    assert!(profile.samples > 100);
    assert_eq!(profile.report("").0, profile.folded.0);
}

#[test]
fn a_recording_can_go_down_a_pipe() {
    let script = r#""$0" record -F 999 -o - --format recording -- "$@" | "$0" report - --format folded"#;
    let run = run(command(["sh", "-c", script]).arg(binary()).args(Php::under_test().script_words("work.php 0.1")));
    assert!(!Folded::parse(&run.ok()).with("work").is_empty());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let process = idle(&Php::under_test(), "");
    for line in ["record --duration 100ms -o - --format json", "record -o - --format recording", "top", "ps"] {
        let mut phpbpf = phpbpf(&format!("{line} --pid {}", process.pid()));
        let output = phpbpf.stdout(closed_pipe()).stderr(Stdio::piped()).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.success() && stderr.lines().all(|line| line.starts_with("Profiling")),
            "{line}: {stderr}"
        );
    }
}

#[test]
fn a_closed_pipe_does_not_hide_the_status_of_the_command() {
    for line in ["record -o - --", "top --interval 10m --"] {
        let mut phpbpf = phpbpf(line);
        phpbpf.args(Php::under_test().script_words("work.php 0.05 42")).stdout(closed_pipe());
        assert_eq!(phpbpf.output().unwrap().status.code(), Some(42), "{line}");
    }
}

#[test]
fn a_closed_pipe_leaves_no_command_behind() {
    let mut top = phpbpf("top --interval 500ms --");
    top.args(Php::under_test().script_words("work.php 20")).stdout(closed_pipe());
    assert_eq!(top.output().unwrap().status.code(), Some(128 + 2));
}

#[test]
fn a_failure_to_write_outranks_the_status_of_the_command() {
    let run = run(phpbpf("record -o /dev/full --").args(Php::under_test().script_words("work.php 0.05 42")));
    assert_has(&run.exited(1).stderr, "error: cannot write /dev/full: No space left");
}

#[test]
fn a_capture_that_never_found_php_fails_and_leaves_files_alone() {
    let files = Scratch::default();
    let old = ["old.pbpf", "old.svg", "old.txt"];
    for name in old {
        files.write(name, "precious");
    }
    // PHP that is busy outside the target doesn't count.
    let _other = Process::spawn(&mut Php::under_test().command("split.php 600"));
    for verb in [
        "record -o old.pbpf -o old.svg -o new.html",
        "record -e wall -o new.pbpf",
        "record -e alloc -o old.pbpf",
        "record",
        "trace -o old.txt",
        "trace -o new.txt",
        "top",
    ] {
        for (target, why) in
            [("--pool no-such-pool --duration 600ms", "no process matched"), ("-- true", "true ran no PHP")]
        {
            let run = run(phpbpf(&format!("{verb} {target}")).current_dir(files.dir())).exited(1);
            assert_has(&run.stderr, &format!("error: nothing was captured: {why}"));
            assert_eq!(names(&files), old, "{verb} {target}");
            assert_eq!(old.map(|name| files.read(name)), ["precious"; 3], "{verb} {target}");
        }
    }
}

#[test]
fn php_that_gave_no_sample_was_found_all_the_same() {
    let php = Php::under_test();
    let mut brief = php.words("php");
    brief.extend(["-r".into(), "exit(42);".into()]);
    Capture::launch("-F 1", brief).wait_for_status(42);

    // A binary that phpbpf has never seen, which ends before the capture does.
    let files = Scratch::default();
    let copy = files.copy(&Php::named("system").path("php"), "unknown");
    let asleep = format!("{} -n -r 'fgets(STDIN);'; exit 43", copy.display());
    let capture = Capture::launch("-v -F 1", ["sh", "-c", &asleep]);
    capture.process.wait_for_output("debug: process ");
    capture.wait_for_status(43);

    // One that starts later, and only waits.
    let tag = files.dir().file_name().unwrap().to_str().unwrap();
    let capture = Capture::start(&format!("-F 1 -P obey.php.{tag}"));
    let _late = idle(&php, tag);
    capture.stop();
}

#[test]
fn an_output_that_fails_does_not_lose_the_others() {
    let files = Scratch::default();
    let mut record = phpbpf("record -F 999 -o /dev/full -o out.folded -o out.pbpf --");
    let run = run(record.args(Php::under_test().script_words("work.php 0.1")).current_dir(files.dir())).exited(1);
    assert_has(&run.stderr, "error: cannot write /dev/full: No space left");
    let folded = Folded::parse(&files.read("out.folded"));
    assert_time(folded.with("work").total(), 0.1, 999);
    let report = crate::support::run(phpbpf("report out.pbpf --format folded").current_dir(files.dir())).ok();
    assert_eq!(Folded::parse(&report).0, folded.0);
}

#[test]
fn verbose_shows_what_the_bpf_programs_log() {
    let words = Php::under_test().script_words("work.php 0.1");
    let logs = |flags| Profile::of(flags, &words).run.stderr.lines().any(|line| line.starts_with("bpf: "));
    assert_eq!((logs("-v"), logs("")), (true, false));
}

#[track_caller]
fn read_cut(files: &Scratch) -> Folded {
    let report = run(phpbpf("report out.pbpf --format folded").current_dir(files.dir())).exited(0);
    assert_has(&report.stderr, "was cut");
    Folded::parse(&report.stdout)
}

#[test]
fn a_recording_that_is_killed_keeps_all_but_its_last_second() {
    let files = Scratch::default();
    let mut php = idle(&Php::under_test(), "");
    let record =
        Process::spawn(phpbpf(&format!("record -F 999 -o out.pbpf -p {}", php.pid())).current_dir(files.dir()));
    record.wait_for_output("Profiling");
    obey(&mut php, "work(0.5);");
    obey(&mut php, "for ($end = microtime(true) + 1; microtime(true) < $end;) rest(0.001);");
    record.stop(Signal::KILL).exited(128 + 9);
    assert_time(read_cut(&files).with("work").total(), 0.5, 999);
}

#[test]
fn a_recording_that_fills_the_disk_keeps_what_was_written() {
    let files = Scratch::default();
    let mut php = idle(&Php::under_test(), "");
    // The disk is a small tmpfs that only this shell sees, and a line on its stdin fills it.
    let script = r#"
        mkdir disk && mount -t tmpfs -o size=1m tmpfs disk || exit 9
        "$0" record -F 4999 -o disk/out.pbpf -p "$1" &
        read -r line; cat /dev/zero >disk/filler 2>/dev/null
        wait $!; status=$?
        cp disk/out.pbpf . && exit $status"#;
    let mut shell = command(["unshare", "--mount", "sh", "-c", script]);
    let mut record = Process::spawn(shell.arg(binary()).arg(php.pid().to_string()).current_dir(files.dir()));
    record.wait_for_output("Profiling");
    obey(&mut php, "work(0.3);");
    php.send("rest(100);\n");
    let start = Instant::now();
    record.wait_until("a second to pass", || start.elapsed().as_secs() >= 1);
    record.send("fill\n");

    let stderr = record.wait().exited(1).stderr;
    assert_has(&stderr, "error: cannot write disk/out.pbpf; what was written before can still be read: No space left");
    assert_time(read_cut(&files).with("work").total(), 0.3, 4999);
}

#[test]
fn a_recording_that_fills_the_disk_leaves_the_other_outputs_whole() {
    let files = Scratch::default();
    let mut php = idle(&Php::under_test(), "");
    let script = r#"mkdir disk && mount -t tmpfs -o size=4k tmpfs disk && exec "$@""#;
    let mut shell = command(["unshare", "--mount", "sh", "-c", script, "sh"]);
    shell.arg(binary()).args(["record", "-F", "4999", "-o", "disk/out.pbpf", "-o", "out.folded"]);
    let record = Process::spawn(shell.args(["-p", &php.pid().to_string()]).current_dir(files.dir()));
    record.wait_for_output("Profiling");
    obey(&mut php, "work(0.3);");
    record.wait_until("the disk to fill", || {
        obey(&mut php, "burn(0.1);");
        record.stderr().contains("cannot write disk/out.pbpf; the other outputs go on")
    });
    obey(&mut php, "rest(0.3);");

    let stderr = record.stop(Signal::INT).exited(1).stderr;
    assert_has(&stderr, "Wrote out.folded error: cannot write disk/out.pbpf");
    let folded = Folded::parse(&files.read("out.folded"));
    assert_time(folded.with("work").total(), 0.3, 4999);
    assert_time(folded.with("rest").total(), 0.3, 4999);
}

#[test]
fn a_full_temporary_directory_costs_no_report() {
    let files = Scratch::default();
    let script = r#"mkdir disk && mount -t tmpfs -o size=4k tmpfs disk && echo >disk/filler && TMPDIR=disk exec "$@""#;
    let mut shell = command(["unshare", "--mount", "sh", "-c", script, "sh"]);
    shell.arg(binary()).args(["record", "-F", "999", "-o", "out.folded", "--"]);
    run(shell.args(Php::under_test().script_words("work.php 0.3")).current_dir(files.dir())).ok();
    assert_time(Folded::parse(&files.read("out.folded")).with("work").total(), 0.3, 999);
}
