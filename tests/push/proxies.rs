//! Which pushes go through a proxy. Every name here leads to loopback, in a hosts file that only phpbpf has.

use super::receiver::Receiver;
use crate::support::{Php, Process, Scratch, Serve, binary, command};

/// Whether a push to `host` goes to the proxy, under these variables. `PROXY` stands for its URL.
fn is_proxied(host: &str, variables: &[(&str, &str)]) -> bool {
    let [receiver, proxy] = [(); 2].map(|()| Receiver::answering([]));
    let php = Process::spawn(&mut Php::under_test().command("split.php 600"));
    let files = Scratch::default();
    let hosts = files.write("hosts", "127.0.0.1 profiles.corp.example\n");
    let url = format!("http://{host}:{}", receiver.port());
    let mut serve = command(["unshare", "--mount", "sh", "-c", r#"mount --bind "$0" /etc/hosts && exec "$@""#]);
    serve.arg(hosts).arg(binary()).args(["serve", "--listen", "127.0.0.1:0", "--push-interval", "500ms"]);
    serve.args(["--pyroscope", &url, "--pid", &php.pid().to_string()]);
    serve.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    serve.envs(variables.iter().map(|(name, value)| (name, value.replace("PROXY", &proxy.url()))));
    let serve = Serve::spawn(&mut serve);
    serve.wait_for_metric(r#"phpbpf_push_sent_total{receiver="pyroscope"}"#, 1.0);
    let proxied = proxy.requests();
    assert!(proxied.iter().all(|request| request.line == format!("POST {url}/push.v1.PusherService/Push")));
    assert_ne!(proxied.is_empty(), receiver.requests().is_empty());
    !proxied.is_empty()
}

#[test]
fn a_proxy_is_used_for_its_own_scheme_and_not_for_what_no_proxy_covers() {
    let name = "profiles.corp.example";
    let proxy = ("HTTP_PROXY", "PROXY");
    assert!(is_proxied(name, &[proxy, ("NO_PROXY", "p.example,10.0.0.0/8")]));
    assert!(!is_proxied(name, &[("HTTPS_PROXY", "PROXY")]));
    assert!(!is_proxied(name, &[proxy, ("NO_PROXY", "other.example, corp.example")]));
    // Linux takes this address for loopback, and phpbpf doesn't.
    assert!(is_proxied("0.0.0.0", &[proxy]));
    assert!(!is_proxied("0.0.0.0", &[proxy, ("no_proxy", "0.0.0.0/8")]));
    assert!(!is_proxied("127.0.0.1", &[proxy]));
}
