//! What is in a push.

use std::collections::BTreeMap;
use std::fs;

use super::decode::decode;
use super::receiver::Receiver;
use super::run::{PROTOCOLS, Run, sums};
use crate::support::{Cgroups, Php, Scratch, Serve, Signal, assert_has, command, phpbpf, run};

#[test]
fn both_receivers_get_every_stack_with_its_lines_and_labels() {
    let receivers = PROTOCOLS.map(|_| Receiver::answering([]));
    let [pyroscope, otlp] = receivers.each_ref().map(Receiver::url);
    let run =
        Run::start(&format!("--pyroscope {pyroscope} --otlp {otlp} --push-interval 1s --service shop --label env=é"));
    run.work_until("two pushes", || PROTOCOLS.iter().all(|protocol| run.count("sent_total", protocol) >= 2));
    // Only the shutdown can deliver this.
    run.fpm.get("front.php?stall=100000");
    let pool = run.fpm.pool(0);
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let ended = run.stop();

    let script = Php::under_test().script("split.php");
    let line = fs::read_to_string(&script).unwrap().lines().position(|line| line.starts_with("function half")).unwrap();
    let names = [["service_name", "host"], ["service.name", "host.name"]];
    for ((protocol, receiver), [service, host_name]) in PROTOCOLS.iter().zip(&receivers).zip(names) {
        let (arrived, drops) = ended.audit(protocol, receiver);
        assert_eq!(drops, "");
        for (is_wall, recorded) in [false, true].into_iter().zip(&ended.recorded) {
            let arrived: Vec<_> = arrived.iter().filter(|pushed| pushed.is_wall == is_wall).collect();
            let stacks = sums(arrived.iter().map(|pushed| &pushed.stacks));
            assert_eq!(stacks, sums([recorded]));
            assert_eq!(stacks.keys().flatten().any(|frame| frame == "[wait: sleep]"), is_wall);
            assert!(arrived.windows(2).all(|pair| pair[0].start + pair[0].length <= pair[1].start));
        }
        assert!(arrived.iter().any(|pushed| pushed.lines.contains(&format!("half {}:{}", script.display(), line + 1))));
        let labels = arrived[0].labels.iter().map(|(name, value)| (&**name, &**value));
        // The tests themselves may run in a container.
        let labels = labels.filter(|(name, _)| !["__", "container", "pod"].iter().any(|word| name.contains(word)));
        let expected = [(service, "shop"), (host_name, host.trim()), ("pool", &pool), ("env", "é")];
        assert_eq!(BTreeMap::from_iter(labels), expected.into());
        assert!(receiver.requests().iter().all(|request| !request.headers.contains_key("authorization")));
    }
}

#[test]
fn each_container_has_a_profile_of_its_own() {
    let php = Php::under_test();
    let files = Scratch::default();
    let receivers = PROTOCOLS.map(|_| Receiver::answering([]));
    let unique = files.dir().file_name().unwrap().to_str().unwrap();
    let mut cgroups = Cgroups::new(unique);
    let pod = "kubepods-pod0f1e2d3c_1111_2222_3333_444455556666.slice";
    let in_pod = cgroups.make(&format!("kubepods.slice/{pod}/cri-containerd-{:a<64}.scope", ""));
    let in_docker = cgroups.make(&format!("system.slice/docker-{:b<64}.scope", ""));
    let [pyroscope, otlp] = receivers.each_ref().map(Receiver::url);
    let serve = Serve::start(&format!("-F 1000 -P {unique} --pyroscope {pyroscope} --otlp {otlp}"));
    let hostname = files.write("hostname", "shop-0\n");
    for (cgroup, function) in [(in_pod, "in_pod"), (in_docker, "in_docker")] {
        let script = r#"echo $$ >"$0/cgroup.procs"; mount --bind "$1" /etc/hostname; shift; exec "$@""#;
        let mut enter = command(["unshare", "--mount", "sh", "-c", script]);
        enter.args([&cgroup, &hostname]).args(php.script_words("builds/named.php"));
        run(enter.args([function, "0.8", unique])).ok();
    }
    serve.process.stop(Signal::TERM).exited(0);

    for (receiver, names) in receivers.iter().zip([["container", "pod"], ["container.id", "k8s.pod.name"]]) {
        let arrived: Vec<_> = receiver.requests().iter().map(decode).collect();
        let labels_of = |function| {
            let pushed = arrived.iter().find(|pushed| !pushed.stacks.with(function).is_empty()).expect(function);
            names.map(|name| pushed.labels.get(name).map(String::as_str))
        };
        assert_eq!(labels_of("in_pod"), [Some("aaaaaaaaaaaa"), Some("shop-0")]);
        assert_eq!(labels_of("in_docker"), [Some("bbbbbbbbbbbb"), None]);
    }
}

#[test]
fn a_period_that_is_too_large_and_too_deep_is_split_and_keeps_its_leaves() {
    let receivers = PROTOCOLS.map(|_| Receiver::answering([]));
    let [pyroscope, otlp] = receivers.each_ref().map(Receiver::url);
    let run = Run::start(&format!("--pyroscope {pyroscope} --otlp {otlp} --push-interval 5m"));
    run.fpm.get("tangle.php");
    let ended = run.stop();
    for (protocol, receiver) in PROTOCOLS.iter().zip(&receivers) {
        let (arrived, drops) = ended.audit(protocol, receiver);
        assert!(arrived.len() >= 2 && drops.is_empty(), "{}", ended.stderr);
        let arrived = arrived.iter().filter(|pushed| !pushed.is_wall);
        let cut: u64 = arrived.map(|pushed| pushed.stacks.with("[truncated]").with("burn").total()).sum();
        assert!(cut > 0 && cut == ended.recorded[0].with("dive").with("burn").total());
    }
}

#[test]
fn a_wrong_setting_is_refused_at_the_start_and_no_secret_is_shown() {
    let receiver = Receiver::down();
    let files = Scratch::default();
    files.write("two-lines", "user\nhunter2\n");
    let url = receiver.url();
    let port = receiver.port();
    let many: String = (0..21).map(|n| format!(" --label l{n}=x")).collect();
    for (flags, status, message) in [
        (format!("--otlp 127.0.0.1:{port}"), 2, "--otlp takes a URL"),
        (format!("--pyroscope http://user:hunter2@127.0.0.1:{port}"), 2, "--pyroscope-auth-file"),
        (format!("--otlp {url} --label team.name=a"), 2, "only letters, digits and _"),
        (format!("--otlp {url} --label __name__=a"), 2, "the receiver's own"),
        (format!("--otlp {url}{many}"), 2, "at most 20"),
        (format!("--otlp {url} --push-interval 2h"), 2, "at most 5m"),
        ("--label env=a".to_owned(), 2, "--pyroscope"),
        (format!("--otlp {url} --otlp-auth-file absent"), 1, "can't use the credentials in absent"),
        (format!("--otlp {url} --otlp-auth-file two-lines"), 1, "one line"),
        (format!("--otlp https://127.0.0.1:{port} --push-ca-file two-lines"), 1, "no certificate authority"),
    ] {
        let mut serve = phpbpf(&format!("serve --listen 127.0.0.1:0 --pool none-such {flags}"));
        let stderr = run(serve.current_dir(files.dir())).exited(status).stderr;
        assert_has(&stderr, message);
        assert!(!stderr.contains("hunter2"), "{stderr}");
    }
}
