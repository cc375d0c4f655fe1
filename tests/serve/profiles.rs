//! What it shows of CPU time and of wall time.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{SAMPLES, assert_near, go_pprof, inclusive, work};
use crate::support::{Fpm, Php, Process, Serve, Signal, assert_has, phpbpf, run};

#[test]
fn go_tool_pprof_gets_the_seconds_to_come_and_none_before() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("-F 499 --pool {}", fpm.pool(0)));
    work(&fpm, "checkout", 0.2);
    let go = Process::spawn(&mut go_pprof(&serve, "-top -unit=ms", "/debug/pprof/profile?seconds=2"));
    while go.status().is_none() {
        work(&fpm, "profile", 0.05);
    }
    let top = go.wait().ok();
    assert_has(&top, "Type: cpu");
    assert_has(&top, "Duration: 2s");
    assert!((100.0..2050.0).contains(&inclusive(&top, "profile")) && !top.contains("checkout"), "{top}");

    let refused = run(&mut go_pprof(&serve, "-top", "/debug/pprof/profile?seconds=301"));
    assert_has(&refused.stderr, "seconds must be a whole number from 1 to 300");
}

#[test]
fn only_the_wall_profile_has_the_waits() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("-F 499 --pool {}", fpm.pool(0)));
    let [cpu, wall] = ["profile", "wall"]
        .map(|name| Process::spawn(&mut go_pprof(&serve, "-top -unit=ms", &format!("/debug/pprof/{name}?seconds=2"))));
    while cpu.status().is_none() || wall.status().is_none() {
        fpm.get("front.php?checkout=0.02&stall=60000");
    }
    let [cpu, wall] = [cpu, wall].map(|go| go.wait().ok());
    // Going to sleep takes a little CPU time too.
    let stall = if cpu.contains("stall") { inclusive(&cpu, "stall") } else { 0.0 };
    assert!(inclusive(&cpu, "checkout") > 10.0 * stall, "{cpu}");
    assert!(
        wall.contains("Type: wall") && inclusive(&wall, "checkout") > 0.0 && inclusive(&wall, "stall") > 300.0,
        "{wall}"
    );

    let serve = Serve::start("-e cpu --pool none-such");
    assert_has(&serve.ask("/debug/pprof/wall", &[]).body, "samples no wall time; start it with `-e wall`");
    assert_has(&run(&mut phpbpf("serve -e alloc --pool none-such")).exited(2).stderr, "too much to be always on");
}

#[test]
fn the_page_and_the_metrics_show_what_was_sampled() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("-e cpu -F 499 --count-requests --pool {}", fpm.pool(0)));
    assert_eq!(serve.get("/healthz"), "ok\n");
    assert_has(&serve.get("/"), "<!doctype html>");
    let expected = 499.0 * work(&fpm, "checkout", 0.5);
    serve.wait_for_metric(SAMPLES, 0.9 * expected);
    assert_near("samples", serve.metric(SAMPLES), expected);

    let page = serve.get("/");
    let packed = page.split(['>', '<']).map(str::trim).find(|text| text.starts_with("H4sI")).unwrap();
    let mut data = String::new();
    flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(packed).unwrap()[..]).read_to_string(&mut data).unwrap();
    assert!(data.contains("\"checkout\"") && data.contains("/front.php"), "{data}");

    let metrics = serve.get("/metrics");
    assert_has(&metrics, r#"# TYPE phpbpf_losses_total counter"#);
    assert_has(&metrics, r#"phpbpf_losses_total{reason="ring_full"} 0"#);
    assert!(serve.metric("process_cpu_seconds_total") > 0.0 && serve.metric("process_resident_memory_bytes") > 1e6);
    assert_has(&serve.process.stop(Signal::TERM).exited(0).stderr, "Stopped after");
}
