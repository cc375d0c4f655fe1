//! HHProf's interface, and Go's heap profiles.

use serde_json::Value;

use super::{assert_near, go_pprof, inclusive, report};
use crate::record::numbers;
use crate::support::{Fpm, Php, Serve, Signal, assert_has, command, run, wait_for, wait_until};

const WHOLE: &str = r#"phpbpf_alloc_traces_total{result="whole"}"#;

/// Runs a command line in the agent's directory, with `example.com:8088` standing for its address.
#[track_caller]
fn shell(serve: &Serve, line: &str) -> String {
    let mut shell = command(["sh", "-c", &line.replace("example.com:8088", &serve.address)]);
    let finished = run(shell.current_dir(serve.files.dir()).env("JEPROF_TMPDIR", serve.files.dir())).exited(0);
    assert!(!finished.stderr.contains("uninitialized"), "{}", finished.stderr);
    finished.stdout
}

/// Whether the request had probes, and what it held at its end.
fn get(fpm: &Fpm, uri: &str) -> (bool, f64) {
    let body = fpm.request(0, &Php::under_test().script("alloc/front.php"), uri);
    (body.contains("probed"), body.rsplit(' ').next().unwrap().parse().unwrap())
}

fn status(serve: &Serve) -> Value {
    serde_json::from_str(&serve.get("/hhprof/status")).unwrap()
}

fn is_ptraced(pid: u32) -> bool {
    procfs::process::Process::new(pid as i32).unwrap().status().unwrap().tracerpid != 0
}

#[track_caller]
fn assert_pdf_shows(serve: &Serve, function: &str) {
    let text = shell(serve, "gs -q -dBATCH -dNOPAUSE -sDEVICE=txtwrite -o - hhprof.pdf");
    assert!(serve.files.read("hhprof.pdf").starts_with("%PDF") && text.contains(function), "{text}");
}

#[test]
fn jeprof_profiles_the_next_request() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("--allow-alloc --alloc-budget 100% --pool {}", fpm.pool(0)));
    assert!(!get(&fpm, "/home.php").0 && status(&serve)["state"] == "idle");
    assert_has(&serve.ask("/pprof/heap", &[]).body, "ask for one with /hhprof/start");

    shell(&serve, "curl -s 'example.com:8088/hhprof/start?requestType=next&url=home.php&lgSample=12'");
    assert_eq!(status(&serve)["state"], "waiting for a request");
    assert_eq!(["/cart", "/home.php", "/home.php"].map(|uri| get(&fpm, uri).0), [false, true, false]);
    shell(&serve, "jeprof --raw --retain='^PHP::' 'example.com:8088/pprof/heap' > hhprof.raw");
    shell(&serve, "jeprof --pdf --retain='^PHP::' hhprof.raw > hhprof.pdf");
    assert_pdf_shows(&serve, "str_repeat");
    let table = shell(&serve, "jeprof --text --show_bytes --retain='^PHP::' hhprof.raw");
    // 200,000 bytes take 49 pages.
    assert_eq!(inclusive(&table, "PHP::home"), 200_704.0);
    assert!(table.lines().skip(1).all(|row| row.contains(" PHP::")), "{table}");
    assert!(!serve.files.read("hhprof.raw").contains("[before attach]"));
    let table = shell(&serve, "jeprof --text --show_bytes --exclude=str_repeat example.com:8088/pprof/heap");
    assert!(!table.contains("str_repeat") && !table.contains("0x"), "{table}");
    assert!(table.lines().any(|row| row.trim().starts_with("200704 ") && row.ends_with("PHP::home")), "{table}");

    // With every block kept, the total is PHP's own figure, less the script's code, which is freed as it ends.
    wait_until("PHP to be let go", || status(&serve)["state"] == "stopped");
    assert!(!fpm.workers().into_iter().any(is_ptraced));
    serve.get("/hhprof/start?lgSample=0");
    let usage = wait_for("a traced request", || Some(get(&fpm, "/cart")).filter(|got| got.0).ok_or_else(String::new)).1;
    let table = shell(&serve, "jeprof --text --show_bytes example.com:8088/pprof/heap");
    let total: f64 = table.split(' ').nth(1).unwrap().parse().unwrap();
    assert!((usage - 4096.0..=usage).contains(&total), "{usage}\n{table}");
    assert!(inclusive(&table, "PHP::cart") == 102_400.0 && !table.contains("PHP::home"), "{table}");
    assert_has(&serve.ask("/debug/pprof/allocs", &[]).body, "--alloc-accumulate");
    let top = run(&mut go_pprof(&serve, "-top -unit=b", "/debug/pprof/heap")).ok();
    assert!(top.contains("Type: inuse_space") && inclusive(&top, "cart") == 102_400.0, "{top}");
}

