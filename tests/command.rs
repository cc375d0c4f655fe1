//! A launched command behaves as it would without phpbpf.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::record::{assert_time, numbers};
use crate::support::{
    Capture, Folded, NOBODY, Php, Process, Profile, Scratch, Signal, Terminal, assert_has, binary, phpbpf, run,
};
use crate::targets::obey;

#[test]
fn it_keeps_its_stdio() {
    let mut capture = Capture::launch("-F 999", Php::under_test().script_words("obey.php"));
    obey(&mut capture.process, r#"work(0.05); fwrite(STDERR, "complaint\n");"#);
    let profile = capture.wait();
    assert_eq!(profile.run.stdout, "ready\ndone 1\n");
    let stderr: Vec<_> = profile.run.stderr.lines().collect();
    assert!(
        matches!(stderr[..], [first, "complaint", .., last] if first.starts_with("Profiling ") && last.starts_with("Wrote ")),
        "{stderr:?}"
    );
    assert!(!profile.folded.with("work").is_empty());
}

#[test]
fn its_stdout_goes_to_stderr_when_the_profile_takes_stdout() {
    let mut record = phpbpf("record -F 999 -o - --format folded --");
    let run = run(record.args(Php::under_test().script_words("work.php 0.05"))).exited(0);
    assert!(!Folded::parse(&run.stdout).with("work").is_empty());
    assert_eq!(numbers(run.stderr.lines().nth(1).unwrap()).len(), 2);
}

#[test]
fn it_inherits_no_descriptor_signal_mask_or_limit() {
    // The masks' last seven digits are signals 1 to 28. The C library keeps some higher ones for itself.
    let look = "ls /proc/$$/fd; grep -E '^Sig(Ign|Blk)' /proc/self/status | grep -oE '.{7}$'; ulimit -l; ulimit -n";
    let look = ["sh", "-c", look];
    let launched = run(phpbpf("record -o /dev/null --").args(look));
    assert_eq!(launched.stdout, run(&mut crate::support::command(look)).ok());
}

#[test]
fn its_exit_status_is_passed_on() {
    let profile = Capture::launch("-F 999", Php::under_test().script_words("work.php 0.05 42")).wait_for_status(42);
    assert!(!profile.folded.with("work").is_empty());
    let killed = ["sh", "-c", r#""$@"; kill -KILL $$"#, "sh"].map(Into::into);
    let killed = killed.into_iter().chain(Php::under_test().script_words("work.php 0.01"));
    Capture::launch("", killed).wait_for_status(128 + 9);
}

#[test]
fn signals_reach_it_and_the_profile_is_still_written() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut capture = Capture::launch("-F 999", Php::under_test().script_words("obey.php"));
        obey(&mut capture.process, "work(0.05);");
        capture.process.send("echo 'busy'; rest(100);\n");
        capture.process.wait_for_output("busy");
        capture.process.signal(signal);
        assert!(!capture.wait_for_status(128 + signal.as_raw()).folded.with("work").is_empty());
    }
}

#[test]
fn ctrl_c_on_a_terminal_reaches_it_once() {
    // It cleans up until phpbpf has written its files, and a while longer, and counts the signals.
    let code = "pcntl_async_signals(true); $n = 0; pcntl_signal(SIGINT, function () use (&$n) { $n++; });
        echo 'ready'; while (!file_exists('out.folded')) usleep(1000); usleep(300000); exit(40 + $n); // tmux would take a final semicolon for its own";
    let record = [binary().into()].into_iter().chain(["record", "-o", "out.folded", "--"].map(Into::into));
    let terminal = Terminal::open(record.chain(Php::under_test().words("php")).chain(["-r".into(), code.into()]));
    terminal.wait_for("ready");
    terminal.press("C-c");
    assert_has(&terminal.assert_restored(41), "Wrote out.folded");
}

#[test]
fn it_runs_on_after_the_duration() {
    let mut capture = Capture::launch("-F 999 --duration 300ms", Php::under_test().script_words("obey.php"));
    capture.process.wait_for_output("Wrote ");
    obey(&mut capture.process, "work(0.05);");
    capture.process.send("exit(7);\n");
    assert!(capture.wait_for_status(7).folded.with("work").is_empty());
}

#[test]
fn php_is_followed_through_a_shell() {
    let words = ["sh", "-c", r#""$@"; exec "$@""#, "sh"].map(Into::into);
    let profile = Profile::of("-F 999", words.into_iter().chain(Php::under_test().script_words("work.php 0.05")));
    assert_eq!(profile.report("--group-by pid").ending("work;burn").stacks().count(), 2);
    assert_has(&profile.closing, "from 2 processes");
}

#[test]
fn under_sudo_it_runs_as_the_invoking_user_who_owns_the_files() {
    let files = Scratch::default();
    let code = "echo `id -u; id -G; grep CapEff /proc/self/status`, getenv('USER'); for ($i = 0; $i < 5e6; $i++);";
    let mut record = phpbpf("record -F 999 -o out.pbpf -o out.svg --");
    record.arg(Php::under_test().path("php").canonicalize().unwrap()).args(["-n", "-r", code]).current_dir(files.dir());
    let run = Process::spawn(record.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string())))).wait();
    assert_eq!(run.ok(), format!("{NOBODY}\n{NOBODY}\nCapEff:\t0000000000000000\nnobody"));
    for name in ["out.pbpf", "out.svg"] {
        let metadata = fs::metadata(files.path(name)).unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (NOBODY, NOBODY), "{name}");
    }
    assert_has(&files.read("out.svg"), "Command line code");
}

#[test]
fn a_php_that_a_wrapper_is_given_is_profiled_from_its_start() {
    let php = Php::under_test();
    let files = Scratch::default();
    let copy = files.path("php8");
    run(Command::new("cp").arg(php.path("php")).arg(&copy)).ok();
    // phpbpf is stopped for as long as PHP runs, so it can't examine the binary then.
    let wrapper = ["sh", "-c", r#"kill -STOP $PPID; "$@"; kill -CONT $PPID"#, "sh"].map(OsString::from);
    let script = [copy.into(), "-n".into(), php.script("split.php").into(), "0.5".into()];
    let profile = Profile::of("-F 999", wrapper.into_iter().chain(script));
    assert_time(profile.folded.total(), numbers(&profile.run.stdout)[3], 999);
}
