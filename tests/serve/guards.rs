//! Who is answered, and what a client can cost.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use super::{SAMPLES, work};
use crate::support::{AS_NOBODY, Fpm, NOBODY, Php, Scratch, Serve, Signal, assert_has, binary, command, phpbpf, run};

const TOKEN: &str = "0123456789abcdef";
/// A target that nothing is in.
const NO_ONE: &str = "--pool no-such-pool";
/// The uid of a user who is neither root nor [`NOBODY`].
const STRANGER: u32 = 65533;

#[test]
fn another_user_reads_no_profile_and_starts_no_trace() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("-F 499 --allow-alloc --pool {}", fpm.pool(0)));
    work(&fpm, "checkout", 0.1);
    serve.wait_for_metric(SAMPLES, 1.0);
    let private = "/ /debug/pprof/profile /debug/pprof/wall /debug/pprof/heap /debug/pprof/allocs /hhprof/start /hhprof/status \
        /hhprof/stop /pprof/heap /pprof/symbol /pprof/cmdline /metrics/ /metrics/../";
    for path in private.split(' ') {
        let answer = serve.ask_as(NOBODY, path, &["--path-as-is"]);
        assert_eq!(answer.status, 403, "{path}");
        assert_has(&answer.body, "uid 65534 is neither root nor the user who started phpbpf; to let others in");
    }
    assert_has(&serve.get("/hhprof/status"), r#""state": "idle""#);

    assert_eq!(serve.ask_as(NOBODY, "/healthz", &[]).body, "ok\n");
    let metrics = serve.ask_as(NOBODY, "/metrics", &[]).body;
    assert_has(&metrics, SAMPLES);
    for name in ["checkout", "front.php", &fpm.pool(0)] {
        assert!(!metrics.contains(name), "{name} in {metrics}");
    }
}

#[test]
fn the_user_who_started_it_is_answered_like_root() {
    let line = format!("serve {NO_ONE} --listen 127.0.0.1:0");
    let under_sudo = Serve::spawn(phpbpf(&line).envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string()))));

    let files = Scratch::default();
    let capabilities = "+bpf,+perfmon,+sys_admin,+sys_ptrace,+dac_read_search";
    let mut unprivileged = command(AS_NOBODY);
    unprivileged.args(["--inh-caps", capabilities, "--ambient-caps", capabilities]);
    let with_capabilities = Serve::spawn(unprivileged.arg(files.copy(&binary(), "phpbpf")).args(line.split(' ')));

    for serve in [under_sudo, with_capabilities] {
        assert_eq!([0, NOBODY, STRANGER].map(|uid| serve.ask_as(uid, "/", &[]).status), [200, 200, 403]);
    }
}

#[test]
fn a_client_is_known_over_ipv6_and_on_a_socket_that_was_opened_to_all() {
    let files = Scratch::default();
    let over_unix = Serve::start(&format!("{NO_ONE} --listen unix:{}", files.path("s").display()));
    fs::set_permissions(files.path("s"), fs::Permissions::from_mode(0o666)).unwrap();
    let over_ipv6 = Serve::start(&format!("{NO_ONE} --listen [::1]:0"));
    for serve in [over_unix, over_ipv6] {
        assert_eq!([0, NOBODY].map(|uid| serve.ask_as(uid, "/", &[]).status), [200, 403], "{}", serve.address);
    }
}

#[test]
fn a_proxy_that_runs_as_root_needs_the_token() {
    let serve = Serve::spawn(phpbpf(&format!("serve {NO_ONE} --listen localhost:0")).env("PHPBPF_TOKEN", TOKEN));
    for header in ["X-Forwarded-For: 192.0.2.1", "Forwarded: for=192.0.2.1", "Via: 1.1 edge", "Host: web1.example"] {
        for path in ["/", "/metrics"] {
            assert_eq!(serve.ask(path, &["-H", header]).status, 401, "{path} with {header}");
            assert_eq!(serve.ask(path, &["-H", header, "--oauth2-bearer", TOKEN]).status, 200, "{path} with {header}");
        }
    }
}

#[test]
fn an_address_that_is_not_loopback_needs_a_token() {
    let refused = |flags: &str| run(&mut phpbpf(&format!("serve {NO_ONE} {flags}"))).exited(2).stderr;
    assert_has(&refused("--listen 0.0.0.0:0"), "needs a token");
    assert_has(&refused("--listen [::]:0"), "needs a token");
    assert_has(&refused("--listen 8088"), "such as 127.0.0.1:8088");
    let files = Scratch::default();
    assert_has(&refused(&format!("--token-file {}", files.write("short", "secret").display())), "at least 16");
    assert_has(&refused(&format!("--token-file {}", files.path("none").display())), "cannot read the token");
    assert_has(&refused("--alloc-active"), "--allow-alloc");

    let from_file =
        Serve::start(&format!("{NO_ONE} --token-file {}", files.write("t", format!("{TOKEN}\n")).display()));
    let from_variable =
        Serve::spawn(phpbpf(&format!("serve {NO_ONE} --listen localhost:0")).env("PHPBPF_TOKEN", TOKEN));
    for serve in [from_file, from_variable] {
        let status = |flags: &[&str]| serve.ask_as(NOBODY, "/", flags).status;
        assert_eq!(status(&[]), 401);
        assert_eq!(status(&["--oauth2-bearer", &TOKEN[1..]]), 401);
        assert_eq!(status(&["-u", &format!("{TOKEN}:")]), 401);
        assert_eq!(status(&["--oauth2-bearer", TOKEN, "-H", "Host: web1.example"]), 200);
        assert_eq!(status(&["-u", &format!("x:{TOKEN}")]), 200);
        assert_eq!(serve.ask("/", &[]).status, 200);
        assert_eq!(["/healthz", "/metrics"].map(|path| serve.ask_as(NOBODY, path, &[]).status), [200, 200]);
        let taken = run(&mut phpbpf(&format!("serve {NO_ONE} --listen {}", serve.address))).exited(1);
        assert_has(&taken.stderr, "choose another --listen");
    }
}

