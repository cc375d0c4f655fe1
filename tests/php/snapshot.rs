//! Each way of taking a snapshot, on each build.

use super::common::{Mode, at_the_gate, prefixed};
use super::features::{Feature, needs};
use super::threads::compile;
use crate::dump::blocked_in;
use crate::snapshot::*;
use crate::support::{BuiltIn, Fpm, Php, Scratch, assert_has, children, command, phpbpf, run, wait_for};

#[test]
fn a_running_script_is_copied_with_and_without_opcache() {
    for (mode, php) in Mode::interpreted(&Php::under_test()) {
        let files = Scratch::default();
        let script = hoarding(&php, "churn");
        heap(&files, &format!("-o x.phpsnap -p {}", script.pid()), []).ok();
        assert_eq!(header(&files, "x.phpsnap")["flaws"], serde_json::json!([]), "{mode:?}");
        assert_names_the_holder(&files, "x.phpsnap");
    }
}

#[test]
fn a_command_is_copied_before_its_teardown() {
    let files = Scratch::default();
    assert_eq!(heap(&files, "-o x.phpsnap", hoard(&needs(&[Feature::Dynamic]), "end")).ok(), "filled\n");
    assert_eq!(header(&files, "x.phpsnap")["cause"]["kind"], "teardown");
    assert_names_the_holder(&files, "x.phpsnap");
}

#[test]
fn at_the_limit_the_holder_is_named_and_php_fails_as_it_would_have() {
    assert_caught_at_the_limit(&Php::under_test());
}

#[test]
fn runaway_recursion_is_caught() {
    let files = Scratch::default();
    let php = limited(&Php::under_test());
    let watched = heap(&files, "--on-limit -o x.phpsnap -o x.txt", hoard(&php, "recurse"));
    assert_same_failure(&watched, &header(&files, "x.phpsnap"), &php, "recurse");
    let stack = functions(&header(&files, "x.phpsnap"));
    assert!(stack.len() > 900 && stack[..900].iter().all(|name| name == "descend"), "{stack:?}");
    // The stack in the header is cut, but the report's ends where the recursion began.
    let summary = files.read("x.txt");
    ["Runaway recursion: ", "calls of descend() hold", "hoard.php:30"]
        .iter()
        .for_each(|part| assert_has(&summary, part));
    assert_eq!(most_held_by(&files, "x.phpsnap"), "descend()");
}

/// Debian's PHP ends at once, by another way, if one allocation is far beyond the limit.
#[test]
fn one_huge_allocation_is_caught() {
    let files = Scratch::default();
    let php = limited(&Php::under_test());
    let watched = heap(&files, "--on-limit -o x.phpsnap", hoard(&php, "leap"));
    assert_same_failure(&watched, &header(&files, "x.phpsnap"), &php, "leap");
    assert_eq!(functions(&header(&files, "x.phpsnap"))[0], "array_fill");
    assert_names_the_holder(&files, "x.phpsnap");
}

/// Debian's PHP goes on allocating past the limit, until its next instruction.
#[test]
fn one_failure_is_one_incident() {
    let files = Scratch::default();
    let php = limited(&Php::under_test());
    for mode in ["limit", "leap", "recurse", "explode"] {
        let flags = "--on-limit --no-snapshot --format json --cooldown 0 --max-snapshots 9";
        let watched = heap(&files, flags, hoard(&php, mode));
        assert_eq!(watched.stdout.lines().count(), 1, "{mode}: {watched:?}");
        assert_eq!(watched.status, run(&mut command(hoard(&php, mode))).status, "{mode}");
    }
}

#[test]
fn a_respawned_worker_is_caught_at_the_limit() {
    let php = limited(&needs(&[Feature::Fpm])).opcache(true);
    let files = Scratch::default();
    let fpm = Fpm::start(&php, "pm.max_children = 1\npm.max_requests = 1");
    let first = wait_for("a worker with its title", || titled_worker(&fpm));
    let watch = watching(&files, &format!("--on-limit -o x.phpsnap --pool {}", fpm.pool(0)));
    assert_eq!(fpm.get("snapshot/hoard.php?small"), "filled\n");
    assert_has(&fpm.get_failure("snapshot/hoard.php?limit"), "Allowed memory size of 16777216 bytes exhausted");
    watch.wait().ok();

    let header = header(&files, "x.phpsnap");
    assert_ne!(header["pid"], first);
    assert_eq!([&header["url"], &header["pool"]], ["/snapshot/hoard.php", &fpm.pool(0)]);
    assert_names_the_holder(&files, "x.phpsnap");
    assert_eq!(fpm.get("snapshot/hoard.php?small"), "filled\n");
}

