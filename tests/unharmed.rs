//! PHP that is under ptrace runs on, whatever happens to phpbpf or to its output.

use std::fs::File;
use std::os::fd::OwnedFd;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Action, tcflow};

use crate::alloc::common::{has_probes, is_ptraced, state};
use crate::snapshot::{limited, watching};
use crate::support::*;

/// Each way in which phpbpf holds a pool.
const HOLDS: [&str; 4] = [
    "record -e alloc --duration 10m -o out.pbpf",
    "record -e alloc --duration 10m -o out.pbpf --url ^/never",
    "heap --on-limit --max-snapshots 100 --cooldown 0",
    "heap --above 8M --max-snapshots 100 --cooldown 0",
];

/// A worker's end is a stop for its master too, so they are replaced often.
fn pool() -> Fpm {
    Fpm::start(&limited(&Php::under_test()), "pm.max_requests = 2")
}

/// Among the requests is one for each reason that a worker is stopped.
fn serve_some(fpm: &Fpm) {
    for _ in 0..2 {
        assert_has(&fpm.get_failure("snapshot/hoard.php?limit"), "exhausted");
        assert_has(&fpm.get("snapshot/hoard.php?fill"), "filled");
        assert_has(&fpm.get("snapshot/hoard.php?small"), "filled");
    }
}

/// The end that a terminal emulator has, and the path of the other.
fn pseudo_terminal() -> (OwnedFd, String) {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let path = pty::ptsname(&master, []).unwrap().into_string().unwrap();
    (master, path)
}

#[test]
fn a_paused_terminal_keeps_no_worker_stopped() {
    for flags in HOLDS.into_iter().chain(["top -e alloc --duration 10m --interval 100ms"]) {
        let fpm = pool();
        let files = Scratch::default();
        let (_master, path) = pseudo_terminal();
        let terminal = File::options().write(true).open(&path).unwrap();
        let mut shell = command(["sh", "-c", &format!("exec \"$0\" {flags} -p {} <{path} >{path} 2>&1", fpm.pid())]);
        let profiler = Process::spawn(shell.arg(binary()).env("TERM", "xterm").current_dir(files.dir()));
        profiler.wait_until("the pool to be held", || fpm.workers().into_iter().any(is_ptraced));

        tcflow(&terminal, Action::OOff).unwrap();
        serve_some(&fpm);
        assert!(is_ptraced(fpm.pid()), "{flags}: phpbpf was held up, and had to let go");
    }
}

#[test]
fn a_pool_serves_while_phpbpf_is_stopped_and_is_held_again_afterwards() {
    for flags in HOLDS {
        let fpm = pool();
        let files = Scratch::default();
        let profiler = Process::spawn(phpbpf(&format!("{flags} -p {}", fpm.pid())).current_dir(files.dir()));
        profiler.wait_for_output("Profiling");
        profiler.signal(Signal::STOP);
        serve_some(&fpm);
        wait_until("two live workers", || fpm.workers().into_iter().filter(|&pid| state(pid) != 'Z').count() == 2);
        assert!(!is_ptraced(fpm.pid()), "{flags}");

        profiler.signal(Signal::CONT);
        profiler.wait_for_output("PHP ran on unwatched");
        profiler.wait_until("the pool to be held again", || fpm.workers().into_iter().all(is_ptraced));
    }
}

#[test]
fn the_limit_is_caught_after_phpbpf_was_stopped() {
    let fpm = pool();
    let files = Scratch::default();
    let watch = watching(&files, &format!("--on-limit --no-snapshot -p {}", fpm.pid()));
    watch.signal(Signal::STOP);
    serve_some(&fpm);
    watch.signal(Signal::CONT);
    wait_until("a catch", || {
        fpm.get_failure("snapshot/hoard.php?limit");
        watch.status().is_some()
    });
    assert_has(&watch.wait().ok(), "last_straw");
}

#[test]
fn a_stopped_phpbpf_leaves_no_probes_in_a_busy_script_and_reports_the_gap() {
    let script = crate::snapshot::hoarding(&Php::under_test(), "churn");
    let capture = Capture::start(&format!("-e alloc --duration 10m -p {}", script.pid()));
    assert!(has_probes(script.pid()));
    capture.process.signal(Signal::STOP);
    script.wait_until("the probes to go", || !has_probes(script.pid()) && !is_ptraced(script.pid()));
    capture.process.signal(Signal::CONT);
    script.wait_until("the probes to be back", || has_probes(script.pid()));
    assert_has(&capture.stop().closing, "while phpbpf was stopped or starved");
}

#[test]
fn php_runs_on_if_the_tracer_itself_is_stopped_or_killed() {
    for signal in [Signal::STOP, Signal::KILL] {
        let fpm = pool();
        let files = Scratch::default();
        let profiler = Process::spawn(phpbpf(&format!("{} -p {}", HOLDS[1], fpm.pid())).current_dir(files.dir()));
        profiler.wait_for_output("Profiling");
        let tracer = rustix::process::Pid::from_raw(children(profiler.pid())[0] as i32).unwrap();
        rustix::process::kill_process(tracer, signal).unwrap();
        serve_some(&fpm);
    }
}

/// `flags` names a way to hold the script.
#[track_caller]
pub fn assert_timeouts_are_whole(php: &Php, flags: &str) {
    let php = php.clone().extension("sockets");
    let mut script = Process::spawn(&mut php.command("waits/timeouts.php"));
    let files = Scratch::default();
    script.wait_for_output("ready");
    let profiler = Process::spawn(phpbpf(&format!("{flags} -p {}", script.pid())).current_dir(files.dir()));
    profiler.wait_for_output("Profiling");
    script.send("\n");
    script.wait_for_output("done");
    assert!(is_ptraced(script.pid()), "{flags}: {}", profiler.stderr());
    assert_has(&script.stdout(), "ready socket_read: timed out sigtimedwait: timed out select: timed out done");
}

#[test]
fn timed_waits_end_on_time_while_children_exit() {
    for flags in [HOLDS[0], HOLDS[2], HOLDS[3]] {
        assert_timeouts_are_whole(&Php::under_test(), flags);
    }
}

#[test]
fn a_signal_with_a_handler_still_ends_a_timed_wait() {
    let mut php = crate::targets::idle(&Php::under_test().extension("sockets"), "");
    let _capture = Capture::start(&format!("-e alloc -p {}", php.pid()));
    let code = "pcntl_signal(SIGALRM, function () {}); pcntl_alarm(1); socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair); \
        socket_set_option($pair[0], SOL_SOCKET, SO_RCVTIMEO, ['sec' => 60, 'usec' => 0]); @socket_read($pair[0], 1); \
        echo socket_last_error($pair[0]) === SOCKET_EINTR ? 'interrupted' : 'not', \"\\n\";";
    crate::targets::obey(&mut php, code);
    assert_has(&php.stdout(), "ready interrupted done");
}