#[test]
fn jeprof_profiles_the_whole_server_across_a_reload() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let flags = "--allow-alloc --alloc-active --alloc-accumulate --alloc-budget 50%";
    let serve = Serve::start(&format!("{flags} --pid {}", fpm.pid()));
    let mut traced = 0.0;
    for round in [2.0, 4.0] {
        wait_until("traced requests", || {
            traced += f64::from(get(&fpm, "/cart").0);
            traced == round
        });
        serve.wait_for_metric(WHOLE, traced);
        if round == 2.0 {
            fpm.reload();
        }
    }
    assert_has(&serve.get("/hhprof/stop"), "a profile of 4 requests");
    assert!(!get(&fpm, "/cart").0 && !fpm.workers().into_iter().chain([fpm.pid()]).any(is_ptraced));

    shell(&serve, "jeprof --raw 'example.com:8088/pprof/heap' > hhprof.raw");
    shell(&serve, "jeprof --pdf hhprof.raw > hhprof.pdf");
    assert_pdf_shows(&serve, "cart");
    let jeprof =
        |flag| inclusive(&shell(&serve, &format!("jeprof --text --show_bytes {flag} hhprof.raw")), "PHP::cart");
    assert_eq!(["--inuse_space", "--alloc_space", "--alloc_objects"].map(jeprof), [102_400.0, 409_600.0, 4.0]);
    let go = |path| inclusive(&run(&mut go_pprof(&serve, "-top -unit=b -nodefraction=0", path)).ok(), "cart");
    assert_eq!(["/debug/pprof/heap", "/debug/pprof/allocs"].map(go), [102_400.0, 409_600.0]);
}

#[test]
fn a_trace_is_cut_at_the_budget_and_left_out_of_the_cpu_profile() {
    let fpm = Fpm::start(&Php::under_test(), "pm.max_children = 1");
    let mut serve = Serve::start(&format!("-F 499 --dir rec --allow-alloc --alloc-budget 2% --pool {}", fpm.pool(0)));
    serve.get("/hhprof/start");
    // It ends only once the probes are out. The budget is 1.2 s, and a loaded host may be late by a little.
    let slowed = numbers(&fpm.get("serve/endless.php"))[0];
    assert!((0.5..1.7).contains(&slowed), "{slowed}");
    assert_has(&serve.get("/pprof/heap"), "%warn 1 of 1 trace cut short");
    assert_eq!(status(&serve)["requestsCut"], 1);

    // Asking again earns no more.
    assert_has(&serve.get("/hhprof/start"), "once the budget has room");
    assert!((0..10).all(|_| !get(&fpm, "/").0) && status(&serve)["state"] == "waiting for the budget");
    assert!(serve.metric(r#"phpbpf_losses_total{reason="traced"}"#) > 50.0);

    let files = std::mem::take(&mut serve.files);
    serve.process.stop(Signal::TERM).exited(0);
    let cpu = report(files.path("rec").to_str().unwrap());
    assert!(cpu.with("slowed").total() < 50_000, "{cpu}");
    assert_near("the work after the trace", cpu.with("unslowed").total() as f64, 350_000.0);
}

#[test]
fn tracing_needs_its_flags_and_sound_parameters() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("--pool {}", fpm.pool(0)));
    for path in ["/hhprof/start", "/hhprof/stop", "/pprof/heap", "/debug/pprof/heap", "/debug/pprof/allocs"] {
        let answer = serve.ask(path, &[]);
        assert!(answer.status == 403 && answer.body.contains("--allow-alloc"), "{path}: {answer:?}");
    }
    assert_eq!(status(&serve)["enabled"], false);

    let serve = Serve::start(&format!("--allow-alloc --pool {}", fpm.pool(0)));
    for (query, status, message) in [
        ("requestType=some", 400, "next or all"),
        ("requesttype=all", 400, "requesttype is no parameter"),
        ("requestType=all&url=a", 400, "requestType=next"),
        ("lgSample=-1", 400, "from 0 to 40"),
        ("profileType=cumulative", 403, "--alloc-accumulate"),
        ("url=(", 400, "unclosed group"),
        ("url=(\\w{999}){999}", 400, "size limit"),
        (&format!("url={}", "a".repeat(2000)), 400, "over 1024 bytes"),
    ] {
        let answer = serve.ask(&format!("/hhprof/start?{query}"), &[]);
        assert!(answer.status == status && answer.body.contains(message), "{query}: {answer:?}");
    }
    assert!(!get(&fpm, "/").0);
    drop(fpm);
    assert_has(&serve.ask("/hhprof/start", &[]).body, "there is no request to trace");
}