#[test]
fn a_script_is_caught_as_it_passes_a_threshold() {
    let files = Scratch::default();
    assert_eq!(
        heap(&files, "--above 50% -o x.phpsnap", hoard(&limited(&needs(&[Feature::Dynamic])), "end")).ok(),
        "filled\n"
    );
    let header = header(&files, "x.phpsnap");
    assert_eq!(header["cause"], serde_json::json!({"kind": "above", "threshold": 8 << 20}));
    assert!(functions(&header).contains(&"Audit::fill".to_owned()), "{header}");
    assert_names_the_holder(&files, "x.phpsnap");
}

/// A timer seldom finds such a script in PHP's own code before it has reached its limit.
#[test]
fn a_heap_that_grows_by_large_strings_is_caught_at_once() {
    for (mode, php) in Mode::interpreted(&limited(&needs(&[Feature::Dynamic]))) {
        let files = Scratch::default();
        heap(&files, "--above 8M -o x.phpsnap -o x.json", php.script_words("snapshot/strides.php"));
        let report: serde_json::Value = serde_json::from_str(&files.read("x.json")).unwrap();
        // Each string takes a chunk of 2 MB. The fifth passes the threshold, and the eighth is the last that fits.
        let size = report["summary"]["memory_get_usage"].as_u64().unwrap();
        assert!((5 << 20..7 << 20).contains(&size), "{mode:?}: {size}");
        assert_has(&most_held_by(&files, "x.phpsnap"), "$strides");
    }
}

/// A server keeps chunks from earlier requests, which older PHP leaves out of `memory_get_usage(true)`.
#[test]
fn a_threshold_counts_kept_chunks_once_they_are_used() {
    let files = Scratch::default();
    let server = BuiltIn::start(&needs(&[Feature::Dynamic]).on_loopback(), "snapshot/hoard.php");
    let request = |mode| assert_eq!(server.request("GET", &format!("/{mode}?{mode}")), "filled\n");
    (0..5).for_each(|_| request("fill"));
    let watch = watching(&files, &format!("--above 10M -o x.phpsnap -p {}", server.process.pid()));
    request("small");
    request("fill");
    watch.wait().ok();
    assert_eq!(header(&files, "x.phpsnap")["url"], "/fill");
    assert_names_the_holder(&files, "x.phpsnap");
}

#[test]
fn a_core_file_is_read() {
    let php =
        Php::under_test().opcache(true).set("opcache.memory_consumption=16").set("opcache.interned_strings_buffer=1");
    let files = Scratch::default();
    let script = hoarding(&php, "wait");
    blocked_in(script.pid(), "fgets");
    run(command(["gcore", "-o", "core", &script.pid().to_string()]).current_dir(files.dir())).ok();
    let core = format!("core.{}", script.pid());
    script.wait().ok();
    heap(&files, &format!("-o x.phpsnap --core {core}"), []).ok();
    assert_eq!(functions(&header(&files, "x.phpsnap"))[0], "fgets");
    assert_names_the_holder(&files, "x.phpsnap");

    std::fs::File::options().write(true).open(files.path(&core)).unwrap().set_len(1 << 20).unwrap();
    assert_has(&heap(&files, &format!("-o y.phpsnap --core {core}"), []).exited(1).stderr, "cut short");
}

#[test]
fn a_trace_of_allocations_ends_with_a_snapshot_that_has_their_lines() {
    let php = needs(&[Feature::Dynamic]).opcache(false);
    let files = Scratch::default();
    let mut record = phpbpf("record -e alloc -o x.phpsnap --view retainers -o x.txt --");
    run(record.args(hoard(&php, "end")).current_dir(files.dir())).ok();
    assert_has(&files.read("x.txt"), "allocated by Audit::fill (");
    assert!(header(&files, "x.phpsnap")["sites"]["blocks"].as_u64().unwrap() >= 3000);
    assert_names_the_line(&files, &php);
}

#[test]
fn the_thread_that_runs_php_in_a_host_is_found() {
    let php = needs(&[Feature::Embed]);
    let files = Scratch::default();
    let settings = [
        format!("LIBPHP={}", php.path("libphp.so").display()),
        format!("EARLY_SCRIPT={}", php.script("builds/early_thread.php").display()),
        format!("PHPRC={}", files.write("php.ini", "").display()),
        "PHP_INI_SCAN_DIR=".to_owned(),
        compile(&php, &files, &[]),
    ];
    let host = at_the_gate(prefixed(&["env"], settings.map(Into::into).to_vec()));
    let pid = host.pid();
    let tid = blocked_in(host.pid(), "usleep")["tid"].clone();
    assert!(children(pid).is_empty() && tid != pid);
    heap(&files, &format!("-o x.phpsnap -o x.txt -p {pid} --tid {tid}"), []).ok();
    assert_eq!(header(&files, "x.phpsnap")["tid"], tid);
    let refused = heap(&files, &format!("-o y.phpsnap -p {pid} --tid {pid}"), []).exited(1);
    assert_has(&refused.stderr, &format!("no thread {pid} is running PHP"));
    heap(&files, &format!("-o above.phpsnap --above 1M -p {pid}"), []).ok();
    assert_eq!(header(&files, "above.phpsnap")["tid"], tid);
}
