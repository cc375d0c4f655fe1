//! A [`RequestLog`] as a file. It can be made again from its recording, so one that can't be read is no loss.

use std::io::{self, Read, Write};
use std::time::Duration;

use prost::Message;

use crate::analysis::history::{LoggedRequest, RequestLog};
use crate::analysis::route::{RawName, RawRoute};
use crate::model::{Failure, Method, Outcome, Text, Time};

const VERSION: u32 = 1;
const MAX_UNPACKED: u64 = 256 << 20;

/// Requests are in columns, which pack better. Times are in microseconds.
#[derive(Message)]
struct Index {
    #[prost(uint32, tag = "1")]
    version: u32,
    /// The start and the end of each.
    #[prost(uint64, repeated, tag = "2")]
    spans: Vec<u64>,
    #[prost(bool, tag = "3")]
    is_incomplete: bool,
    #[prost(bool, tag = "4")]
    is_thinned: bool,
    #[prost(message, repeated, tag = "5")]
    routes: Vec<Route>,
    /// Each as a difference from the one before.
    #[prost(sint64, repeated, tag = "6")]
    ends: Vec<i64>,
    #[prost(uint64, repeated, tag = "7")]
    lengths: Vec<u64>,
    /// From the response to the end.
    #[prost(uint64, repeated, tag = "8")]
    afters: Vec<u64>,
    #[prost(uint32, repeated, tag = "9")]
    tids: Vec<u32>,
    #[prost(uint32, repeated, tag = "10")]
    route_positions: Vec<u32>,
    #[prost(uint32, repeated, tag = "11")]
    statuses: Vec<u32>,
    #[prost(uint32, repeated, tag = "12")]
    failures: Vec<u32>,
    /// How many of the rows, which are the last, weren't seen to end.
    #[prost(uint64, tag = "13")]
    unfinished: u64,
}

#[derive(Message)]
struct Route {
    #[prost(string, tag = "1")]
    method: String,
    #[prost(string, tag = "2")]
    host: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    family: String,
    #[prost(bool, tag = "5")]
    is_path: bool,
    #[prost(string, tag = "6")]
    query: String,
}

pub fn encode(log: &RequestLog) -> io::Result<Vec<u8>> {
    let mut index = Index {
        version: VERSION,
        spans: log.spans.iter().flat_map(|span| [span.start.0, span.end.0]).collect(),
        is_incomplete: log.is_incomplete,
        is_thinned: log.is_thinned,
        routes: log.routes.iter().map(Route::from).collect(),
        unfinished: log.unfinished.len() as u64,
        ..Index::default()
    };
    let mut last_end = 0;
    for request in log.requests.iter().chain(&log.unfinished) {
        index.ends.push(request.end.0.wrapping_sub(std::mem::replace(&mut last_end, request.end.0)) as i64);
        index.lengths.push(request.length.as_micros() as u64);
        index.afters.push(request.end.since(request.start.plus(request.length)).as_micros() as u64);
        index.tids.push(request.tid);
        index.route_positions.push(request.route as u32);
        index.statuses.push(request.outcome.status.unwrap_or(0).into());
        index.failures.push(request.outcome.failure.map_or(0, |failure| failure as u32));
    }
    let mut packer = zstd::Encoder::new(Vec::new(), 3)?;
    packer.include_checksum(true)?;
    packer.write_all(&index.encode_to_vec())?;
    packer.finish()
}

/// `None` if it is damaged, or of another version.
pub fn decode(file: impl Read) -> Option<RequestLog> {
    let mut bytes = Vec::new();
    zstd::Decoder::new(file).ok()?.take(MAX_UNPACKED).read_to_end(&mut bytes).ok()?;
    let index = Index::decode(&*bytes).ok().filter(|index| index.version == VERSION)?;
    let mut end = Time(0);
    let requests = index.ends.iter().enumerate().map(|(row, &step)| {
        end = Time(end.0.wrapping_add(step as u64));
        let length = Duration::from_micros(*index.lengths.get(row)?);
        let status = u16::try_from(*index.statuses.get(row)?).ok().filter(|&status| status != 0);
        Some(LoggedRequest {
            tid: *index.tids.get(row)?,
            start: end.minus(Duration::from_micros(*index.afters.get(row)?)).minus(length),
            length,
            end,
            route: Some(*index.route_positions.get(row)? as usize).filter(|&route| route < index.routes.len())?,
            outcome: Outcome { status, failure: Failure::from_repr(*index.failures.get(row)? as u8) },
        })
    });
    let mut requests: Vec<_> = requests.collect::<Option<_>>()?;
    let unfinished = requests.split_off(requests.len().checked_sub(index.unfinished as usize)?);
    Some(RequestLog {
        requests,
        unfinished,
        spans: index.spans.as_chunks().0.iter().map(|&[start, end]| Time(start)..Time(end)).collect(),
        routes: index.routes.into_iter().map(Route::into_key).collect(),
        is_incomplete: index.is_incomplete,
        is_thinned: index.is_thinned,
    })
}

impl From<&(Method, RawRoute)> for Route {
    fn from((method, RawRoute { host, name, query }): &(Method, RawRoute)) -> Self {
        let route =
            Self { method: method.text().to_string(), host: host.to_string(), query: query.clone(), ..Self::default() };
        match name {
            RawName::Fixed(name) => Self { name: name.to_string(), ..route },
            RawName::OfFamily(name, family) => Self { name: name.to_string(), family: family.to_string(), ..route },
            RawName::Path(path) => Self { name: path.clone(), is_path: true, ..route },
        }
    }
}

impl Route {
    fn into_key(self) -> (Method, RawRoute) {
        let name = match self.is_path {
            true => RawName::Path(self.name),
            false if self.family.is_empty() => RawName::Fixed(Text::new(self.name)),
            false => RawName::OfFamily(Text::new(self.name), Text::new(self.family)),
        };
        (Method::new(self.method.as_bytes()), RawRoute { host: Text::new(self.host), name, query: self.query })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_comes_back_whole_and_a_damaged_one_not_at_all() {
        let route = |name| (Method::new(b"GET"), RawRoute { host: Text::new("a.example"), name, query: "?k=v".into() });
        let names = [RawName::Path("/a".into()), RawName::OfFamily(Text::new("page-a"), Text::new("page"))];
        let request = |end, route, status, failure| LoggedRequest {
            tid: 7,
            start: Time(100),
            length: Duration::from_micros(50),
            end: Time(end),
            route,
            outcome: Outcome { status, failure },
        };
        let log = RequestLog {
            spans: vec![Time(1)..Time(500), Time(600)..Time(900)],
            routes: names.map(route).into(),
            requests: vec![request(400, 1, Some(500), Some(Failure::Timeout)), request(150, 0, None, None)],
            unfinished: vec![request(900, 0, None, None)],
            is_incomplete: true,
            is_thinned: true,
        };
        let bytes = encode(&log).unwrap();
        assert_eq!(decode(&*bytes), Some(log));
        assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_none()));
    }
}
