//! Calls to databases and over HTTP, through each extension that the build has.

use super::features::{Feature, needs};
use crate::io::expected::{assert_calls, assert_private, number, row, rows, with_extensions};
use crate::support::{Php, Profile, Service};

/// Otherwise libpq looks for them in root's home.
const NO_CERTIFICATE: &str = "sslcert=/nonexistent;sslrootcert=/nonexistent";

/// A server must be started afterwards, to be on the same network.
fn php(feature: Feature, extensions: &str) -> Php {
    with_extensions(needs(&[feature]).on_loopback().extension("json"), extensions)
}

#[test]
fn mysqli_over_each_transport() {
    let php = php(Feature::Mysqli, "mysqlnd mysqli").set("mysqli.allow_local_infile=1");
    let database = Service::mariadb();
    let port = database.port;
    for server in
        [database.socket().display().to_string(), format!("{port}"), format!("{port} tls"), format!("{port} compress")]
    {
        let report = assert_calls(&php, &format!("io/mysqli.php {server}"));
        assert_eq!(row(&report, "[connect]")["count"], 1, "{report:#}");
    }
}

#[test]
fn pdo_with_mysql() {
    let php = php(Feature::Mysqli, "mysqlnd pdo pdo_mysql");
    let database = Service::mariadb();
    for mode in ["native", "emulated", "native tls", "emulated tls"] {
        assert_calls(&php, &format!("io/pdo.php mysql:host=127.0.0.1;port={};dbname=test {mode}", database.port));
    }
}

#[test]
fn pdo_and_pgsql_with_postgresql() {
    let php = php(Feature::Pgsql, "pgsql pdo pdo_pgsql");
    let database = Service::postgresql();
    for tls in ["disable", "require"] {
        let server = format!("host=127.0.0.1;port={};dbname=postgres;sslmode={tls};{NO_CERTIFICATE}", database.port);
        for line in [
            format!("pgsql.php {server}"),
            format!("pdo.php pgsql:{server} native"),
            format!("pdo.php pgsql:{server} emulated"),
        ] {
            let report = assert_calls(&php, &format!("io/{line}"));
            assert_eq!(row(&report, "[connect]")["count"], 1, "{report:#}");
        }
    }
}

#[test]
fn sqlite_has_times_from_samples_and_no_counts() {
    let php = php(Feature::Sqlite3, "sqlite3 pdo pdo_sqlite");
    let profile = Profile::of("-e io -F 999", php.script_words("io/sqlite.php"));
    let spent: serde_json::Value = serde_json::from_str(&profile.run.stdout).unwrap();
    let report = profile.json("--view io");
    assert_eq!(rows(&report).len(), 3, "{report:#}");
    for (name, spent) in spent.as_object().unwrap() {
        let text = format!(
            "WITH RECURSIVE {name}(i) AS (SELECT ? UNION ALL SELECT i + ? FROM {name} WHERE i < ?) SELECT MAX(i), ? FROM {name}"
        );
        let row = row(&report, &text);
        assert!(
            row["count"].is_null() && (0.7..1.2).contains(&(number(&row["time"]) / number(spent))),
            "{row:#}: {spent}"
        );
    }
    assert_private(&profile);
}

#[test]
fn curl_with_and_without_tls_and_with_http2() {
    let php = php(Feature::Curl, "curl");
    let web = Service::web();
    for (scheme, port) in [("http", web.port), ("https", web.tls_port), ("https", web.http2_port)] {
        assert_calls(&php, &format!("io/http.php curl {scheme}://127.0.0.1:{port}"));
    }
}

#[test]
fn requests_that_share_a_new_http2_connection_are_marked_and_none_is_too_short() {
    let php = php(Feature::Curl, "curl");
    let web = Service::web();
    assert_calls(&php, &format!("io/multiplexed.php 127.0.0.1:{}", web.http2_port));
}

#[test]
fn streams_with_and_without_tls() {
    let php = php(Feature::Openssl, "openssl");
    let web = Service::web();
    for (scheme, port) in [("http", web.port), ("https", web.tls_port)] {
        let report = assert_calls(&php, &format!("io/http.php stream {scheme}://127.0.0.1:{port}"));
        assert_eq!(row(&report, "[connect]")["count"], 32, "{report:#}");
    }
}
