//! However a receiver fails, each profile arrives once or is counted as dropped.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::profiles::v1development::{
    ExportProfilesPartialSuccess, ExportProfilesServiceResponse,
};
use prost::Message;

use super::receiver::{Answer, Receiver};
use super::run::{PROTOCOLS, Run};
use crate::support::assert_has;

fn start(receivers: &[Receiver; 2], flags: &str) -> Run {
    let [pyroscope, otlp] = receivers.each_ref().map(Receiver::url);
    Run::start(&format!("--pyroscope {pyroscope} --otlp {otlp} --push-interval 500ms {flags}"))
}

fn work_until_each(run: &Run, what: &str, holds: impl Fn(&str) -> bool) {
    run.work_until(what, || PROTOCOLS.into_iter().all(&holds));
}

#[test]
fn receivers_that_were_down_get_everything_later() {
    let receivers = PROTOCOLS.map(|_| Receiver::down());
    let run = start(&receivers, "");
    work_until_each(&run, "a backlog", |protocol| run.count("queued", protocol) >= 3);
    receivers.iter().for_each(|receiver| receiver.listen(None));
    work_until_each(&run, "the backlog to go", |protocol| run.count("sent_total", protocol) >= 3);
    let ended = run.stop();
    for (protocol, receiver) in PROTOCOLS.iter().zip(&receivers) {
        assert_eq!(ended.audit(protocol, receiver).1, "");
    }
    assert_eq!(ended.stderr.matches("can't push to Pyroscope (will retry)").count(), 1, "{}", ended.stderr);
    assert_has(&ended.stderr, "Pushing to Pyroscope works again");
}

#[test]
fn a_full_queue_and_a_shutdown_count_what_they_drop() {
    let receivers = PROTOCOLS.map(|_| Receiver::down());
    let run = start(&receivers, "--push-queue 1");
    work_until_each(&run, "drops", |protocol| run.dropped("queue_full", protocol) >= 2);
    assert!(run.count("queued", "otlp") <= 2 && run.count("dropped_samples_total", "otlp") > 0);
    receivers[0].listen(None);
    let ended = run.stop();
    let (arrived, drops) = ended.audit("pyroscope", &receivers[0]);
    assert!(arrived.len() >= 2 && drops.starts_with("queue_full") && !drops.contains(','), "{}", ended.stderr);
    assert_has(&ended.audit("otlp", &receivers[1]).1, "shutdown");
}

#[test]
fn each_protocol_retries_its_own_statuses() {
    let script = ["429 Too Many Requests\r\nRetry-After: 2", "500 Internal Server Error", "503 Service Unavailable"];
    let receivers = PROTOCOLS.map(|_| Receiver::answering(script.map(Answer::status)));
    let run = start(&receivers, "");
    work_until_each(&run, "a success", |protocol| run.count("sent_total", protocol) >= 1);
    assert_eq!(PROTOCOLS.map(|protocol| run.count("retries_total", protocol)), [3, 2]);
    let ended = run.stop();
    for ((protocol, receiver), drops) in PROTOCOLS.iter().zip(&receivers).zip(["", "refused 1"]) {
        assert_eq!(ended.audit(protocol, receiver).1, drops);
        let requests = receiver.requests();
        assert!(requests[0].body == requests[1].body && requests[1].time - requests[0].time >= Duration::from_secs(2));
    }
}

#[test]
fn a_refusal_is_final_and_its_reason_is_shown() {
    let partial = ExportProfilesPartialSuccess { rejected_profiles: 1, error_message: "over quota\x1b[2J".into() };
    let partial = ExportProfilesServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    let page = Answer::Fail("200 OK\r\nContent-Type: text/html", b"<html>".into());
    let receivers = [
        Receiver::answering([Answer::Fail("400 Bad Request", b"invalid labels".into()), page]),
        Receiver::answering([
            Answer::Fail("200 OK", partial),
            Answer::status("307 Temporary Redirect\r\nLocation: /a"),
        ]),
    ];
    let run = start(&receivers, "");
    work_until_each(&run, "a success", |protocol| run.count("sent_total", protocol) >= 1);
    let ended = run.stop();
    for (protocol, receiver) in PROTOCOLS.iter().zip(&receivers) {
        assert_eq!(ended.audit(protocol, receiver).1, "refused 2");
    }
    assert_has(&ended.stderr, "400 Bad Request: invalid labels");
    assert_has(&ended.stderr, r"over quota\x1b[2J");
}

#[test]
fn a_profile_that_got_no_answer_is_not_sent_twice() {
    let receivers = PROTOCOLS.map(|_| Receiver::answering([Answer::Stall]));
    let run = start(&receivers, "--push-timeout 3s");
    work_until_each(&run, "a success", |protocol| run.count("sent_total", protocol) >= 1);
    let ended = run.stop();
    for (protocol, receiver) in PROTOCOLS.iter().zip(&receivers) {
        assert_eq!(ended.audit(protocol, receiver).1, "unanswered 1");
    }
}

#[test]
fn a_stalled_receiver_holds_up_neither_the_other_nor_the_shutdown() {
    let receivers = [Receiver::answering([Answer::Stall]), Receiver::answering([])];
    let run = start(&receivers, "--push-timeout 5m");
    run.work_until("pushes to the other", || run.count("sent_total", "otlp") >= 3);
    let ended = run.stop();
    assert_has(&ended.audit("pyroscope", &receivers[0]).1, "shutdown");
    assert_eq!(ended.audit("otlp", &receivers[1]).1, "");
}

#[test]
fn a_small_profile_that_the_receiver_never_read_is_sent_again() {
    let receivers = PROTOCOLS.map(|_| Receiver::answering([Answer::HangUp, Answer::HangUp]));
    let run = start(&receivers, "");
    work_until_each(&run, "a success", |protocol| run.count("sent_total", protocol) >= 1);
    assert_eq!(PROTOCOLS.map(|protocol| run.count("retries_total", protocol)), [2, 2]);
    let ended = run.stop();
    for (protocol, receiver) in PROTOCOLS.iter().zip(&receivers) {
        assert_eq!(ended.audit(protocol, receiver).1, "");
    }
}
