//! What the requests for profiles and for traces have in common, and their answers.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::wire::{self, KeyValue};
use crate::serve::push::labels::{self, LabelSet};

pub fn resource(labels: &LabelSet) -> wire::Resource {
    wire::Resource { attributes: labels.iter().map(|(name, value)| KeyValue::text(attribute(name), value)).collect() }
}

pub fn scope() -> wire::Scope {
    wire::Scope { name: "phpbpf".into(), version: env!("CARGO_PKG_VERSION").into() }
}

pub fn gzipped(request: &impl Message) -> io::Result<Vec<u8>> {
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(&request.encode_to_vec())?;
    out.finish()
}

pub fn rejection(answer: &[u8]) -> Option<String> {
    let partial = wire::Response::decode(answer).ok()?.partial_success?;
    (partial.rejected > 0).then_some(partial.message)
}

pub fn explanation(answer: &[u8]) -> Option<Vec<u8>> {
    let status = wire::Status::decode(answer).ok()?;
    (!status.message.is_empty()).then(|| status.message.into_bytes())
}

/// A label's name in the semantic conventions, which have none for a pool.
fn attribute(label: &str) -> &str {
    match label {
        labels::SERVICE => "service.name",
        labels::HOST => "host.name",
        labels::CONTAINER => "container.id",
        labels::CONTAINER_NAME => "container.name",
        labels::POD => "k8s.pod.name",
        other => other,
    }
}
