//! Slow and failed requests as traces, read by OpenTelemetry's own types.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;

use super::decode::{are_distinct, only, unpack};
use super::receiver::{Receiver, Request};
use crate::serve::shop::Shop;
use crate::support::{BuiltIn, Php, Serve, Service, Signal, assert_has, command, run};

const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const SENT: &str = r#"phpbpf_push_sent_total{receiver="otlp_traces"}"#;

struct Trace {
    resource: BTreeMap<String, String>,
    root: Span,
    calls: Vec<Span>,
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn attributes(pairs: &[KeyValue]) -> BTreeMap<String, String> {
    let pair = |pair: &KeyValue| match pair.value.clone().unwrap().value.unwrap() {
        Value::StringValue(text) => (pair.key.clone(), text),
        Value::IntValue(number) => (pair.key.clone(), number.to_string()),
        other => panic!("{other:?}"),
    };
    pairs.iter().map(pair).collect()
}

#[track_caller]
fn assert_attributes(span: &Span, expected: &[(&str, &str)]) {
    let all = attributes(&span.attributes);
    assert!(expected.iter().all(|&(key, value)| all.get(key).is_some_and(|own| own == value)), "{all:#?}");
}

fn trace_of(request: &Request) -> Trace {
    assert_eq!(request.line, "POST /v1/traces");
    let bytes = unpack(&request.body);
    assert!(!String::from_utf8_lossy(&bytes).contains("secret"));
    let export = ExportTraceServiceRequest::decode(&*bytes).unwrap();
    assert_eq!(export.encoded_len(), bytes.len(), "a field that the schema lacks");
    let spans = only(export.resource_spans);
    let resource = attributes(&spans.resource.unwrap().attributes);
    let spans = only(spans.scope_spans).spans;
    assert!(are_distinct(spans.iter().map(|span| &span.span_id)));
    let (calls, roots): (Vec<_>, Vec<_>) = spans.into_iter().partition(|span| span.kind() == SpanKind::Client);
    let root = only(roots);
    assert!(root.trace_id.len() == 16 && root.span_id.len() == 8 && root.kind() == SpanKind::Server);
    for call in &calls {
        assert_eq!([&call.trace_id, &call.parent_span_id], [&root.trace_id, &root.span_id]);
        assert!([root.start_time_unix_nano, call.start_time_unix_nano, call.end_time_unix_nano].is_sorted());
    }
    Trace { resource, root, calls }
}

#[test]
fn slow_and_failed_requests_and_no_others_arrive_with_their_calls_under_their_parents() {
    let shop = Shop::start();
    let api = Service::web();
    let receiver = Receiver::answering([]);
    let flags = "--otlp-send traces --service shop --slower-than 2s --route /orders/{id}";
    let serve = Serve::start(&format!("{} --otlp {} {flags}", shop.target(), receiver.url()));
    shop.site.send(&format!("GET /quick?orders=3 -H traceparent:{PARENT}"));
    shop.site.send("GET /missing?status=404");
    shop.site.send(&format!("GET /orders/7?orders=5&report=2.1&api={}&token=secret -H traceparent:{PARENT}", api.port));
    shop.site.send("POST /pay?status=503&orders=2500 -H traceparent:00-nonsense");
    serve.wait_for_metric(SENT, 2.0);
    assert_has(&serve.process.stop(Signal::TERM).exited(0).stderr, "of traces: 2 traces");
    let [slow, failed] = &receiver.requests().iter().map(trace_of).collect::<Vec<_>>()[..] else { panic!() };

    assert_eq!(format!("00-{}-{}-01", hex(&slow.root.trace_id), hex(&slow.root.parent_span_id)), PARENT);
    assert_eq!((&*slow.root.name, &slow.root.status), ("GET /orders/{id}", &None));
    assert_eq!([&slow.resource["service.name"], &slow.resource["pool"]], ["shop", &shop.site.fpm.pool(0)]);
    let route = [("http.route", "/orders/{id}"), ("url.path", "/orders/7"), ("server.address", "site.example")];
    assert_attributes(&slow.root, &route);
    assert_attributes(&slow.root, &[("http.request.method", "GET"), ("http.response.status_code", "200")]);
    assert_eq!(slow.calls.iter().filter(|call| call.name == "SELECT").count(), 6);
    let length = |span: &&Span| span.end_time_unix_nano - span.start_time_unix_nano;
    let longest = slow.calls.iter().max_by_key(length).unwrap();
    assert!((2_100_000_000..=length(&&slow.root)).contains(&length(&longest)));
    assert_attributes(longest, &[("db.system.name", "mysql"), ("db.query.text", "SELECT SLEEP(?)")]);
    let line = shop.line_of("// the slow one").to_string();
    assert_attributes(longest, &[("code.function.name", "report"), ("code.line.number", &line)]);
    let http = slow.calls.iter().find(|call| call.name == "GET /rates/{n}").unwrap();
    assert_attributes(http, &[("server.address", "127.0.0.1"), ("server.port", &api.port.to_string())]);

    assert!(failed.root.parent_span_id.is_empty() && failed.root.trace_id != slow.root.trace_id);
    assert_eq!((&*failed.root.name, failed.root.status.as_ref().unwrap().code()), ("POST /pay", StatusCode::Error));
    // Connecting is a call too.
    assert_eq!(failed.calls.len(), 1000);
    assert_attributes(&failed.root, &[("error.type", "503"), ("phpbpf.dropped_calls", "1501")]);
}

#[test]
fn a_server_that_keeps_the_header_only_in_the_server_array_has_its_parent_too() {
    let php = Php::under_test();
    let server = BuiltIn::start(&php, "serve/fails.php");
    let receiver = Receiver::answering([]);
    let serve = Serve::start(&format!("-p {} --otlp {} --otlp-send traces", server.process.pid(), receiver.url()));
    run(command(["curl", "-sS", "--noproxy", "*", "-H", &format!("traceparent: {PARENT}")])
        .arg(format!("http://{}/", server.address)))
    .ok();
    serve.wait_for_metric(SENT, 1.0);
    assert_eq!(hex(&trace_of(&receiver.requests()[0]).root.parent_span_id), "00f067aa0ba902b7");
}

#[test]
fn in_an_outage_traces_are_limited_and_the_rest_are_counted() {
    const REQUESTS: usize = 600;
    let shop = Shop::start();
    let receiver = Receiver::answering([]);
    let serve = Serve::start(&format!("{} --otlp {} --otlp-send traces", shop.target(), receiver.url()));
    let start = std::time::Instant::now();
    (0..REQUESTS).for_each(|_| shop.get("/pay?status=500"));
    let limited = r#"phpbpf_push_dropped_total{receiver="otlp_traces",reason="rate_limit"}"#;
    crate::support::wait_until("every request", || serve.metric(SENT) + serve.metric(limited) == REQUESTS as f64);
    let allowed = 200.0..=200.0 + 10.0 * start.elapsed().as_secs_f64();
    assert!(allowed.contains(&(receiver.requests().len() as f64)), "{}", receiver.requests().len());
}
