//! The clients that only the system's PHP has. `php::io` has the others.

use std::ffi::OsString;

use super::expected::{assert_calls, number, row, rows, with_extensions};
use crate::support::{Capture, Php, Process, Profile, Scratch, Service, leave_the_network};

fn php(extensions: &str) -> Php {
    with_extensions(Php::named("system").set("include_path=/usr/share/php"), extensions)
}

#[test]
fn redis_through_phpredis_and_predis_with_and_without_tls() {
    let redis = Service::redis();
    for client in ["phpredis", "predis"] {
        for (scheme, port) in [("tcp", redis.port), ("tls", redis.tls_port)] {
            let report = assert_calls(&php("igbinary redis"), &format!("io/redis.php {client} {scheme} {port}"));
            assert_eq!(row(&report, "[connect]")["count"], 1);
            assert_eq!(row(&report, "AUTH")["peer"], format!("127.0.0.1:{port}"));
        }
    }
}

#[test]
fn memcached_in_both_of_its_protocols() {
    let memcached = Service::memcached();
    for protocol in ["text", "binary"] {
        assert_calls(&php("igbinary msgpack memcached"), &format!("io/memcached.php {} {protocol}", memcached.port));
    }
}

#[test]
fn guzzle() {
    let web = Service::web();
    for (scheme, port) in [("http", web.port), ("https", web.tls_port)] {
        assert_calls(&php("curl"), &format!("io/http.php guzzle {scheme}://127.0.0.1:{port}"));
    }
}

#[test]
fn a_statement_that_was_prepared_before_the_attach_is_counted() {
    let database = Service::mariadb();
    let line = format!("io/prepared.php {}", database.socket().display());
    let mut script = Process::spawn(&mut php("mysqlnd mysqli pdo pdo_mysql").command(&line));
    script.wait_for_output("ready");
    let capture = Capture::start(&format!("-e io -p {}", script.pid()));
    script.send("\n");
    let report = capture.wait().json("--view io");
    assert_eq!(rows(&report).len(), 2, "{report:#}");
    assert_eq!(row(&report, "SELECT ? AS early")["count"], 5);
    assert_eq!(row(&report, "[prepared before the capture]")["count"], 5);
}

#[test]
fn looking_up_a_name_shows_as_such_even_on_curls_own_thread() {
    // The name server and its clients have a network and a resolv.conf of their own.
    leave_the_network();
    let files = Scratch::default();
    let config = files.write("resolv.conf", "nameserver 127.0.0.1\n");
    let php = php("curl");
    let resolver = Process::spawn(&mut php.command("io/resolver.php"));
    resolver.wait_for_output("ready");
    let code = r#"gethostbyname("db.example.test");
        $curl = curl_init("http://api.example.test:1/"); curl_setopt($curl, CURLOPT_PROXY, ""); curl_exec($curl);"#;
    let script = format!("mount --bind {} /etc/resolv.conf && exec \"$@\"", config.display());
    let words = ["unshare", "--mount", "sh", "-c", &script, "sh"].map(OsString::from);
    let words = words.into_iter().chain(php.words("php")).chain(["-r", code].map(OsString::from));
    let profile = Profile::of("-e io", words);
    let report = profile.json("--view io");
    for (name, function) in [("db", "gethostbyname"), ("api", "curl_exec")] {
        let text = format!("[DNS] {name}.example.test");
        let row = row(&report, &text);
        assert!(row["count"] == 1 && number(&row["time"]) >= 29_000.0 && row["peer"] == "127.0.0.1:53", "{row:#}");
        assert!(!profile.folded.ending(&format!("{function};{text}")).is_empty(), "{}", profile.folded);
    }
}
