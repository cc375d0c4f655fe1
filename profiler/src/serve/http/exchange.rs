//! Requests and answers: their parameters, bodies and headers, each within bounds.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::{ALLOW, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use regex::{Regex, RegexBuilder};

use crate::model::Text;

/// Enough for jeprof to ask about 100,000 functions.
const MAX_BODY: usize = 4 << 20;
const BODY_TIME: Duration = Duration::from_secs(10);
const MAX_PATTERN: usize = 1024;
const MAX_COMPILED: usize = 1 << 20;

/// No other origin may embed an answer, frame it or keep a handle on its window.
const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

pub type HttpResult = Result<HttpReply, HttpError>;

pub struct HttpReply {
    kind: &'static str,
    body: Bytes,
}

impl HttpReply {
    pub fn new(kind: &'static str, body: impl Into<Bytes>) -> Self {
        Self { kind, body: body.into() }
    }

    pub fn text(body: impl Into<Bytes>) -> Self {
        Self::new("text/plain; charset=utf-8", body)
    }
}

pub struct HttpError(StatusCode, String);

impl HttpError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, message.into())
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl From<anyhow::Error> for HttpError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl IntoResponse for HttpReply {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, self.kind)], self.body).into_response()
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, format!("error: {}\n", Text::new(self.1))).into_response()
    }
}

pub fn with_headers(mut response: Response) -> Response {
    let status = response.status();
    let headers = response.headers_mut();
    // axum's would name methods that are refused, and go to clients that are.
    headers.remove(ALLOW);
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Basic realm="phpbpf""#));
    }
    if !status.is_success() {
        // With this, `go tool pprof` shows the message.
        headers.insert("x-go-pprof", HeaderValue::from_static("1"));
    }
    response
}

pub async fn read(body: Body) -> Result<Bytes, HttpError> {
    let too_large = || HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 4 MiB");
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIME, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(HttpError::bad(format!("cannot read the body: {error}"))),
        Err(_) => Err(HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")),
    }
}

pub struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(Vec::new()).with_form(request.uri.query().unwrap_or_default().as_bytes()))
    }
}

impl Parameters {
    pub fn with_form(mut self, form: &[u8]) -> Self {
        self.0.extend(form_urlencoded::parse(form).into_owned().take(32));
        self
    }

    /// A parameter that is empty counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| &**value).filter(|value| !value.is_empty())
    }

    /// Where a slip would have the wrong thing done.
    pub fn allow_only(&self, keys: &[&str]) -> Result<(), HttpError> {
        match self.0.iter().find(|(name, _)| !keys.contains(&&**name)) {
            Some((name, _)) => {
                Err(HttpError::bad(format!("{name:.40} is no parameter; there are {}", keys.join(", "))))
            }
            None => Ok(()),
        }
    }

    /// Whether it is the second of the two, where the first is the default.
    pub fn either(&self, key: &str, [usual, other]: [&str; 2]) -> Result<bool, HttpError> {
        match self.get(key).unwrap_or(usual) {
            value if value == usual || value == other => Ok(value == other),
            _ => Err(HttpError::bad(format!("{key} must be {usual} or {other}"))),
        }
    }

    pub fn number(&self, key: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, HttpError> {
        let wrong =
            || HttpError::bad(format!("{key} must be a whole number from {} to {}", range.start(), range.end()));
        self.get(key).map(|value| value.parse().ok().filter(|n| range.contains(n)).ok_or_else(wrong)).transpose()
    }

    pub fn pattern(&self, key: &str) -> Result<Option<Regex>, HttpError> {
        let Some(pattern) = self.get(key) else { return Ok(None) };
        if pattern.len() > MAX_PATTERN {
            return Err(HttpError::bad(format!("{key} is over {MAX_PATTERN} bytes; use a shorter pattern")));
        }
        let built = RegexBuilder::new(pattern).size_limit(MAX_COMPILED).dfa_size_limit(MAX_COMPILED).build();
        built.map(Some).map_err(|error| {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            HttpError::bad(format!("{key} is not a regular expression that can be used: {cause}"))
        })
    }
}
