//! PHP in a container of a real runtime, profiled from the host and from the image.

use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::push::{Receiver, decode};
use crate::support::{Folded, Podman, Process, Serve, Signal, assert_has, phpbpf, run, wait_until};

const LISTEN: &str = "--listen 127.0.0.1:0";

/// The words of the guide's `docker run`, before the image's name and after it.
fn recipe() -> (String, String) {
    let guide = include_str!("../docs/install.md");
    let recipe = guide.split_once("```sh\ndocker run").unwrap().1.split_once("```").unwrap().0.replace("\\\n", " ");
    let (flags, command) = recipe.rsplit_once(" phpbpf ").unwrap();
    // Tests run on kernels that want this too.
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let debian = if level.trim().parse::<i32>().unwrap() > 2 { "--cap-add=SYS_ADMIN" } else { "" };
    (format!("{flags} {debian}"), command.trim().to_owned())
}

/// No other container on the host has it.
fn unique(podman: &Podman, name: &str) -> String {
    format!("{name}-{}", podman.files.dir().file_name().unwrap().display())
}

#[test]
fn a_container_is_picked_and_shown_by_its_name() {
    let podman = Podman::start();
    let [shop, blog] = ["shop", "blog"].map(|name| unique(&podman, name));
    let id = podman.run_php(&shop, "in_shop");
    podman.run_php(&blog, "in_blog");
    let listed = |filter: &str| -> Vec<Value> {
        serde_json::from_str(&run(&mut phpbpf(&format!("ps --format json --container {filter}"))).ok()).unwrap()
    };
    for filter in [&shop, &id[..12]] {
        let [row] = &listed(filter)[..] else { panic!("{:?}", listed(filter)) };
        assert_eq!([&row["container"], &row["container_name"]], [&id[..12], &shop]);
    }
    assert!(listed("shop").is_empty());
    assert_has(&run(&mut phpbpf(&format!("ps --container {shop}"))).ok(), &format!(" {shop} "));
    assert_has(&run(&mut phpbpf(&format!("dump --container {shop}"))).ok(), &format!("container {shop}"));

    let recording = podman.files.path("shop.pbpf");
    run(phpbpf(&format!("record -F 499 --duration 1s --container {shop} -o")).arg(&recording)).ok();
    let stacks = Folded::parse(&run(phpbpf("report --format folded --group-by container").arg(recording)).ok());
    assert!(stacks.with("in_shop").total() > 0 && stacks.with("in_blog").is_empty(), "{stacks}");
    assert_eq!(stacks.with(&format!("[container {shop}]")).total(), stacks.total(), "{stacks}");
}

#[test]
fn the_guides_recipe_profiles_another_container() {
    let podman = Podman::start();
    let shop = unique(&podman, "shop");
    let (flags, command) = recipe();
    run(&mut podman.command(&format!("run {flags} phpbpf {command} {LISTEN} --container {shop}"))).ok();
    let log = || {
        let log = run(&mut podman.command("logs phpbpf")).exited(0);
        log.stdout + &log.stderr
    };
    wait_until("it to serve", || {
        assert!(!log().contains("error"), "{}", log());
        log().contains("Serving")
    });
    podman.run_php(&shop, "in_shop");
    let report = "exec phpbpf phpbpf report /var/lib/phpbpf --format folded --group-by container --lines";
    wait_until("samples with their lines", || {
        let stacks = run(&mut podman.command(report)).stdout;
        stacks.contains(&format!("[container {shop}];")) && stacks.contains(";burn (/scripts/burn.php:")
    });
    assert!(!log().contains("warning"), "{}", log());
}

#[test]
fn doctor_names_a_seccomp_profile_that_denies_it() {
    let podman = Podman::start();
    let denial =
        r#"{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["CALL"], "action": "SCMP_ACT_ERRNO"}]}"#;
    let flags = recipe().0.replace("--detach", "--rm");
    assert_has(&run(&mut podman.command(&format!("run {flags} phpbpf doctor"))).ok(), "phpbpf can capture here.");
    for call in ["bpf", "perf_event_open"] {
        let profile = podman.files.write("seccomp.json", denial.replace("CALL", call));
        let flags = flags.replace("seccomp=unconfined", &format!("seccomp={}", profile.display()));
        let cause =
            format!("a seccomp filter denies {call}(); run the container with `--security-opt seccomp=unconfined`");
        assert_has(&run(&mut podman.command(&format!("run {flags} phpbpf doctor"))).exited(1).stdout, &cause);
        let serve = format!("run {flags} phpbpf serve {LISTEN} --pool none-such");
        assert_has(&run(&mut podman.command(&serve)).exited(1).stderr, &cause);
    }
}

