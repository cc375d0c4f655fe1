//! Who is answered: root, the user who started phpbpf and the holder of the token; and never a web page of another
//! origin.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::exchange::HttpError;
use super::peer::Peer;
use crate::linux::user;

/// With any of these, a proxy says that it asks for somebody else.
const FORWARDED: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];
const REMOTE: &str = "the client isn't on loopback";

/// Only its digest is kept and compared, so the time that takes says nothing of the token.
pub struct Token([u8; 32]);

impl Token {
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        match text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => Ok(Self(Sha256::digest(text).into())),
            false => Err("needs at least 16 printable characters and no spaces; `openssl rand -hex 16` makes one"),
        }
    }

    /// As a bearer's token, or as the password of any user: jeprof and `go tool pprof` can send only that.
    fn is_in(&self, authorization: &str) -> Option<bool> {
        let (scheme, credentials) = authorization.split_once(' ')?;
        let given = match &*scheme.to_ascii_lowercase() {
            "bearer" => credentials.trim().into(),
            "basic" => {
                let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
                pair.splitn(2, |&byte| byte == b':').nth(1)?.to_vec()
            }
            _ => return None,
        };
        Some(Sha256::digest(given)[..] == self.0)
    }
}

pub struct Guard {
    token: Option<Token>,
    /// The users who need no token.
    owners: Vec<u32>,
}

/// What a client that is answered may see. Each request has one as an extension.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Full,
    /// No name of a route, a pool or a server.
    CountsOnly,
}

impl Guard {
    pub fn new(token: Option<Token>) -> Self {
        let mut owners = vec![0, rustix::process::getuid().as_raw()];
        owners.extend(user::invoking().map(|(uid, _)| uid));
        Self { token, owners }
    }

    fn check(&self, request: &Parts, peer: &Peer) -> Result<Access, HttpError> {
        if request.uri.path() == "/healthz" {
            return Ok(Access::CountsOnly);
        }
        refuse_other_origins(request)?;
        let why_not_local = why_not_local(request, peer);
        let is_local = why_not_local.is_none();
        let Some(cause) = why_not_local.or_else(|| self.why_not_owner(peer)) else { return Ok(Access::Full) };
        let given = header(request, "authorization");
        if self.token.as_ref().zip(given).and_then(|(token, given)| token.is_in(given)) == Some(true) {
            return Ok(Access::Full);
        }
        // Whoever sends a wrong token has meant to see more.
        if is_local && request.uri.path() == "/metrics" && (given.is_none() || self.token.is_none()) {
            return Ok(Access::CountsOnly);
        }
        if self.token.is_none() {
            let fix = "to let others in, give phpbpf a token with --token-file";
            return Err(HttpError::new(StatusCode::FORBIDDEN, format!("{cause}; {fix}")));
        }
        let fix = "send the token, as `Authorization: Bearer TOKEN` or as the password in http://x:TOKEN@HOST/";
        Err(HttpError::new(StatusCode::UNAUTHORIZED, format!("{cause}; {fix}")))
    }

    fn why_not_owner(&self, peer: &Peer) -> Option<String> {
        match peer {
            Peer::Remote => Some(REMOTE.to_owned()),
            Peer::Loopback(Ok(uid)) | Peer::Unix(Ok(uid)) => (!self.owners.contains(uid))
                .then(|| format!("uid {uid} is neither root nor the user who started phpbpf")),
            Peer::Loopback(Err(error)) | Peer::Unix(Err(error)) => {
                Some(format!("the kernel doesn't say which user the client is ({error})"))
            }
        }
    }
}

fn why_not_local(request: &Parts, peer: &Peer) -> Option<String> {
    let cause = match peer {
        Peer::Remote => REMOTE,
        // Anyone can point a name of theirs at 127.0.0.1, and their pages then share its origin.
        Peer::Loopback(_) if !header(request, "host").is_none_or(is_loopback) => {
            "the request's Host is neither localhost nor a loopback address"
        }
        _ if FORWARDED.iter().any(|name| request.headers.contains_key(*name)) => "the request has come through a proxy",
        _ => return None,
    };
    Some(cause.to_owned())
}

/// Stands before every endpoint.
pub async fn authorize(
    State(guard): State<Arc<Guard>>,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let (mut head, body) = request.into_parts();
    let access = guard.check(&head, &peer)?;
    head.extensions.insert(access);
    Ok(next.run(Request::from_parts(head, body)).await)
}

fn refuse_other_origins(request: &Parts) -> Result<(), HttpError> {
    let host = header(request, "host");
    let is_ours = |origin: &str| origin.split_once("://").map(|(_, authority)| authority) == host;
    // Whoever wrote a link to the report can't see where it leads.
    let follows_link = request.uri.path() == "/" && header(request, "sec-fetch-dest") == Some("document");
    let is_foreign = header(request, "sec-fetch-site").is_some_and(|site| !["none", "same-origin"].contains(&site));
    if is_foreign && !follows_link || !header(request, "origin").is_none_or(is_ours) {
        return Err(HttpError::new(StatusCode::FORBIDDEN, "requests from web pages of other origins are refused"));
    }
    Ok(())
}

/// For a request that does something. Over plain HTTP a browser may not say which page sent it, and adds a password
/// that it remembers; but no page can hide that it is in a browser.
pub async fn refuse_browsers(head: Parts, request: Request, next: Next) -> Result<Response, HttpError> {
    let is_browser = header(&head, "user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"))
        || ["origin", "referer", "sec-fetch-site"].iter().any(|name| head.headers.contains_key(*name));
    match is_browser {
        true => Err(HttpError::new(StatusCode::FORBIDDEN, "a browser can't start or stop tracing; use curl")),
        false => Ok(next.run(request).await),
    }
}

/// One that isn't text is empty, and so passes no check.
fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
