//! Requests: their real URLs, their counts, and the flags that choose among them.

use std::os::unix::net::UnixStream;

use serde_json::Value;

use crate::record::{assert_time, numbers};
use crate::servers::Apache;
use crate::support::{
    BuiltIn, Capture, Fpm, Php, Process, Profile, Scratch, Signal, assert_has, command, fastcgi, phpbpf, run,
    wait_until,
};

pub const FLAGS: &str = "-v -F 1999 --count-requests";
const ROUTES: [&str; 2] = ["/cart/{n}/checkout", "/user/{n}"];

/// What `front.php` printed for each request to each of [`ROUTES`].
#[derive(Default)]
pub struct Visits([Vec<Vec<f64>>; 2]);

impl Visits {
    /// One checkout and then two profiles a round, at a cost of 4:1 each.
    pub fn make(&mut self, rounds: usize, get: impl Fn(&str) -> String) -> &mut Self {
        for id in 0..rounds {
            self.0[0].push(numbers(&get(&format!("/cart/{id}/checkout?checkout=0.016&bytes=3000000&key=hunter2"))));
            self.0[1].extend([id, id + 100].map(|id| numbers(&get(&format!("/user/{id}?profile=0.004")))));
        }
        self
    }

    /// Stops the capture once the last request has ended, which is a moment after its response.
    #[track_caller]
    pub fn assert_reported(&self, capture: Capture) -> Profile {
        let all = self.0.iter().map(Vec::len).sum::<usize>();
        let profile = stop_after(capture, all);
        let report = profile.json("--view requests");
        let by_url = profile.report("--group-by url");
        assert_eq!(report["counts"], "exact", "{report:#}");
        for ((name, function), visits) in ROUTES.into_iter().zip(["checkout", "profile"]).zip(&self.0) {
            let row = route(&report, name);
            assert_eq!((&row["method"], &row["count"]), (&"GET".into(), &visits.len().into()), "{report:#}");
            let peak = visits.iter().map(|visit| visit[2] as u64).max();
            assert_eq!(row["peak_heap"].as_u64(), peak, "{name}");
            let mut lengths: Vec<_> = visits.iter().map(|visit| visit[1] * 1e6).collect();
            lengths.sort_by(f64::total_cmp);
            // The script can time only its own part of the request.
            assert!(row["p50"].as_f64().unwrap() >= 0.99 * lengths[(lengths.len() - 1) / 2], "{lengths:?}: {row}");

            let own = by_url.with(function);
            assert_eq!(own.with(&format!("[url {name}]")).total(), own.total(), "{own}");
            let cpu = profile.report("--metric cpu").with(function).total();
            assert_time(cpu, visits.iter().map(|visit| visit[0]).sum(), 1999);
            assert!(row["costs"]["cpu"]["total"].as_u64().unwrap() + 10 >= cpu, "{row}");
        }
        profile
    }
}

#[track_caller]
pub fn route<'a>(report: &'a Value, name: &str) -> &'a Value {
    let row = report["routes"].as_array().unwrap().iter().find(|row| row["route"] == name);
    row.unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

/// Stops a capture once it has seen `count` requests whole.
#[track_caller]
pub fn stop_after(capture: Capture, count: usize) -> Profile {
    crate::support::wait_for(&format!("{count} requests"), || {
        let so_far = run(phpbpf("report --view requests --format json").arg(capture.recording())).stdout;
        let report: Value = serde_json::from_str(&so_far).unwrap_or_default();
        let counts = report["routes"].as_array().into_iter().flatten().filter_map(|row| row["count"].as_u64());
        (counts.sum::<u64>() >= count as u64).then_some(()).ok_or_else(|| so_far + &capture.process.stderr())
    });
    capture.stop()
}

#[track_caller]
pub fn assert_counted_under_fpm(php: &Php, settings: &str) -> Profile {
    let fpm = Fpm::start(php, settings);
    let capture = Capture::start(&format!("{FLAGS} -p {}", fpm.pid()));
    Visits::default().make(10, |uri| fpm.request(0, &php.script("front.php"), uri)).assert_reported(capture)
}

