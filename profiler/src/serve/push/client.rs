//! One attempt to hand a profile or a trace to a receiver, over HTTP or HTTPS.

use std::io::{self, Read};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::Uri;
use bytes::{Buf, Bytes};
use reqwest::blocking::{Body, Response};
use reqwest::header::HeaderValue;
use reqwest::redirect::Policy;
use rustls::{ClientConfig, RootCertStore};

use super::queue::Dropped;
use super::{Credentials, Protocol};
use crate::model::Text;
use crate::usage::UsageError;

/// What is common to the receivers.
pub struct Connection {
    pub tenant: Option<HeaderValue>,
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub timeout: Duration,
}

pub struct Client {
    pub(super) protocol: Protocol,
    http: reqwest::blocking::Client,
    url: String,
    credentials: Option<Credentials>,
    tenant: Option<HeaderValue>,
}

pub struct PushError {
    pub verdict: Verdict,
    pub cause: String,
}

pub enum Verdict {
    /// No sooner than this.
    Retry(Duration),
    Drop(Dropped),
}

impl Client {
    pub fn new(protocol: Protocol, url: &str, credentials: Option<Credentials>, common: &Connection) -> Result<Self> {
        let url = endpoint(protocol, url)?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let roots = match url.scheme_str() {
            Some("https") => authorities(common.ca_file.as_deref())?,
            _ if credentials.is_some() && !is_local => {
                log::warn!("the credentials for {protocol} travel unencrypted; use an https:// URL");
                RootCertStore::empty()
            }
            _ => RootCertStore::empty(),
        };
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions()?;
        let http = reqwest::blocking::Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
            .user_agent(concat!("phpbpf/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .timeout(common.timeout)
            // So that a failure to connect is known to be one.
            .connect_timeout(common.timeout / 2)
            // A request that meets the receiver closing an idle connection goes unanswered, and is dropped.
            .pool_idle_timeout(Duration::from_millis(500));
        let http = if is_local { http.no_proxy() } else { http }.build()?;
        Ok(Self { protocol, http, url: url.to_string(), credentials, tenant: common.tenant.clone() })
    }

    pub(super) fn send(&mut self, body: &Bytes) -> Result<(), PushError> {
        let mut request = self.http.post(&self.url);
        for (name, value) in self.protocol.headers() {
            request = request.header(name, value);
        }
        let authorization = self.credentials.as_mut().map(Credentials::current);
        for (name, value) in [("authorization", authorization), ("x-scope-orgid", self.tenant.clone())] {
            request = value.into_iter().fold(request, |request, value| request.header(name, value));
        }
        let is_taken = Arc::new(AtomicBool::new(false));
        let watched = WatchedBody { rest: body.clone(), is_taken: Arc::clone(&is_taken) };
        let error = match request.body(Body::sized(watched, body.len() as u64)).send() {
            Ok(response) => return self.check_response(response),
            Err(error) => error,
        };
        let is_unconnected = error.is_connect();
        let error = anyhow::Error::from(error.without_url());
        let mut cause = error.root_cause().to_string();
        if is_taken.load(Ordering::Relaxed) && !is_unconnected && !was_left_unread(&error) {
            return Err(PushError {
                verdict: Verdict::Drop(Dropped::Unanswered),
                cause: format!("no answer: {cause}"),
            });
        }
        if cause.contains("UnknownIssuer") {
            cause += "; name its certificate authority with --push-ca-file";
        }
        Err(PushError { verdict: Verdict::Retry(Duration::ZERO), cause })
    }

    fn check_response(&self, mut response: Response) -> Result<(), PushError> {
        let mut answer = Vec::new();
        // The status has told what became of the request, whether or not the rest arrives.
        let _ = response.by_ref().take(16 << 10).read_to_end(&mut answer);
        let status = response.status();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let words = match status {
            _ if header("content-type").starts_with("text/html") && status.is_success() => {
                b"a web page; check the URL".into()
            }
            status if status.is_success() => match self.protocol.rejection(&answer) {
                Some(reason) => reason.into_bytes(),
                None => return Ok(()),
            },
            status if status.is_redirection() => format!("a redirect to {}; use that URL", header("location")).into(),
            _ => self.protocol.explanation(&answer),
        };
        let verdict = match self.protocol.retries(status.as_u16()) {
            true => Verdict::Retry(retry_after(header("retry-after"), jiff::Timestamp::now()).unwrap_or_default()),
            false => Verdict::Drop(Dropped::Refused),
        };
        let words = Text::new(words[..words.len().min(300)].trim_ascii());
        let colon = if words.is_empty() { "" } else { ": " };
        Err(PushError { verdict, cause: format!("it answered {status}{colon}{words}") })
    }
}

struct WatchedBody {
    rest: Bytes,
    /// All of it has been handed over, though it may be in a buffer still.
    is_taken: Arc<AtomicBool>,
}

impl Read for WatchedBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (&mut self.rest).reader().read(buffer)?;
        self.is_taken.store(self.rest.is_empty(), Ordering::Relaxed);
        Ok(length)
    }
}

