//! Whatever befalls phpbpf, no PHP process dies, stays stopped or stays slow.

use std::time::Duration;

use crate::alloc::common::{has_probes, is_ptraced, state};
use crate::record::assert_time;
use crate::requests::{route, stop_after};
use crate::support::{
    AS_NOBODY, Capture, Folded, Fpm, Php, Process, Scratch, Signal, assert_has, binary, command, phpbpf, run,
    wait_until,
};

/// A running busy.php, of another user's.
pub struct Busy(pub Process);

impl Busy {
    pub fn start(files: &Scratch) -> Self {
        let php = Php::under_test();
        let script = files.copy(&php.script("faults/busy.php"), "busy.php");
        let program = php.path("php").canonicalize().unwrap();
        let process = Process::spawn(command(AS_NOBODY).arg(program).arg("-n").arg(script));
        process.wait_for_output("slept");
        Self(process)
    }

    /// Waits until nothing of phpbpf's is left in it, and it has gone on to give the same answers.
    #[track_caller]
    pub fn assert_unharmed(&self, by: &str) {
        let pid = self.0.pid();
        self.0.wait_until(by, || !is_ptraced(pid) && !matches!(state(pid), 't' | 'T') && !has_probes(pid));
        let before = self.0.stdout().len();
        self.0.wait_until(by, || self.0.stdout().len() > before + 100);
        let stdout = self.0.stdout();
        let first = stdout.lines().next();
        assert_eq!(stdout.lines().rev().skip(1).find(|&line| Some(line) != first), None, "{by}");
    }
}

#[test]
fn kill_9_at_a_random_moment_in_every_mode_leaves_php_unharmed() {
    let files = Scratch::default();
    let busy = Busy::start(&files);
    let mut random = fastrand::Rng::with_seed(9);
    let modes = [
        "record",
        "record -e wall --native",
        "record -e exception,gc",
        "record -e alloc",
        "record -e malloc",
        "record -e access --class Link",
        "serve --listen 127.0.0.1:0 --allow-alloc --alloc-active --alloc-budget 50%",
        "heap",
        "top",
        "trace --peek $sum",
        "dump --locals",
    ];
    for (mode, once_attached) in modes.into_iter().flat_map(|mode| [(mode, false), (mode, true)]) {
        let victim = Process::spawn(phpbpf(&format!("{mode} -p {}", busy.0.pid())).current_dir(files.dir()));
        wait_until(mode, || !once_attached || victim.status().is_some() || victim.stderr().contains("Profiling"));
        std::thread::sleep(Duration::from_micros(random.u64(..300_000)));
        let ended = victim.stop(Signal::KILL);
        assert!([0, 128 + 9].contains(&ended.status), "{mode}: {}", ended.stderr);
        busy.assert_unharmed(mode);
    }
}

#[test]
fn captures_of_one_pool_at_once_are_each_right() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let start = || Capture::start(&format!("-F 999 --count-requests -p {}", fpm.pid()));
    // A thread has debug registers for the first two.
    let first = start();
    let second = start();
    let third = start();
    let cpu = |_| fpm.get("front.php?profile=0.03").split(' ').next().unwrap().parse::<f64>().unwrap();
    let seconds: f64 = (0..10).map(cpu).sum();
    for counting in [first, second] {
        let profile = stop_after(counting, 10);
        assert_eq!(route(&profile.json("--view requests"), "/front.php")["count"], 10);
        assert_time(profile.folded.with("profile").total(), seconds, 999);
    }
    let third = third.stop();
    assert_has(&third.run.stderr, "so their counts are estimates");
    assert_time(third.folded.with("profile").total(), seconds, 999);
}

#[test]
fn a_trace_of_allocations_shares_its_process_with_other_commands() {
    let files = Scratch::default();
    let busy = Busy::start(&files);
    let target = format!("-p {}", busy.0.pid());
    let tracing = Capture::start(&format!("-e alloc {target}"));
    wait_until("the probes", || has_probes(busy.0.pid()));
    let sampled = Capture::start(&format!("-F 999 -e wall,exception --duration 500ms {target}")).wait();
    assert!(!sampled.folded.with("round_sum").is_empty(), "{}", sampled.folded);
    let snapshot = run(phpbpf(&format!("heap {target}")).current_dir(files.dir()));
    assert_has(&snapshot.exited(1).stderr, &format!("process {} is tracing it", tracing.process.pid()));
    let traced = tracing.stop();
    assert!(!traced.closing.contains("drift"), "{}", traced.closing);
    busy.assert_unharmed("several at once");
}

