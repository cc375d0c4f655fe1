//! Names, certificates and credentials. `cargo xtask package --test` runs these on the static binary too.

use std::net::UdpSocket;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::receiver::Receiver;
use super::run::Run;
use crate::support::{Scratch, assert_has, binary, command, run};

const NAME: &str = "receiver.test";

/// Writes two authorities, `ca.pem` and `other.pem`. The first signs the server's certificate, for [`NAME`].
fn certify(files: &Scratch) -> Arc<ServerConfig> {
    let make = |name: &str, flags: &str| {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
        let line = format!("openssl req -x509 -days 1 {key} -subj /CN={name} -out {name}.pem {flags}");
        run(command(line.split_whitespace()).current_dir(files.dir())).ok();
    };
    make("ca", "");
    make("other", "");
    make(
        "server",
        &format!("-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{NAME}"),
    );
    let certificate = CertificateDer::from_pem_file(files.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(files.path("server.key")).unwrap();
    #[expect(deprecated, reason = "it picks the provider that phpbpf is built with")]
    let config = ServerConfig::builder();
    Arc::new(config.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap())
}

/// Starts a name server on loopback for which every name is 127.0.0.1, and returns its address.
fn name_server() -> String {
    let socket = (1..=250).find_map(|n| UdpSocket::bind(format!("127.53.53.{n}:53")).ok()).expect("a free port 53");
    let address = socket.local_addr().unwrap().ip().to_string();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            let mut answer = query[..length].to_vec();
            answer[2..4].copy_from_slice(&[0x81, 0x80]);
            // The question ends in its type and class. Only an A record is answered.
            if answer.ends_with(&[0, 1, 0, 1]) {
                answer[7] = 1;
                answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1]);
            }
            socket.send_to(&answer, client).unwrap();
        }
    });
    address
}

/// Runs `serve` in a mount namespace whose only resolver is the test's.
fn with_own_resolver(serve: &Command, files: &Scratch) -> Command {
    files.write("resolv.conf", format!("nameserver {}\n", name_server()));
    // A static binary must not follow this file, whose modules it can't load safely.
    let is_static = !run(command(["ldd"]).arg(binary())).stdout.contains("libc.so");
    files.write("nsswitch.conf", if is_static { "hosts: files\n" } else { "hosts: dns\n" });
    let script =
        r#"for file in resolv.conf nsswitch.conf; do mount --bind $0/$file /etc/$file || exit; done; cd $0; exec "$@""#;
    let mut wrapped = command(["unshare", "--mount", "sh", "-c", script]);
    wrapped.arg(files.dir()).arg(serve.get_program()).args(serve.get_args());
    wrapped
}

#[test]
fn a_name_is_resolved_its_certificate_verified_and_credentials_follow_their_file() {
    let files = Scratch::default();
    let receivers = [Receiver::down(), Receiver::down()];
    let tls = certify(&files);
    receivers.iter().for_each(|receiver| receiver.listen(Some(tls.clone())));
    files.write("secret", "Aladdin:open sesame\n");
    let [pyroscope, otlp] = receivers.each_ref().map(|receiver| format!("https://{NAME}:{}", receiver.port()));
    let flags = "--push-interval 500ms --push-ca-file ca.pem --pyroscope-auth-file secret --push-tenant team-a";
    let run = Run::with(&format!("--pyroscope {pyroscope} --otlp {otlp} {flags}"), |serve| {
        let mut serve = with_own_resolver(&serve, &files);
        serve.env("PHPBPF_OTLP_AUTH", "otlp-token");
        serve
    });
    let last = |receiver: &Receiver| receiver.requests().pop().map(|request| request.headers["authorization"].clone());
    run.work_until("a push to each", || receivers.iter().all(|receiver| last(receiver).is_some()));
    let expected = ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==", "Bearer otlp-token"];
    assert_eq!(receivers.each_ref().map(|receiver| last(receiver).unwrap()), expected);
    files.write("secret", "rotated\n");
    run.work_until("the new secret", || last(&receivers[0]).unwrap() == "Bearer rotated");

    let ended = run.stop();
    for (protocol, receiver) in ["pyroscope", "otlp"].iter().zip(&receivers) {
        assert_eq!(ended.audit(protocol, receiver).1, "");
        assert!(receiver.requests().iter().all(|request| request.headers["x-scope-orgid"] == "team-a"));
    }
}

#[test]
fn only_a_trusted_certificate_for_the_right_name_gets_a_profile() {
    let files = Scratch::default();
    let tls = certify(&files);
    for (host, system, complaint) in [
        (NAME, "other.pem", Some("--push-ca-file")),
        ("elsewhere.test", "ca.pem", Some("not valid for name")),
        (NAME, "ca.pem", None),
    ] {
        let receiver = Receiver::down();
        receiver.listen(Some(tls.clone()));
        let run = Run::with(&format!("--otlp https://{host}:{}", receiver.port()), |serve| {
            let mut serve = with_own_resolver(&serve, &files);
            serve.env("SSL_CERT_FILE", system).env_remove("SSL_CERT_DIR");
            serve
        });
        run.fpm.get("split.php?seconds=0.1");
        let ended = run.stop();
        assert_eq!(ended.audit("otlp", &receiver).0.is_empty(), complaint.is_some(), "{}", ended.stderr);
        assert_has(&ended.stderr, complaint.unwrap_or("2 profiles"));
    }
}