#[test]
fn a_page_of_another_origin_can_neither_read_nor_start_a_trace() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("--allow-alloc --pool {}", fpm.pool(0)));
    for header in [
        // A name that has been pointed at 127.0.0.1.
        "Host: pages.example:8088",
        "Host: localhost.pages.example",
        "Host: 0.0.0.0:8088",
        "Origin: https://pages.example",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",
        // Another port of this host.
        "Sec-Fetch-Site: same-site",
    ] {
        for path in ["/", "/metrics", "/debug/pprof/profile", "/hhprof/start"] {
            assert_eq!(serve.ask(path, &["-H", header]).status, 403, "{path} with {header}");
        }
    }
    // An image or a form in a browser that doesn't say where it is.
    for flags in [&["-A", "Mozilla/5.0"][..], &["-A", "Mozilla/5.0", "-d", "requestType=all"]] {
        assert_has(&serve.ask("/hhprof/start", flags).body, "use curl");
    }
    assert_eq!(serve.ask("/hhprof/start", &["-X", "OPTIONS"]).status, 405);
    assert_eq!(serve.ask("/hhprof/start", &["--head"]).status, 405);
    assert!(!serve.ask("/hhprof/start", &["-X", "OPTIONS"]).headers.contains("HEAD"));
    assert_has(&serve.get("/hhprof/status"), r#""state": "idle""#);

    let link = serve.ask("/", &["-H", "Sec-Fetch-Site: cross-site", "-H", "Sec-Fetch-Dest: document"]);
    assert!(link.status == 200 && !link.headers.contains("access-control"), "{}", link.headers);
    assert_has(&link.headers, "x-frame-options: DENY");
    for host in ["Host: localhost:9000", "Host: [::1]:9000"] {
        assert_eq!(serve.ask("/metrics", &["-H", host]).status, 200);
    }
}

#[test]
fn a_unix_socket_is_private_and_is_replaced_after_a_crash() {
    let files = Scratch::default();
    let socket = files.path("s");
    let flags = format!("{NO_ONE} --listen unix:{}", files.path("s").display());
    let serve = Serve::start(&flags);
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&run(&mut phpbpf(&format!("serve {flags}"))).exited(1).stderr, "in use");
    serve.process.stop(Signal::KILL);
    let serve = Serve::start(&flags);
    assert_has(&serve.get("/metrics"), SAMPLES);
    serve.process.stop(Signal::TERM).exited(0);
    assert!(!socket.exists());

    files.write("s", "precious");
    run(&mut phpbpf(&format!("serve {flags}"))).exited(1);
    assert_eq!(files.read("s"), "precious");
}

#[test]
fn slow_and_greedy_clients_are_bounded_and_stall_no_capture() {
    let fpm = Fpm::start(&Php::under_test(), "");
    let serve = Serve::start(&format!("-F 499 --pool {}", fpm.pool(0)));
    let send = |text: &str| {
        let mut stream = TcpStream::connect(&serve.address).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    };
    let body = format!("@{}", serve.files.write("body", vec![b'0'; 5 << 20]).display());
    let announced = serve.ask("/pprof/symbol", &["-H", "Content-Length: 5000000", "-d", "0x1"]);
    assert_eq!(announced.status, 413);
    let mut chunked = command(["curl", "-s", "-H", "Transfer-Encoding: chunked", "-d", &body]);
    let chunked = run(chunked.args(["-w", "%{http_code}", &format!("http://{}/pprof/symbol", serve.address)]));
    // The connection may be reset before curl has read the refusal.
    assert!(chunked.stdout.ends_with("413") || chunked.status != 0, "{chunked:?}");
    assert_eq!(serve.ask("/metrics", &["-H", &format!("X: {}", "x".repeat(17_000))]).status, 431);

    let waiting: Vec<_> = (0..8).map(|_| send("GET /debug/pprof/profile?seconds=300 HTTP/1.1\r\n\r\n")).collect();
    assert_eq!(serve.ask("/debug/pprof/profile?seconds=1", &[]).status, 429);
    drop(waiting);

    // These take every connection, until they are hung up on.
    let stuck: Vec<_> = (0..32).map(|_| send("GET / HTTP/1.1\r\nHost: loc")).collect();
    let expected = 499.0 * work(&fpm, "checkout", 0.3);
    serve.wait_for_metric(SAMPLES, 0.75 * expected);
    for mut stream in stuck {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    serve.get("/debug/pprof/profile?seconds=1");
}
