//! `phpbpf trace`, and the privacy of every command that reads a request.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::dump::blocked_in;
use crate::support::{
    COOKIE, Capture, Database, Folded, Fpm, Php, Process, Scratch, Signal, assert_has, binary, command, phpbpf, run,
};

/// What it has printed once there is a trace.
#[track_caller]
fn trace(flags: &str) -> String {
    let trace = Process::spawn(&mut phpbpf(&format!("trace {flags}")));
    trace.wait_for_output("trace_ts");
    trace.stop(Signal::INT).ok()
}

#[test]
fn a_worker_blocked_on_mariadb_before_the_attach_shows_without_its_secrets() {
    let database = Database::start();
    let php = Database::php();
    let fpm = Fpm::start(&php, "");
    database.while_blocked(&fpm, || {
        let worker = blocked_in(fpm.pid(), "mysqli::query");
        let target = format!("-p {}", fpm.pid());
        let script = php.script("database.php").display().to_string();
        let text = trace(&target);
        assert!(
            text.contains(&format!("0 mysqli::query <internal>:-1\n1 find_orders {script}:5\n2 <main> {script}:10\n"))
        );
        assert_has(&text, &format!("# uri = /orders # path = {script} # qstring = - # cookie = - # ts = "));
        assert_has(&text, &format!("# mem {} {} # wait = network", worker["heap"]["size"], worker["heap"]["peak"]));
        assert_has(&text, &format!("# pid = {}", worker["pid"]));

        let profile = Capture::start(&format!("{target} -e wall --duration 200ms --query-key page")).wait();
        let waiting = profile.report("--group-by url").with("find_orders").with("[wait: network]");
        assert_has(&waiting.to_string(), "[url /orders?page={n}]");
        let replayed = run(phpbpf("report out.pbpf --format phpspy").current_dir(profile.files.dir())).ok();
        let others = ["dump", "dump --format json", "ps", "top -e wall --duration 200ms"];
        let others = others.map(|line| run(&mut phpbpf(&format!("{line} {target}"))).ok());
        let json = trace(&format!("{target} -t json_lines --query-key page"));
        assert_has(&json, r#""uri":"/orders?page=7""#);
        for output in others.into_iter().chain([text, json, replayed]) {
            assert!(!output.contains("secret"), "{output}");
        }

        let asked = trace(&format!("{target} --request-info query,cookie --peek $password --peek customer"));
        assert_has(&asked, &format!("{} # cookie = {COOKIE}", Database::QUERY));
        assert_has(&asked, &format!("# varpeek password@{script}:5 = local-secret 1 find_orders"));
        assert_has(&asked, "# glopeek globals.customer = global-secret");
    });
}

#[test]
fn each_trace_is_whole_and_has_its_own_request() {
    let fpm = Fpm::start(&Php::named("system"), "");
    let files = Scratch::default();
    let page = files.write("page.php", "<?php $n = $_GET['n']; usleep(3000); for ($i = 0; $i < 3e5; $i++);");
    let flags = format!("trace -p {} -F 999 --peek n --query-key n --request-info query", fpm.pid());
    let trace = Process::spawn(&mut phpbpf(&flags));
    trace.wait_for_output("Profiling");
    std::thread::scope(|scope| {
        for client in 0..2 {
            let fpm = &fpm;
            let page = &page;
            scope.spawn(move || (0..40).for_each(|n| drop(fpm.request(0, page, &format!("/p?x=1&n={client}.{n}")))));
        }
    });
    let text = trace.stop(Signal::INT).ok();
    let mut seen = BTreeSet::new();
    for trace in text.split_terminator("\n\n") {
        assert!(
            trace.starts_with("0 ") && trace.matches("# pid = ").count() == 1 && !trace.contains("secret"),
            "{trace}"
        );
        if let Some(n) = trace.lines().find_map(|line| line.strip_prefix("# glopeek globals.n = ")) {
            assert_has(trace, &format!("# uri = /p?n={n} # path = {} # qstring = x=1&n={n} #", page.display()));
            seen.insert(n);
        }
    }
    assert!(seen.len() > 60, "{seen:?}");
}

#[test]
fn report_reads_each_template_back() {
    let php = Php::named("system");
    let files = Scratch::default();
    for template in ["phpspy", "phpspy_with_opcode", "json_lines"] {
        let line = format!("trace -t {template} -s 2000000 -d 20 -T 4 -r 3 -S -o out --");
        let said = run(phpbpf(&line).args(php.script_words("tiny_calls.php 0.2")).current_dir(files.dir())).exited(0);
        assert_has(&said.stderr, "at 500 Hz");
        let text = files.read("out");
        let folded = Folded::parse(&run(phpbpf("report out --format folded").current_dir(files.dir())).ok());
        assert_eq!(folded.total() as usize, text.matches("trace_ts").count(), "{template}");
        assert!(folded.with("calls").with("a").total() > 0, "{folded}");
        assert_eq!(text.contains("0 <VM>::ZEND_"), template == "phpspy_with_opcode");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let script = Process::spawn(&mut Php::named("system").command("obey.php"));
    script.wait_for_output("ready");
    blocked_in(script.pid(), "fgets");
    let line = format!("set -o pipefail; {} trace -p {} | head -1", binary().display(), script.pid());
    let said = run(&mut command(["bash", "-c", &line])).exited(0);
    assert_eq!(said.stdout, "0 fgets <internal>:-1\n");
    assert_eq!(said.stderr.lines().count(), 1, "{}", said.stderr);
}

/// Shows that `--peek` gives the values of the sample's own moment, on `php`.
pub fn assert_peeks(php: &Php) {
    let script = Process::spawn(&mut php.command("builds/peek.php"));
    script.wait_for_output("ready");
    let flags = "-t json_lines --peek $who --peek $a_rather_long_name --peek $list";
    let trace = Process::spawn(&mut phpbpf(&format!("trace -p {} {flags}", script.pid())));
    let often = |name: &str| trace.stdout().matches(&format!(r#""function_name":"{name}""#)).count() >= 30;
    trace.wait_until("both functions", || often("busy") && often("asleep"));
    for line in trace.stop(Signal::INT).ok().lines() {
        let trace: Value = serde_json::from_str(line).unwrap();
        let calls = trace["call_frames"].as_array().unwrap();
        // Under ZTS a sample can come before the thread's globals have been found.
        let Some(innermost) = calls.iter().position(|call| call["file_name"] != "<internal>") else { continue };
        let peek = |name: &str| trace["peeks"].as_array().unwrap().iter().find(|peek| peek["name"] == name);
        // The thread that was asleep at the attach may have woken while its variables were read.
        if trace["mem"].is_null() && !trace["wait"].is_null() {
            continue;
        }
        let (who, global) = peek("who").zip(peek("a_rather_long_name")).expect(line);
        assert_eq!(who["value"], calls[innermost]["function_name"], "{line}");
        assert_eq!(who["frame"].as_u64(), (who["value"] != "<main>").then_some(innermost as u64), "{line}");
        assert!(global["value"] == "-2.5" && peek("list").unwrap()["value"] == "[…(3 in all)]", "{line}");
    }
}