#[test]
fn in_a_cgroup_namespace_of_its_own_a_cgroup_has_its_path_on_the_host() {
    let podman = Podman::start();
    let id = podman.run_php(&unique(&podman, "shop"), "in_shop");
    let pid = run(&mut podman.command(&format!("inspect --format {{{{.State.Pid}}}} {id}"))).ok();
    let cgroups = std::fs::read_to_string(format!("/proc/{}/cgroup", pid.trim())).unwrap();
    let cgroup = cgroups.lines().rfind(|line| line.contains(&id)).unwrap().splitn(3, ':').nth(2).unwrap();
    let flags = recipe().0.replace("--detach", "--rm --cgroupns=private");
    let record = format!("run {flags} phpbpf record -F 499 --duration 1s --cgroup {cgroup} --format folded -o -");
    assert!(Folded::parse(&run(&mut podman.command(&record)).ok()).with("in_shop").total() > 0);
}

/// What a kubelet would ask of its runtime for the DaemonSet's pod, as flags of `podman run`.
fn flags_of(pod: &Yaml, podman: &Podman) -> String {
    let container = &pod["containers"][0];
    let security = &container["securityContext"];
    let text = |value: &Yaml| value.as_str().unwrap().to_owned();
    let each = |list: &Yaml| list.as_vec().unwrap().clone();
    let mut flags = vec![format!("--cgroupns=private --user={}", security["runAsUser"].as_i64().unwrap())];
    for (holds, flag) in [
        (pod["hostPID"].as_bool() == Some(true), "--pid=host"),
        (security["readOnlyRootFilesystem"].as_bool() == Some(true), "--read-only --read-only-tmpfs=false"),
        (security["allowPrivilegeEscalation"].as_bool() == Some(false), "--security-opt no-new-privileges"),
        (text(&security["seccompProfile"]["type"]) == "Unconfined", "--security-opt seccomp=unconfined"),
        (text(&security["appArmorProfile"]["type"]) == "Unconfined", "--security-opt apparmor=unconfined"),
        (recipe().0.contains("SYS_ADMIN"), "--cap-add=SYS_ADMIN"),
    ] {
        flags.extend(holds.then(|| flag.to_owned()));
    }
    for change in ["drop", "add"] {
        flags.extend(
            each(&security["capabilities"][change]).iter().map(|name| format!("--cap-{change}={}", text(name))),
        );
    }
    for mount in each(&container["volumeMounts"]) {
        assert!(each(&pod["volumes"]).iter().any(|volume| volume["name"] == mount["name"]));
        let directory = podman.files.path(&format!("volume-{}", text(&mount["name"])));
        std::fs::create_dir(&directory).unwrap();
        flags.push(format!("--volume {}:{}", directory.display(), text(&mount["mountPath"])));
    }
    flags.join(" ")
}

#[test]
fn the_daemonsets_pod_profiles_another_container_and_pushes_its_name() {
    let podman = Podman::start();
    let shop = unique(&podman, "shop");
    let receiver = Receiver::answering([]);
    let manifest = include_str!("../packaging/daemonset.yaml")
        .replace("http://pyroscope.pyroscope.svc:4040", &receiver.url())
        .replace("$(NODE_NAME)", "node-1");
    let pod = &YamlLoader::load_from_str(&manifest).unwrap()[1]["spec"]["template"]["spec"];
    let args: Vec<_> = pod["containers"][0]["args"].as_vec().unwrap().iter().filter_map(Yaml::as_str).collect();
    let flags = flags_of(pod, &podman);
    let line = format!("run --network=host {flags} phpbpf {} {LISTEN} --container {shop}", args.join(" "));
    let serve = Serve::spawn(&mut podman.command(&line));
    podman.run_php(&shop, "in_shop");
    serve.wait_for_metric("phpbpf_samples_total", 50.0);
    assert!(crate::html_data::unpack(&serve.get("/")).contains("\"in_shop\""));
    let stderr = Process::stop(serve.process, Signal::TERM).exited(0).stderr;
    assert!(!stderr.contains("warning"), "{stderr}");

    let pushed = receiver.requests().iter().map(decode).find(|pushed| !pushed.stacks.with("in_shop").is_empty());
    let labels = pushed.expect(&stderr).labels;
    assert_eq!([&labels["host"], &labels["container_name"]], ["node-1", &shop]);
}