#[test]
fn a_pid_that_is_used_again_is_another_process() {
    // In a pid namespace of its own, where the next pid can be chosen. The target runs what the pipe tells it.
    let script = r#"
        reusing='echo 29999 >/proc/sys/kernel/ns_last_pid; (exec $php $1 0.2) & echo "pid $!"; wait $!'
        export php="$*"
        mkfifo orders done
        sh -c 'sleep 600 | $obey >/dev/null & while read -r name; do sh -c "$0" - $name; echo >done; done' \
            "$reusing" <>orders &
        until "$0" ps -p $! 2>/dev/null | grep -q cli; do :; done
        "$0" record -F 999 -p $! -o out.folded 2>log &
        until grep -q Profiling log; do :; done
        echo first >orders; read -r _ <done
        sh -c "$reusing" - stranger
        echo second >orders; read -r _ <done
        kill $! && wait $!"#;
    let files = Scratch::default();
    let php = Php::under_test();
    let mut shell = command(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script]);
    let obey = php.script_words("obey.php").join(" ".as_ref());
    let stdout =
        run(shell.arg(binary()).args(php.script_words("builds/named.php")).env("obey", obey).current_dir(files.dir()))
            .ok();
    assert_eq!(stdout.matches("pid 30000\n").count(), 3, "{stdout}");
    let folded = Folded::parse(&files.read("out.folded"));
    assert_time(folded.with("first").total(), 0.2, 999);
    assert_time(folded.with("second").total(), 0.2, 999);
    assert!(folded.with("stranger").is_empty(), "{folded}");
}

#[test]
fn each_missing_capability_is_done_without_or_named() {
    let files = Scratch::default();
    let busy = Busy::start(&files);
    let record = "record -F 999 --duration 300ms -o -";
    let trace = "record -e alloc --duration 300ms --metric allocated -o -";
    // CAP_SYS_ADMIN stands in for the first two. Whether tracing needs it depends on the kernel.
    for (missing, line, refusal) in [
        ("bpf,-sys_admin", record, Some("CAP_BPF")),
        ("perfmon,-sys_admin", record, Some("CAP_PERFMON")),
        ("sys_ptrace", record, Some("CAP_SYS_PTRACE")),
        ("sys_ptrace", "dump", Some("CAP_SYS_PTRACE")),
        ("sys_ptrace", "heap -o -", Some("CAP_SYS_PTRACE")),
        ("dac_read_search,-dac_override", record, Some("CAP_DAC_READ_SEARCH")),
        ("dac_read_search,-dac_override", "dump", Some("CAP_DAC_READ_SEARCH")),
        ("sys_admin", record, None),
        ("sys_admin", trace, Some("CAP_SYS_ADMIN")),
        ("sys_resource,-kill,-syslog,-chown", record, None),
        ("sys_resource,-kill,-syslog,-chown", trace, None),
    ] {
        let mut limited = command(["setpriv", "--bounding-set", &format!("-{missing}")]);
        let ran = run(limited.arg(binary()).args(line.split(' ')).args(["-p", &busy.0.pid().to_string()]));
        let works = ran.status == 0 && ran.stdout.contains("round_sum");
        let is_named = ran.status == 1 && refusal.is_some_and(|name| ran.stderr.contains(name));
        assert!(works || is_named, "{line} without {missing}: {ran:#?}");
        busy.assert_unharmed(missing);
    }
}

#[test]
fn a_low_limit_on_descriptors_is_refused_or_costs_only_exact_counts() {
    let fpm = Fpm::start(&Php::under_test(), "pm.max_children = 80");
    let files = Scratch::default();
    let record = |limit: usize| {
        let mut limited = command(["prlimit", &format!("--nofile={limit}")]);
        limited.arg(binary()).args(["record", "-F", "999", "--count-requests", "-o", "out.folded", "-p"]);
        Process::spawn(limited.arg(fpm.pid().to_string()).current_dir(files.dir()))
    };
    let refusal = record(40).wait().exited(1).stderr;
    assert_has(&refusal, "raise `ulimit -n`");
    let needed = refusal.split_once("capturing needs ").and_then(|(_, rest)| rest.split(';').next()?.parse().ok());

    let capture = record(needed.expect(&refusal));
    capture.wait_for_output("too many files are open; raise `ulimit -n`");
    let seconds = fpm.get("front.php?profile=0.3").split(' ').next().unwrap().parse().unwrap();
    assert_has(&capture.stop(Signal::INT).exited(0).stderr, "not every request was counted");
    assert_time(Folded::parse(&files.read("out.folded")).with("profile").total(), seconds, 999);
}
