//! One attempt to hand a profile to a receiver, over HTTP or HTTPS.

use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::http::{HeaderValue, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, SendBody};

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
    agent: Agent,
    url: Uri,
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
        let mut config = Agent::config_builder()
            .user_agent(concat!("phpbpf/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(common.timeout))
            // A request that meets the receiver closing an idle connection goes unanswered, and is dropped.
            .max_idle_age(Duration::from_millis(500));
        if is_local {
            config = config.proxy(None);
        }
        let roots = match url.scheme_str() {
            Some("https") => authorities(common.ca_file.as_deref())?,
            _ if credentials.is_some() && !is_local => {
                log::warn!("the credentials for {protocol} travel unencrypted; use an https:// URL");
                Vec::new()
            }
            _ => Vec::new(),
        };
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::Specific(roots.into()))
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let agent = config.tls_config(tls.build()).build().new_agent();
        Ok(Self { protocol, agent, url, credentials, tenant: common.tenant.clone() })
    }

    pub(super) fn send(&mut self, body: &[u8]) -> Result<(), PushError> {
        let mut request = self.agent.post(&self.url).header("content-length", body.len());
        for (name, value) in self.protocol.headers() {
            request = request.header(name, value);
        }
        let authorization = self.credentials.as_mut().map(Credentials::current);
        for (name, value) in [("authorization", authorization), ("x-scope-orgid", self.tenant.clone())] {
            request = value.into_iter().fold(request, |request, value| request.header(name, value));
        }
        let mut unsent = body;
        match request.send(SendBody::from_reader(&mut unsent)) {
            Ok(response) => self.check_response(response),
            Err(error) if unsent.is_empty() => {
                Err(PushError { verdict: Verdict::Drop(Dropped::Unanswered), cause: format!("no answer: {error}") })
            }
            Err(error) => {
                let mut cause = error.to_string();
                if cause.contains("UnknownIssuer") {
                    cause += "; name its certificate authority with --push-ca-file";
                }
                Err(PushError { verdict: Verdict::Retry(Duration::ZERO), cause })
            }
        }
    }

    fn check_response(&self, response: Response<Body>) -> Result<(), PushError> {
        let (head, body) = response.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let mut answer = Vec::new();
        // The status has told what became of the profile, whether or not the rest arrives.
        let _ = body.into_reader().take(16 << 10).read_to_end(&mut answer);
        let words = match head.status {
            _ if header("content-type").starts_with("text/html") && head.status.is_success() => {
                b"a web page; check the URL".into()
            }
            status if status.is_success() => match self.protocol.rejection(&answer) {
                Some(reason) => reason.into_bytes(),
                None => return Ok(()),
            },
            status if status.is_redirection() => format!("a redirect to {}; use that URL", header("location")).into(),
            _ => self.protocol.explanation(&answer),
        };
        let verdict = match self.protocol.retries(head.status.as_u16()) {
            true => Verdict::Retry(retry_after(header("retry-after"), jiff::Timestamp::now()).unwrap_or_default()),
            false => Verdict::Drop(Dropped::Refused),
        };
        let words = Text::new(words[..words.len().min(300)].trim_ascii());
        let colon = if words.is_empty() { "" } else { ": " };
        Err(PushError { verdict, cause: format!("it answered {}{colon}{words}", head.status) })
    }
}

/// The protocol's path is added unless it is there. No message repeats the URL, which may hold a secret.
fn endpoint(protocol: Protocol, url: &str) -> Result<Uri, UsageError> {
    let flag = protocol.name();
    let malformed = || UsageError(format!("--{flag} takes a URL such as https://HOST:PORT, with no query"));
    let base = url.trim_end_matches('/').trim_end_matches(protocol.path());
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

fn authorities(file: Option<&Path>) -> Result<Vec<Certificate<'static>>> {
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
    Ok(found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect())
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