#[track_caller]
pub fn assert_counted_under_cgi(php: &Php) {
    let files = Scratch::default();
    let socket = files.path("socket");
    let server = Process::spawn(command(php.words("php-cgi")).arg("-b").arg(&socket));
    server.wait_until("php-cgi to listen", || UnixStream::connect(&socket).is_ok());
    let capture = Capture::start(&format!("{FLAGS} -p {}", server.pid()));
    Visits::default().make(10, |uri| fastcgi(&socket, &php.script("front.php"), uri)).assert_reported(capture);
}

#[test]
fn two_urls_behind_one_script_are_told_apart_and_no_output_has_the_query() {
    let profile = assert_counted_under_fpm(&Php::under_test().opcache(true), "");
    let report = profile.json("--view requests");
    assert_has(&route(&report, ROUTES[0])["hottest_path"].to_string(), r#"front.php","checkout","burn""#);

    let outputs = "-o a.txt -o a.json -o a.svg -o a.folded -o a.trace.json -o a.phpspy -o a.callgrind";
    run(phpbpf(&format!("report out.pbpf --view requests --group-by url {outputs}")).current_dir(profile.files.dir()))
        .ok();
    for name in outputs.split(' ').filter(|word| *word != "-o") {
        let text = profile.files.read(name);
        assert!(text.contains("/checkout") && !text.contains("hunter2") && !text.contains("bytes="), "{name}: {text}");
    }
    // Every other format is drawn from the recording, whose paths `--url` sees whole.
    assert!(profile.report("--url [?=]").is_empty() && !profile.report("--url ^/cart/3/checkout$").is_empty());
}

#[test]
fn requests_are_counted_when_each_has_a_new_worker() {
    for opcache in [false, true] {
        assert_counted_under_fpm(&Php::under_test().opcache(opcache), "pm.max_requests = 1");
    }
}

#[test]
fn requests_are_counted_through_a_reload() {
    let php = Php::under_test().opcache(true);
    let fpm = Fpm::start(&php, "");
    let mut visits = Visits::default();
    let capture = Capture::start(&format!("{FLAGS} -e wall -p {}", fpm.pid()));
    let get = |uri: &str| fpm.request(0, &php.script("front.php"), uri);
    visits.make(5, get);
    wait_for_hooks_after(&capture, || {
        let old = fpm.workers();
        fpm.master.signal(Signal::USR2);
        wait_until("new workers", || fpm.workers().iter().filter(|pid| !old.contains(pid)).count() == 2);
    });
    visits.make(5, get).assert_reported(capture);
}

/// A server that has just started has its breakpoints only once phpbpf has had a turn on a CPU.
pub fn wait_for_hooks_after(capture: &Capture, restart: impl FnOnce()) {
    let hooked = || capture.process.stderr().matches("and its workers have hooks").count();
    let before = hooked();
    restart();
    capture.process.wait_until("new breakpoints", || hooked() > before);
}

#[test]
fn mod_php_has_the_url_from_before_a_rewrite() {
    let php = Php::under_test();
    let root = Scratch::default();
    root.copy(&php.script("burn.php"), "burn.php");
    root.copy(&php.script("front.php"), "index.php");
    // In a directory's context, a rewrite is an internal redirect, as it is in a .htaccess.
    let rewrite = format!(
        "LoadModule rewrite_module /usr/lib/apache2/modules/mod_rewrite.so
        <Directory {}>\nRewriteEngine on\nRewriteRule !^index.php$ /index.php [L]\n</Directory>",
        root.dir().display()
    );
    let apache = Apache::start(&php, &root, &rewrite);
    let capture = Capture::start(&format!("{FLAGS} -p {}", apache.master.pid()));
    Visits::default().make(10, |uri| apache.get(uri)).assert_reported(capture);
}

/// That is how `artisan serve` and `symfony serve` start it.
#[test]
fn a_built_in_server_that_a_command_starts_has_its_hooks_before_its_first_sample() {
    let script = r#""$@" -r ''; "$@" -S 127.0.0.1:0 & echo "server $!"; read line; kill $!"#;
    let shell = ["sh", "-c", script, "sh"].map(Into::into);
    let mut capture = Capture::launch("-v -e wall -F 1", shell.into_iter().chain(Php::under_test().words("php")));
    capture.process.wait_for_output("server ");
    let server = capture.process.stdout().trim().replace("server", "process");
    capture.process.wait_for_output(&format!("{server} and its workers have hooks"));
    capture.process.send("\n");
    capture.process.wait().exited(0);
}

#[test]
fn the_built_in_server_has_methods_and_slow_requests_can_be_picked() {
    let server = BuiltIn::start(&Php::under_test(), "front.php");
    let capture = Capture::start(&format!("-F 1999 --slower-than 1us -p {}", server.process.pid()));
    let quick: Vec<_> = (0..5).map(|_| numbers(&server.request("GET", "/search?profile=0.002"))[1]).collect();
    // Its time is nearly all after its last sample of CPU, and a busy machine stretches the others.
    let limit = (quick.into_iter().fold(0.1, f64::max) * 3e6) as u64;
    server.request("POST", &format!("/search?checkout=0.01&stall={}", limit + 10_000));
    let profile = stop_after(capture, 6);

    let counts = |flags: &str| {
        let report = profile.json(&format!("--view requests {flags}"));
        let mut rows: Vec<_> = report["routes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| format!("{} {}", row["method"], row["count"]))
            .collect();
        rows.sort();
        rows.join(", ")
    };
    let slow = format!("--slower-than {limit}us");
    assert_eq!([counts(""), counts(&slow)], [r#""GET" 5, "POST" 1"#, r#""POST" 1"#]);
    let slow = profile.report(&slow);
    assert!(!slow.with("checkout").is_empty() && slow.with("profile").is_empty(), "{slow}");
}

#[test]
fn a_capture_keeps_one_url_and_stops_after_its_requests() {
    let php = Php::under_test();
    let fpm = Fpm::start(&php, "pm.max_children = 1");
    let capture = Capture::start(&format!("-e wall -F 1999 --url ^/cart/[1-9]/ --requests 3 -p {}", fpm.pid()));
    Visits::default().make(6, |uri| fpm.request(0, &php.script("front.php"), uri));
    let profile = capture.wait();

    assert_has(&profile.closing, "and 3 requests");
    assert_eq!(route(&profile.json("--view requests"), ROUTES[0])["count"], 3);
    assert_eq!(profile.report("--url ^/cart/[123]/").total(), profile.folded.total());
    assert!(profile.folded.with("profile").is_empty() && !profile.folded.with("checkout").is_empty());
}

#[test]
fn calls_of_a_request_function_are_requests_and_time_outside_is_idle() {
    for event in ["cpu", "wall"] {
        let flags = format!("-e {event} -F 1999 --request-function Jobs::resize --request-function jobs::MAIL");
        let profile = Profile::of(&flags, Php::under_test().script_words("waits/worker.php"));
        let report = profile.json("--view requests");
        assert_eq!(report["counts"], "exact", "{report:#}");
        for name in ["Jobs::resize", "Jobs::mail"] {
            assert_eq!(route(&report, name)["count"], 10, "{event}: {report:#}");
        }
        assert!(route(&report, "Jobs::mail")["p50"].as_u64().unwrap() >= 24_700, "{event}: {report:#}");
        let waits = profile.folded.ending("[wait: sleep]");
        assert!(waits.with("idle").is_empty() && waits.with("Jobs::mail").is_empty() == (event == "cpu"), "{waits}");
    }
}

#[test]
fn long_methods_and_paths_are_whole_and_a_cut_is_marked() {
    let server = BuiltIn::start(&Php::under_test(), "front.php");
    let capture = Capture::start(&format!("{FLAGS} -p {}", server.process.pid()));
    let folders = |depth| "/folder".repeat(depth);
    let asked = [("PROPFIND", folders(40) + "/fast"), ("MKACTIVITY", folders(40) + "/slow"), ("GET", folders(200))];
    for (method, path) in &asked {
        server.request(method, path);
    }
    let report = stop_after(capture, asked.len()).json("--view requests");
    for (method, path) in &asked[..2] {
        assert_eq!(route(&report, path)["method"], *method);
    }
    let cut = report["routes"].as_array().unwrap().iter().find(|row| row["method"] == "GET").unwrap();
    let kept = cut["route"].as_str().unwrap().strip_suffix('…').expect("a mark");
    assert!(kept.len() > 1000 && folders(200).starts_with(kept), "{kept}");
}
