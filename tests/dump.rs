//! `phpbpf dump`

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{
    AS_NOBODY, COOKIE, Database, Fpm, Php, Process, Scratch, Signal, assert_has, binary, children, command, phpbpf,
    run, wait_for,
};

#[track_caller]
pub fn dump(flags: &str) -> Value {
    serde_json::from_str(&run(&mut phpbpf(&format!("dump --format json {flags}"))).ok()).unwrap()
}

/// Waits for a thread of the process or its children to be blocked with `function` on top.
#[track_caller]
pub fn blocked_in(pid: u32, function: &str) -> Value {
    wait_for(function, || {
        let dump = dump(&format!("-p {pid}"));
        let is_it = |thread: &&Value| thread["state"] == "blocked" && thread["stack"][0]["function"] == function;
        dump["threads"].as_array().unwrap().iter().find(is_it).cloned().ok_or_else(|| dump.to_string())
    })
}

/// The root first.
fn functions(thread: &Value) -> Vec<&str> {
    thread["stack"].as_array().unwrap().iter().rev().map(|call| call["function"].as_str().unwrap()).collect()
}

fn obeying(php: &Php, line: &str) -> Process {
    let mut script = Process::spawn(&mut php.command("obey.php"));
    script.wait_for_output("ready");
    script.send(&format!("{line}\n"));
    script
}

#[test]
fn a_worker_that_waits_for_mariadb() {
    let database = Database::start();
    let php = Database::php();
    // opcache makes PHP note when a request began.
    let fpm = Fpm::start(&php.clone().opcache(true), "pm.max_children = 4");
    database.while_blocked(&fpm, || {
        let thread = blocked_in(fpm.pid(), "mysqli::query");
        let script = php.script("database.php");
        let socket = database.socket();
        assert!(fpm.workers().contains(&(thread["pid"].as_u64().unwrap() as u32)));
        assert_eq!(functions(&thread), ["<main>", "find_orders", "mysqli::query"]);
        assert_eq!(thread["stack"][1], json!({"function": "find_orders", "file": script, "line": 5}));
        assert_eq!(thread["request"], json!({"method": "GET", "path": "/orders", "query": null, "cookie": null}));
        assert!((0.0..600.0).contains(&thread["age_seconds"].as_f64().unwrap()), "{thread}");

        let text = run(&mut phpbpf(&format!("dump -p {}", fpm.pid()))).ok();
        assert_has(&text, "request GET /orders, for ");
        assert_has(&text, &format!("on unix {} to {} (mariadbd)", socket.display(), database.server.pid()));
        assert_has(&text, &format!("#1 find_orders ({}:5)", script.display()));
        assert_has(&text, "1 busy, 3 idle workers");

        let asked = dump(&format!("-p {} --request-info query,cookie", fpm.pid()));
        let request = &asked["threads"][0]["request"];
        assert!(request["query"].as_str().unwrap().ends_with(Database::QUERY) && request["cookie"] == COOKIE);
    });
}

#[test]
fn a_tcp_peer_is_found_through_select_in_another_namespace() {
    let php = Php::named("system").extension("ffi").extension("sockets");
    // A new namespace's loopback is down: SIOCSIFFLAGS with IFF_UP.
    let code = r#"$c = FFI::cdef('int socket(int, int, int); int ioctl(int, long, char *);');
        $c->ioctl($c->socket(2, 2, 0), 0x8914, pack('a16Sx22', 'lo', 1));
        $server = stream_socket_server('tcp://127.0.0.1:0');
        echo $address = stream_socket_get_name($server, false), "\n";
        $read = [stream_socket_client("tcp://$address")];
        stream_select($read, $none, $none, null);"#;
    let script = Process::spawn(command(["unshare", "--net"]).args(php.words("php")).args(["-r", code]));
    script.wait_for_output("\n");
    let objects = &blocked_in(script.pid(), "stream_select")["blocked_on"]["objects"];
    assert_eq!((&objects[0]["kind"], &objects[0]["name"]), (&json!("tcp"), &json!(script.stdout().trim())));
    assert!(objects[1].is_null());
}

#[test]
fn the_argument_that_a_thread_waits_on_is_shown_at_length() {
    let script = obeying(&Php::named("system"), "$end = str_repeat('y', 900); stream_get_line(STDIN, 0, $end);");
    blocked_in(script.pid(), "stream_get_line");
    let text = run(&mut phpbpf(&format!("dump --locals -p {}", script.pid()))).ok();
    assert_has(&text, &format!("#3 = \"{}\"", "y".repeat(900)));
    assert_has(&text, &format!("$end = \"{}\"…(900 bytes)", "y".repeat(200)));
}

#[test]
fn each_kind_of_wait_is_named() {
    let php = Php::named("system");
    let files = Scratch::default();
    let state = |script: &Process, function| {
        blocked_in(script.pid(), function);
        run(&mut phpbpf(&format!("dump -p {}", script.pid()))).ok()
    };

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let script = obeying(&php, &format!("fread(stream_socket_client('tcp://{address}'), 1);"));
    assert_has(&state(&script, "fread"), &format!("poll on tcp {address}"));

    // A session's file is named after its cookie.
    let session = files.write("sess_secret", "");
    let held = File::open(&session).unwrap();
    held.lock().unwrap();
    let script = obeying(&php, &format!("flock(fopen({session:?}, 'r'), LOCK_EX);"));
    let lock = format!("in flock on lock {}/sess_… held by {}", files.dir().display(), std::process::id());
    assert_has(&state(&script, "flock"), &lock);

    for (code, function, expected) in [
        ("shell_exec('exec sleep 600');", "shell_exec", "in read on pipe to"),
        ("proc_close(proc_open(['sleep', '600'], [], $pipes));", "proc_close", "in wait4 on child"),
    ] {
        let script = obeying(&php, code);
        let is_sleep = |pid: &u32| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n");
        let child = wait_for("sleep", || children(script.pid()).into_iter().find(is_sleep).ok_or_else(String::new));
        assert_has(&state(&script, function), &format!("{expected} {child} (sleep)"));
    }

    assert_has(&state(&obeying(&php, "sleep(600);"), "sleep"), "blocked in clock_nanosleep #0 sleep");
}

