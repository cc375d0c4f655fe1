//! Pyroscope's `push.v1.PushRequest`: labels around a gzipped pprof.

use std::io;

use prost::Message;

use super::labels::LabelSet;
use crate::model::{Metric, Profile};
use crate::render::{self, RenderOptions};

#[derive(Message)]
struct Request {
    #[prost(message, required, tag = "1")]
    series: Series,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
    #[prost(message, required, tag = "2")]
    sample: RawSample,
}

#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    pprof: Vec<u8>,
    #[prost(string, tag = "2")]
    uuid: String,
}

pub fn encode(profile: &Profile, labels: &LabelSet, id: u128) -> io::Result<Vec<u8>> {
    let mut pprof = Vec::new();
    render::formats::pprof::write(profile, &RenderOptions::default(), &mut pprof)?;
    let name = if profile.metric == Metric::Wall { "wall" } else { "process_cpu" };
    let mut labels = labels.clone();
    // Each profile stands alone, and is not a running total to subtract the last one from.
    labels.extend([("__name__".into(), name.into()), ("__delta__".into(), "false".into())]);
    let labels = labels.into_iter().map(|(name, value)| Pair { name, value }).collect();
    let hex = format!("{id:032x}");
    let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    Ok(Request { series: Series { labels, sample: RawSample { pprof, uuid } } }.encode_to_vec())
}
