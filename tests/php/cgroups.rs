//! `--cgroup`, `--container` and `--pod`, on cgroups that are named as container runtimes name them.

use super::common::{FLAGS, assert_named, at_the_gate, prefixed, shell, wait_until_examined};
use crate::support::{Capture, Cgroups, Php, Scratch};

#[test]
fn each_flag_takes_its_own_processes_and_their_short_scripts() {
    let php = Php::under_test();
    let files = Scratch::default();
    let unique = files.dir().file_name().unwrap().to_str().unwrap();
    let hex: String = unique.bytes().rev().take(6).map(|byte| format!("{byte:02x}")).collect();
    let docker_id = format!("{hex:d<64}");
    let pod_id = format!("c{hex:c<63}");
    let pod = format!("web-{hex}");
    let uid = format!("0f1e2d3c_1111_2222_3333_{hex}");

    let mut tree = Cgroups::new(unique);
    let places = [
        ("service", tree.make("app.slice/php-fpm.service")),
        ("docker", tree.make(&format!("system.slice/docker-{docker_id}.scope"))),
        ("pod", tree.make(&format!("kubepods.slice/kubepods-burstable-pod{uid}.slice/cri-containerd-{pod_id}.scope"))),
    ];
    let hostname = files.write("hostname", format!("{pod}\n"));
    let running = places.each_ref().map(|(name, cgroup)| {
        let script = format!(
            "echo $$ > '{}/cgroup.procs'; mount --bind '{}' /etc/hostname
             \"$@\" {name} 0.1; for run in 1 2 3 4 5 6 7 8; do \"$@\" {name}_short 0.01; done",
            cgroup.display(),
            hostname.display()
        );
        let words = shell(&script, php.script_words("builds/named.php"));
        at_the_gate(prefixed(&["unshare", "--mount", "--propagation=private"], words))
    });

    let targets = [
        (0, format!("--cgroup {}", places[0].1.parent().unwrap().display())),
        (1, format!("--container {}", &docker_id[..12])),
        (2, format!("--pod {pod}")),
    ];
    let captures = targets.map(|(index, target)| (index, Capture::start(&format!("{FLAGS} {target}"))));
    captures.iter().for_each(|(index, capture)| wait_until_examined(capture, running[*index].pid()));
    running.into_iter().for_each(|process| drop(process.wait().ok()));

    let groups = [
        "[no container];[no pod]".to_owned(),
        format!("[container {}];[no pod]", &docker_id[..12]),
        format!("[container {}];[pod {pod}]", &pod_id[..12]),
    ];
    for (index, capture) in captures {
        let profile = capture.stop();
        let name = places[index].0;
        assert_named(&php, &profile, name);
        assert_named(&php, &profile, &format!("{name}_short"));
        let grouped = profile.report("--group-by container,pod");
        assert!(grouped.stacks().all(|stack| stack[..2].join(";") == groups[index]), "{name}:\n{grouped}");
        let mut others = places.iter().filter(|(other, _)| *other != name);
        assert!(others.all(|(other, _)| grouped.with(other).is_empty()), "{name}:\n{grouped}");
    }
}