/// A receiver that closes a connection with a request unread resets it. One that has read it all only ends it.
fn was_left_unread(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        matches!(kind, Some(io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe))
            || cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_canceled)
    })
}

/// The protocol's path is added unless it is there. No message repeats the URL, which may hold a secret.
fn endpoint(protocol: Protocol, url: &str) -> Result<Uri, UsageError> {
    let flag = protocol.flag();
    let malformed = || UsageError(format!("--{flag} takes a URL such as https://HOST:PORT, with no query"));
    let paths = [protocol, Protocol::Otlp, Protocol::OtlpTraces].map(Protocol::path);
    let base = paths.iter().fold(url.trim_end_matches('/'), |url, path| url.trim_end_matches(path));
    let url: Uri = format!("{base}{}", protocol.path()).parse().map_err(|_| malformed())?;
    let authority = url.authority().ok_or_else(malformed)?;
    if authority.as_str().contains('@') {
        return Err(UsageError(format!("any user can read --{flag}'s URL; put its credentials in --{flag}-auth-file")));
    }
    let has_bad_port = authority.as_str() != authority.host() && authority.port_u16().is_none();
    let is_http = matches!(url.scheme_str(), Some("http" | "https"));
    if !is_http || authority.host().is_empty() || has_bad_port || base.contains(['?', '#']) {
        return Err(malformed());
    }
    Ok(url)
}

fn authorities(file: Option<&Path>) -> Result<RootCertStore> {
    let found = match file {
        Some(file) => {
            std::fs::File::open(file).with_context(|| format!("can't read {}", file.display()))?;
            rustls_native_certs::load_certs_from_paths(Some(file), None)
        }
        None => rustls_native_certs::load_native_certs(),
    };
    ensure!(
        !found.certs.is_empty(),
        "{} holds no certificate authority; install ca-certificates, or give --push-ca-file a PEM file",
        file.map_or("this system".into(), Path::to_string_lossy)
    );
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Ok(roots)
}

/// The header holds seconds or a date.
fn retry_after(header: &str, now: jiff::Timestamp) -> Option<Duration> {
    let until_date = || now.duration_until(jiff::fmt::rfc2822::parse(header).ok()?.timestamp()).try_into().ok();
    header.parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gets_the_protocol_s_path_once() {
        let endpoint = |url| endpoint(Protocol::Otlp, url).map(|url| url.to_string()).ok();
        let expected = Some("https://[::1]:4318/otlp/v1development/profiles".to_owned());
        assert_eq!(endpoint("https://[::1]:4318/otlp/"), expected);
        assert_eq!(endpoint("https://[::1]:4318/otlp/v1development/profiles"), expected);
        for bad in ["", "host:4318", "grpc://host", "http://", "http://host:99999", "http://a:b@host", "http://host?a"]
        {
            assert_eq!(endpoint(bad), None, "{bad}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let seconds = |header| retry_after(header, "2015-10-21T07:27:30Z".parse().unwrap()).map(|wait| wait.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Wed, 21 Oct 2015 07:28:00 GMT"), Some(30));
        assert_eq!(["Wed, 21 Oct 2015 07:00:00 GMT", "-1", ""].map(seconds), [None; 3]);
    }
}
