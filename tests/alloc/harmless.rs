//! The traced process behaves as it would have, and has its full speed back afterwards.

use super::common::*;
use super::requests::{get, pool};
use crate::support::{Capture, Php, Process, Signal, assert_has, children, command, phpbpf, run, wait_until};
use crate::targets::{idle, obey};

#[test]
fn output_and_exit_status_are_the_same_with_fibers() {
    let php = Php::under_test();
    let plain = run(&mut php.command("alloc/fibers.php")).exited(255);
    for event in ["alloc", "malloc"] {
        let profile =
            Capture::launch(&format!("-e {event}"), php.script_words("alloc/fibers.php")).wait_for_status(255);
        assert_eq!(profile.run.stdout, plain.stdout);
        assert_whole(&profile);
        assert!(event == "malloc" || profile.folded.with("in_fiber").total() >= 5 * 50 * 3000, "{}", profile.folded);
    }
}

#[test]
fn siblings_and_children_have_no_probes() {
    let php = Php::under_test();
    let sibling = idle(&php, "");
    let mut traced = idle(&php, "");
    let capture = Capture::start(&format!("-e alloc -p {}", traced.pid()));
    let later = idle(&php, "");
    assert!(has_probes(traced.pid()) && !has_probes(sibling.pid()) && !has_probes(later.pid()));

    let probed = php.script("alloc/probed.php");
    obey(&mut traced, &format!("require '{}'; if (!pcntl_fork()) exit(probed()); pcntl_wait($s);", probed.display()));
    obey(&mut traced, r#"passthru('echo " spawned"; exit 7', $status); echo "status $status\n";"#);
    assert!(traced.stdout().contains("cleandone 1\n spawned\nstatus 7\n"), "{}", traced.stdout());
    assert!(has_probes(traced.pid()));
    assert_has(&capture.stop().closing, "; 1 process not traced, beyond --max-processes");
    assert!(!has_probes(traced.pid()) && !is_ptraced(traced.pid()));
}

#[test]
fn every_signal_passes_through() {
    let mut php = idle(&Php::under_test().extension("posix"), "");
    let pid = php.pid();
    let capture = Capture::start(&format!("-e alloc -p {pid}"));
    // Each signal is a stop, and they follow as fast as the tracer can answer.
    obey(
        &mut php,
        "$got = 0; pcntl_async_signals(true); \
         foreach ([SIGUSR1, SIGURG, SIGTRAP] as $s) pcntl_signal($s, function () { $GLOBALS['got']++; });",
    );
    let storm = format!("for n in $(seq 300); do kill -WINCH {pid}; done");
    let others = Process::spawn(&mut command(["sh", "-c", &storm]));
    obey(
        &mut php,
        r#"for ($i = 0; $i < 3000; $i++) posix_kill(getmypid(), [SIGUSR1, SIGURG, SIGTRAP][$i % 3]); echo "got $got\n";"#,
    );
    others.wait().ok();
    assert!(php.stdout().contains("got 3000\n"), "{}", php.stdout());
    php.stop(Signal::TERM).exited(128 + 15);
    assert_whole(&capture.wait());
}

#[test]
fn a_stopped_process_stays_stopped_until_it_is_continued() {
    let mut php = worker(&Php::under_test());
    let pid = php.pid();
    let capture = Capture::start(&format!("-e alloc -p {pid}"));
    let stop = |php: &Process| {
        php.signal(Signal::STOP);
        wait_until("the stop", || state(pid).eq_ignore_ascii_case(&'t'));
    };
    stop(&php);
    php.signal(Signal::CONT);
    let usage = work(&mut php, 10);

    stop(&php);
    assert_exact(&capture.stop(), "worker.php", usage);
    wait_until("it to be stopped with no tracer", || state(pid) == 'T');
    php.signal(Signal::CONT);
    work(&mut php, 10);
}

#[test]
fn ctrl_z_suspends_phpbpf_with_its_command() {
    let php = Php::under_test();
    let mut capture = Capture::launch("-e alloc", php.script_words("alloc/worker.php"));
    capture.process.wait_for_output("ready");
    let group = rustix::process::Pid::from_raw(capture.process.pid() as i32).unwrap();
    rustix::process::kill_process_group(group, Signal::TSTP).unwrap();
    wait_until("phpbpf to stop", || state(capture.process.pid()) == 'T');
    rustix::process::kill_process_group(group, Signal::CONT).unwrap();
    let usage = work(&mut capture.process, 10);
    assert_exact(&capture.wait(), "worker.php", usage);
}

#[test]
fn killing_phpbpf_leaves_a_busy_process_running_and_clean() {
    let php = Php::under_test();
    let mut launched = Process::spawn(phpbpf("record -e alloc -o /dev/null --").args(php.script_words("obey.php")));
    launched.wait_for_output("ready");
    let pid = children(launched.pid()).into_iter().find(|&child| is_ptraced(child)).unwrap();
    // It resizes all the time, so a return probe is likely to be pending.
    launched.send("echo \"busy\\n\"; for ($i = 0; $i < 3000000; $i++) { $s = \"$i\"; $s .= 'grow by this'; }\n");
    launched.wait_for_output("busy");
    assert!(has_probes(pid));
    launched.signal(Signal::KILL);
    wait_until("the probes to go", || !has_probes(pid) && !is_ptraced(pid));
    wait_until("PHP to finish its work", || launched.stdout().contains("done 1"));
}

#[test]
fn killing_phpbpf_frees_a_worker_that_it_holds() {
    let fpm = pool(&Php::under_test(), 1);
    let worker = fpm.workers()[0];
    let capture = Capture::start(&format!("-e alloc --one-in 1 -p {}", fpm.pid()));
    assert!(get(&fpm, "/").probed);
    capture.process.signal(Signal::STOP);
    wait_until("phpbpf to stop", || state(capture.process.pid()) == 'T');
    std::thread::scope(|scope| {
        let request = scope.spawn(|| get(&fpm, "/").pid);
        wait_until("the worker to be held", || state(worker) == 't' || request.is_finished());
        capture.process.signal(Signal::KILL);
        assert_eq!(request.join().unwrap(), worker);
    });
    wait_until("the probes to go", || !has_probes(worker));
    assert_eq!(get(&fpm, "/").pid, worker);
}
