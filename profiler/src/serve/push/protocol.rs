//! All that differs between the kinds of receiver.

use std::fmt;

use super::labels::LabelSet;
use super::{otlp, pyroscope};
use crate::model::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Pyroscope,
    Otlp,
    OtlpTraces,
}

impl Protocol {
    /// As in `/metrics`.
    pub fn name(self) -> &'static str {
        if self == Self::OtlpTraces { "otlp_traces" } else { self.flag() }
    }

    pub(super) fn flag(self) -> &'static str {
        match self {
            Self::Pyroscope => "pyroscope",
            Self::Otlp | Self::OtlpTraces => "otlp",
        }
    }

    /// What one request holds.
    pub(super) fn noun(self) -> &'static str {
        if self == Self::OtlpTraces { "trace" } else { "profile" }
    }

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Pyroscope => "/push.v1.PusherService/Push",
            Self::Otlp => "/v1development/profiles",
            Self::OtlpTraces => "/v1/traces",
        }
    }

    pub(super) fn headers(self) -> [(&'static str, &'static str); 2] {
        match self {
            Self::Pyroscope => [("content-type", "application/proto"), ("connect-protocol-version", "1")],
            Self::Otlp | Self::OtlpTraces => [("content-type", "application/x-protobuf"), ("content-encoding", "gzip")],
        }
    }

    /// A request's body. It holds one profile, since a batch can half succeed. `None` if it takes no profiles.
    pub(super) fn encode(self, profile: &Profile, labels: &LabelSet) -> Option<Vec<u8>> {
        // A random UUID, which stays the same through every attempt.
        let id = fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | (0x4 << 76 | 0x2 << 62);
        let body = match self {
            Self::Pyroscope => pyroscope::encode(profile, labels, id),
            Self::Otlp => otlp::profiles::encode(profile, labels, id),
            Self::OtlpTraces => return None,
        };
        Some(body.expect("writing to memory can't fail"))
    }

    /// Whether an HTTP status asks for another attempt.
    pub(super) fn retries(self, status: u16) -> bool {
        match self {
            Self::Pyroscope => matches!(status, 408 | 429 | 500..=599),
            Self::Otlp | Self::OtlpTraces => matches!(status, 429 | 502..=504),
        }
    }

    /// Why something was rejected although the status told of success.
    pub(super) fn rejection(self, answer: &[u8]) -> Option<String> {
        (self != Self::Pyroscope).then(|| otlp::rejection(answer))?
    }

    /// The words in the answer to a request that failed.
    pub(super) fn explanation(self, answer: &[u8]) -> Vec<u8> {
        (self != Self::Pyroscope).then(|| otlp::explanation(answer)).flatten().unwrap_or_else(|| answer.to_vec())
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pyroscope => "Pyroscope",
            Self::Otlp => "the OTLP receiver",
            Self::OtlpTraces => "the OTLP receiver of traces",
        })
    }
}
