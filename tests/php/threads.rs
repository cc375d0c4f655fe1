//! Each thread is charged its own stack, and one that runs no PHP is charged none.

use std::ffi::OsString;

use super::common::{FLAGS, at_the_gate, prefixed, wait_until_examined, with_program};
use super::features::{Feature, needs};
use crate::dump::blocked_in;
use crate::support::{Capture, Php, Scratch, command, run};

const EARLY: &str = "builds/early_thread.php";
const LATE: &str = "builds/late_thread.php";

#[test]
fn threads_in_the_executable() {
    let php = needs(&[Feature::Preload]);
    let files = Scratch::default();
    let preload = format!("LD_PRELOAD={}", compile(&php, &files, &["-DPRELOAD", "-shared", "-fPIC"]));
    assert_threads(&php, with_program(&php, &["env", &preload, php.path("php").to_str().unwrap()], EARLY));
}

#[test]
fn threads_in_a_host_that_loads_libphp() {
    let php = needs(&[Feature::Embed]);
    let files = Scratch::default();
    let library = format!("LIBPHP={}", php.path("libphp.so").display());
    let script = format!("EARLY_SCRIPT={}", php.script(EARLY).display());
    let no_settings = [format!("PHPRC={}", files.write("php.ini", "").display()), "PHP_INI_SCAN_DIR=".to_owned()];
    let words = [library, script].into_iter().chain(no_settings).chain([compile(&php, &files, &[])]);
    assert_threads(&php, words.map(OsString::from).collect());
}

pub fn compile(php: &Php, files: &Scratch, flags: &[&str]) -> String {
    let output = files.path("threads");
    let mut gcc = command(["gcc", "-O1", "-Wall", "-Werror", "-pthread"]);
    run(gcc.args(flags).arg(php.script("builds/threads.c")).arg("-o").arg(&output).arg("-ldl")).ok();
    output.display().to_string()
}

fn assert_threads(php: &Php, words: Vec<OsString>) {
    let files = Scratch::default();
    let late = format!("LATE_SCRIPT={}", php.script(LATE).display());
    let host = at_the_gate(prefixed(&["env", &late, &format!("DONE_FILE={}", files.path("done").display())], words));
    let waiting = blocked_in(host.pid(), "usleep");
    let capture = Capture::start(&format!("{FLAGS} -p {}", host.pid()));
    wait_until_examined(&capture, host.pid());
    let said = host.wait().ok();
    let profile = capture.wait();
    assert!(said.lines().any(|line| line == format!("early {}", waiting["tid"])), "{waiting}\n{said}");

    let threads = profile.report("--group-by thread");
    let of = |role: &str| {
        let id = said.lines().find_map(|line| line.strip_prefix(role)?.strip_prefix(' '));
        threads.with(&format!("[thread {}]", id.unwrap_or_else(|| panic!("no {role} thread in {said}"))))
    };
    let native = of("native");
    assert!(profile.count(&native.with("[outside PHP]")) >= 50, "{threads}");
    // The last thread to exit, whichever it is, frees the process's memory.
    assert!(native.stacks().all(|stack| stack[1..] == ["[outside PHP]"] || stack[1..] == ["[shutdown]"]), "{native}");

    let threaded = Feature::Zts.is_in(php);
    for (role, script) in [("early", EARLY), ("late", LATE)].into_iter().take(if threaded { 2 } else { 1 }) {
        let script = php.script(script).display().to_string();
        let own = of(role).with(&script);
        assert!(profile.count(&own.with(role).with("burn")) >= 20, "{role}:\n{threads}");
        assert_eq!(own.total(), threads.with(&script).total(), "{role}:\n{threads}");
    }
}
