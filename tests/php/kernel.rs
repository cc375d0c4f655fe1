//! What depends on the kernel or the architecture. `cargo xtask vm` runs these in slow guests that have
//! only busybox and PHP.

mod alloc;
mod snapshot;

use super::common::*;
use super::features::{Feature, needs};
use super::lines::assert_line_shares;
use super::native::{CALL, assert_mostly, callbacks};
use super::stacks::assert_equal_backtraces;
use crate::io::expected::{assert_calls, row};
use crate::record::{assert_time, numbers};
use crate::requests::{route, stop_after};
use crate::support::{BuiltIn, Capture, Folded, Php, Process, Scratch, assert_has, binary, command, phpbpf, run};

const NEW_PID_NAMESPACE: [&str; 4] = ["unshare", "--pid", "--fork", "--mount-proc"];

#[test]
fn stacks_equal_the_backtrace() {
    let cases = ["plain", "closures", "yield_from", "unwinding", "frameless", "long_names", "deep"];
    let (mode, php) = Mode::interpreted(&Php::under_test()).pop().unwrap();
    assert_equal_backtraces(&php, &cases, 60, &format!("{mode:?}"));
}

#[test]
fn calls_on_sockets_are_counted_and_timed() {
    let report = assert_calls(&needs(&[Feature::Openssl]).on_loopback().extension("json"), "io/sockets.php");
    assert_eq!(row(&report, "[connect]")["count"], 3, "{report:#}");
}

#[test]
fn the_running_line_comes_from_the_register() {
    let (_, php) = Mode::interpreted(&Php::under_test()).pop().unwrap();
    assert_line_shares(&php, 0.7);
}

#[test]
fn time_in_the_kernel_goes_to_the_line_that_asked_for_it() {
    const SCRIPT: &str = "builds/system_calls.php";
    let php = Php::under_test().opcache(false);
    let lines = past_the_gate("", php.script_words(&format!("{SCRIPT} 0.3"))).report("--lines");
    for (function, marker, leaf) in [("reads", "read", ";fread"), ("faults", "copy", "")] {
        let whole = inside(&lines, function);
        let right = whole.ending(&format!("{}{leaf}", at_marker(&php, function, SCRIPT, marker)));
        assert!(!right.is_empty() && right.total() * 10 >= whole.total() * 8, "{whole}");
    }
}

#[test]
fn forks_and_execs_are_followed() {
    let php = Php::under_test();
    let profile = past_the_gate("", php.script_words("builds/family.php"));
    assert_named(&php, &profile, "execed");
    let can_fork = Feature::Pcntl.is_in(&php);
    for (function, expected) in [("parent_again", true), ("forked", can_fork)] {
        let samples = profile.count(&profile.folded.with(function).with("burn"));
        assert_eq!(samples >= 20, expected, "{function}:\n{}", profile.folded);
    }
}

#[test]
fn php_in_a_pid_namespace_is_profiled() {
    let php = Php::under_test();
    let words = prefixed(&NEW_PID_NAMESPACE, php.script_words("builds/named.php contained 0.2"));
    assert_named(&php, &past_the_gate("", words), "contained");
}

#[test]
fn phpbpf_in_a_pid_namespace_profiles_what_is_inside_and_says_so() {
    let php = Php::under_test();
    let files = Scratch::default();
    let outside = at_the_gate(php.script_words("builds/named.php outside 0.2"));
    // The shell is the namespace's first process. A job in the background would lose its stdin.
    let script = format!(
        "'{}' record {FLAGS} --group-by pid -o out.folded & profiler=$!
         exec 3<&0; \"$@\" <&3 & echo \"pid $!\"; wait $!; kill $profiler; wait $profiler",
        binary().display()
    );
    let words = prefixed(&NEW_PID_NAMESPACE, shell(&script, php.script_words("builds/named.php inside 0.2")));
    let namespace = Process::spawn(command(words).current_dir(files.dir()));
    namespace.wait_for_output("Profiling ");
    namespace.wait_for_output(" runs with");
    outside.wait().ok();
    let finished = namespace.wait().exited(0);

    assert_has(&finished.stderr, "sees only the processes inside it; to see the host's, use `docker run --pid=host`");
    let pid = finished.stdout.lines().find(|line| line.starts_with("pid ")).unwrap();
    let folded = Folded::parse(&files.read("out.folded"));
    assert!(!folded.with("inside").ending("inner;burn").is_empty(), "{folded}");
    assert_eq!(folded.with(&format!("[{pid}]")).total(), folded.total(), "{folded}");
}