#[test]
fn secrets_in_the_names_of_files_are_masked_unless_cookies_are_asked_for() {
    let files = Scratch::default();
    for (name, masked) in
        [("Zq8XkT3vNw5RbYc1LmJd7HsPf2GaUe9Oi4KtVx6B", "{hash}"), ("alice.smith@example.com", "{email}")]
    {
        let path = files.write(name, "");
        let held = File::open(&path).unwrap();
        held.lock().unwrap();
        let script = obeying(&Php::named("system"), &format!("flock(fopen({path:?}, 'r'), LOCK_EX);"));
        let thread = blocked_in(script.pid(), "flock");
        assert_eq!(thread["blocked_on"]["objects"][0]["name"], json!(files.path(masked)));
        let text = |flags: &str| run(&mut phpbpf(&format!("dump -p {} {flags}", script.pid()))).ok();
        assert!(!text("").contains(name), "{}", text(""));
        assert_has(&text("--request-info cookie"), &format!("on lock {}", path.display()));
    }
}

#[test]
fn a_busy_script_is_never_torn_and_runs_on() {
    let script = Process::spawn(&mut Php::named("system").command("tiny_calls.php 600"));
    let possible =
        ["calls a a1 a2 abs ", "calls b b1 b2 intdiv ", "calls c array_map c1 "].map(|path| format!("<main> {path}"));
    let look = || dump(&format!("-p {}", script.pid()))["threads"][0].take();
    script.wait_until("its loop", || script.cpu_seconds() > 0.1);
    let mut seen = BTreeSet::new();
    for _ in 0..200 {
        let thread = look();
        let path = functions(&thread).join(" ") + " ";
        assert!(possible.iter().any(|whole| whole.starts_with(&path)) || path.contains("cpu_seconds"), "{thread}");
        // Each of these is written on one line.
        for (function, line) in ["a", "a1", "a2", "b", "b1", "b2", "c", "c1"].into_iter().zip(5..) {
            let mut calls = thread["stack"].as_array().unwrap().iter();
            assert!(calls.all(|call| call["function"] != function || call["line"] == line), "{thread}");
        }
        seen.insert(path);
    }
    assert!(seen.len() > 5, "{seen:?}");
    let spent = script.cpu_seconds();
    script.wait_until("it to run on", || script.cpu_seconds() > spent);
}

/// The kernel fails a `recv` that has a timeout when its thread is so much as stopped.
#[cfg(target_arch = "x86_64")]
#[test]
fn no_system_call_fails_for_it() {
    let code = "socket_create_pair(AF_UNIX, SOCK_STREAM, 0, $pair); \
        socket_set_option($pair[0], SOL_SOCKET, SO_RCVTIMEO, ['sec' => 0, 'usec' => 1]); echo 'looping'; \
        do { for ($i = 0; $i < 20000; $i++); socket_recv($pair[0], $byte, 1, 0); } \
        while (socket_last_error($pair[0]) === SOCKET_EAGAIN);";
    let script = obeying(&Php::named("system").extension("sockets"), code);
    script.wait_for_output("looping");
    for _ in 0..200 {
        dump(&format!("-p {}", script.pid()));
    }
    assert_eq!(script.stdout(), "ready\nlooping");
}

#[test]
fn a_stopped_process_stays_so() {
    let script = obeying(&Php::named("system"), "echo 'working'; work(600);");
    script.wait_for_output("working");
    script.signal(Signal::STOP);
    let state = || dump(&format!("-p {}", script.pid()))["threads"][0]["state"].take();
    script.wait_until("the stop", || state() == "stopped");
    assert_eq!(state(), "stopped");
}

#[test]
fn ptrace_rights_are_enough_and_their_lack_is_explained() {
    let php = Php::named("system");
    let files = Scratch::default();
    let copy = files.copy(&binary(), "phpbpf");
    let script = obeying(&php, "echo 'working'; work(600);");
    script.wait_for_output("working");
    let as_nobody = |rights: &[&str]| {
        run(command(AS_NOBODY).args(rights).arg(&copy).args(["dump", "-p", &script.pid().to_string()]))
    };
    assert_has(&as_nobody(&[]).exited(1).stderr, "run with sudo");
    // Anyone can read a command line, so a process that can't be the target is no reason for more rights.
    let elsewhere = run(command(AS_NOBODY).arg(&copy).args(["dump", "--pool", &format!("none-{}", script.pid())]));
    assert_has(&elsewhere.exited(1).stderr, "no PHP process matches");
    let rights = ["--inh-caps=+sys_ptrace,+dac_read_search", "--ambient-caps=+sys_ptrace,+dac_read_search"];
    assert_has(&as_nobody(&rights).ok(), "state running");

    let other = Process::spawn(&mut command(["cat"]));
    assert_has(&run(&mut phpbpf(&format!("dump -p {}", other.pid()))).exited(1).stderr, "no PHP process matches");
}
