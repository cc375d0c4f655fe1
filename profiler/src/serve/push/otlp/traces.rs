//! `ExportTraceServiceRequest`: a span for a request and one for each of its calls, by the semantic conventions.

use std::io;
use std::time::Duration;

use foldhash::HashMap;

use super::envelope::{gzipped, resource, scope};
use super::wire::{KeyValue, ResourceSpans, ScopeSpans, Span, SpanStatus, TraceRequest};
use crate::analysis::calls::caller_of;
use crate::analysis::route::{OTHER_ROUTES, without_secrets};
use crate::model::{
    CallKind, CompletedRequest, Dictionary, Frame, Method, RequestId, Sample, StackId, Text, Time, TraceParent,
};
use crate::serve::push::labels::LabelSet;

pub struct RequestTrace {
    pub completed: CompletedRequest,
    pub route: Text,
    /// Its Host header.
    pub host: Text,
    pub parent: Option<TraceParent>,
    /// Only their times and their stacks are used.
    pub calls: Vec<Sample>,
    pub dropped_calls: u64,
}

pub fn encode(trace: &RequestTrace, names: &Dictionary, labels: &LabelSet) -> io::Result<Vec<u8>> {
    let root = request_span(trace, names);
    let mut described = HashMap::<StackId, Span>::default();
    let mut spans = vec![root.clone()];
    for call in &trace.calls {
        spans.push(Span {
            trace_id: root.trace_id.clone(),
            span_id: new_span_id(),
            parent_span_id: root.span_id.clone(),
            start: nanoseconds(call.time.minus(Duration::from_nanos(call.value))),
            end: nanoseconds(call.time),
            ..described.entry(call.stack).or_insert_with(|| call_span(call.stack, names)).clone()
        });
    }
    let mut resource = resource(labels);
    resource.attributes.push(KeyValue::number("process.pid", names.processes[trace.completed.thread.process].pid));
    let scope_spans = ScopeSpans { scope: scope(), spans };
    gzipped(&TraceRequest { resource_spans: ResourceSpans { resource, scope_spans } })
}

fn request_span(trace: &RequestTrace, names: &Dictionary) -> Span {
    let RequestTrace { completed: done, route, host, parent, dropped_calls, .. } = trace;
    let method = done.method.standard();
    let mut attributes = vec![KeyValue::text("phpbpf.request.id", RequestId::new(done.thread, done.request))];
    let (name, kind) = if method.is_empty() {
        (route.to_string(), Span::CONSUMER)
    } else {
        let route = Some(&**route).filter(|&route| route != OTHER_ROUTES);
        let path = done.request.url.map(|url| without_secrets(names.urls[url].split('?').next().unwrap_or_default()));
        attributes.push(KeyValue::text("http.request.method", &method));
        attributes.extend(route.map(|route| KeyValue::text("http.route", route)));
        attributes.extend(path.map(|path| KeyValue::text("url.path", path)));
        attributes.extend(done.outcome.status.map(|status| KeyValue::number("http.response.status_code", status)));
        attributes.extend(server(host));
        (http_span_name(&method, route), Span::SERVER)
    };
    let error = done.outcome.failure.map(|failure| failure.to_string());
    let error = error.or(done.outcome.status.map(|status| status.to_string())).filter(|_| done.outcome.is_error());
    attributes.extend(error.iter().map(|error| KeyValue::text("error.type", error)));
    attributes.extend((*dropped_calls > 0).then(|| KeyValue::number("phpbpf.dropped_calls", *dropped_calls)));
    Span {
        trace_id: parent.map_or_else(|| fastrand::u128(1..).to_be_bytes(), |parent| parent.trace).into(),
        span_id: new_span_id(),
        parent_span_id: parent.map(|parent| parent.span.into()).unwrap_or_default(),
        name,
        kind,
        start: nanoseconds(done.request.start),
        end: nanoseconds(done.responded.unwrap_or(done.end)),
        attributes,
        status: error.map(|_| SpanStatus { code: SpanStatus::ERROR }),
    }
}

/// With no ids and no times.
fn call_span(stack: StackId, names: &Dictionary) -> Span {
    let Some((callers, leaf)) = names.stacks.pop(stack) else { return Span::default() };
    let statement = &names.frames[leaf.frame];
    let mut attributes = Vec::new();
    let name = if let Some(call) = statement.http_call() {
        let method = Method::new(call.method.as_bytes()).standard();
        attributes.extend([KeyValue::text("http.request.method", &method), KeyValue::text("url.template", call.path)]);
        attributes.extend(server(call.host));
        http_span_name(&method, Some(call.path))
    } else if let Some(system) = database(statement, callers, names) {
        let operation =
            statement.name.split(' ').next().filter(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()));
        attributes.extend([KeyValue::text("db.system.name", system), KeyValue::text("db.query.text", &statement.name)]);
        attributes.extend(operation.map(|operation| KeyValue::text("db.operation.name", operation)));
        attributes.extend(server(&statement.file));
        operation.unwrap_or(system).to_owned()
    } else {
        attributes.extend(server(&statement.file));
        statement.name.trim_matches(['[', ']']).to_owned()
    };
    if let Some(site) = caller_of(callers, names).filter(|site| names.frames[site.frame].has_source()) {
        let caller = &names.frames[site.frame];
        attributes.push(KeyValue::text("code.function.name", &caller.name));
        attributes.push(KeyValue::text("code.file.path", &caller.file));
        attributes.extend((site.line != 0).then(|| KeyValue::number("code.line.number", site.line)));
    }
    Span { name, kind: Span::CLIENT, attributes, ..Span::default() }
}

/// An SQL server is known by PHP's function for it, or by its usual port or socket.
fn database(statement: &Frame, callers: StackId, names: &Dictionary) -> Option<&'static str> {
    let function = names.leaf(callers).map_or("", |function| &function.name);
    let peer = &*statement.file;
    Some(match statement.call_kind()? {
        CallKind::Sql if function.starts_with("mysqli") || peer.ends_with(":3306") || peer.contains("mysql") => "mysql",
        CallKind::Sql if function.starts_with("pg_") || peer.ends_with(":5432") || peer.contains(".PGSQL.") => {
            "postgresql"
        }
        CallKind::Sql => "other_sql",
        CallKind::Redis => "redis",
        CallKind::Memcached => "memcached",
        CallKind::Http | CallKind::Other => return None,
    })
}

fn http_span_name(method: &str, route: Option<&str>) -> String {
    let method = if method == "_OTHER" { "HTTP" } else { method };
    route.map_or_else(|| method.to_owned(), |route| format!("{method} {route}"))
}

/// From `HOST`, `HOST:PORT` or a socket's path.
fn server(address: &str) -> impl Iterator<Item = KeyValue> {
    let with_port = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
    let host = with_port.map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    let port = with_port.map(|(_, port)| KeyValue::number("server.port", port));
    (!host.is_empty()).then(|| KeyValue::text("server.address", host)).into_iter().chain(port)
}

fn new_span_id() -> Vec<u8> {
    fastrand::u64(1..).to_be_bytes().into()
}

fn nanoseconds(time: Time) -> u64 {
    time.0.saturating_mul(1000)
}