#[test]
fn exceptions_and_collector_runs_are_counted() {
    let php = needs(&super::events::ALL_EVENTS);
    super::events::assert_exceptions_are_counted(&php);
    super::events::assert_collections_are_counted(&php);
}

#[test]
fn function_calls_are_counted() {
    super::calls::assert_calls_are_counted(&needs(&[Feature::Dynamic]).opcache(false));
}

/// QEMU's watchpoints won't do, but that is found out only after the verifier has passed the programs.
#[test]
fn accesses_are_counted_or_refused() {
    let said = run(&mut phpbpf("record -e access --class A -o - -- true")).exited(1).stderr;
    if !cfg!(target_arch = "x86_64") {
        assert_has(&said, "works only on x86-64");
    } else if !said.contains("fires only one of two watchpoints") {
        super::access::assert_accesses_are_counted(&Php::under_test());
    }
}

#[test]
fn c_and_kernel_frames_are_in_their_place() {
    let php = Php::under_test().opcache(false);
    let profile = callbacks(&php, "-F 199", "0.5 sorting calling_kernel");
    assert_mostly(&profile, "compare", &["execute_ex", "sorting", "usort", CALL, "execute_ex", "compare"], &php);
    let in_kernel = profile.folded.with("file_get_contents").filter(|stack| stack.last().unwrap().ends_with("_[k]"));
    assert!(!in_kernel.with("vfs_read_[k]").is_empty(), "{}", profile.folded);
}

#[test]
fn waits_are_named_and_requests_are_counted() {
    let server = BuiltIn::start(&needs(&[Feature::Dynamic]).on_loopback(), "front.php");
    let capture = Capture::start(&format!("-e wall -F 199 -p {}", server.process.pid()));
    let peaks = (0..3).map(|id| numbers(&server.request("PUT", &format!("/job/{id}?stall=100000")))[2] as u64).max();
    let profile = stop_after(capture, 3);

    let report = profile.json("--view requests");
    let row = route(&report, "/job/{n}");
    assert_eq!((&row["method"], &row["count"], row["peak_heap"].as_u64()), (&"PUT".into(), &3.into(), peaks));
    assert_time(profile.folded.ending("stall;usleep;[wait: sleep]").total(), 0.3, 199);
}

#[test]
fn variables_are_peeked() {
    crate::trace::assert_peeks(&Php::under_test().opcache(false));
}

#[test]
fn debug_registers_come_back_at_a_reload() {
    crate::reloads::assert_events_outlast_reloads(&needs(&[Feature::Fpm, Feature::Dynamic, Feature::Nts]));
}

#[test]
fn a_request_ends_with_its_response() {
    crate::responses::assert_work_after_the_response_is_apart(&needs(&[Feature::Fpm]), "wall");
}

#[test]
fn a_route_and_a_status_are_read() {
    super::requests::assert_route_is_read(&needs(&[Feature::Fpm]));
}

#[test]
fn jobs_are_counted_and_named() {
    let flags = r"--request-function App\Jobs\serve --request-name $request->server[REQUEST_URI] --request-name $2";
    super::jobs::assert_counted(&needs(&[Feature::Dynamic]), "named", flags, &[("/user/{n}", 300.0)]);
}
