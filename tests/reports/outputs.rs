//! Where reports go, and which calls are refused.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::{Command, Stdio};

use crate::recordings::{Recording, script};
use crate::support::{Scratch, assert_has};

#[test]
fn wrong_calls_exit_2_and_write_nothing() {
    let scratch = Scratch::new();
    for (flags, message) in [
        ("-o a.svg -o a.png", "a.png picks no format"),
        ("-o a.svg -o b.svg --format text", "--format needs a single -o"),
        ("-o a.svg -o ./a.svg", "given twice"),
        ("-o a.svg -o missing/a.svg", "its directory does not exist"),
        ("-o . --format text", "is a directory"),
        ("-o new/ --format text", "is a directory"),
        ("-o a.svg -o shop.pbpf", "is an input too"),
        ("-o a.svg --view tree", "needs a text or JSON output"),
        ("--reverse", "needs an output with call paths"),
        ("--focus App\\Http", "namespace separator"),
        ("--from 2s --to 1s", "--from must come before --to"),
        ("--since noon", "give an age"),
    ] {
        scratch.refuses(&format!("report shop.pbpf {flags}"), 2, message);
        assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1, "{flags}");
    }
}

#[test]
fn a_failed_run_leaves_the_old_report() {
    let scratch = Scratch::new();
    scratch.write("old.pbpf", "old");
    scratch.write("bad", [0xff; 100]);
    scratch.refuses("report shop.pbpf bad -o old.pbpf", 1, "cannot read bad");
    assert_eq!(scratch.read("old.pbpf"), "old");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 3);
}

#[test]
fn an_output_that_fails_does_not_lose_the_others() {
    for line in ["report shop.pbpf", "diff shop.pbpf shop.pbpf"] {
        let scratch = Scratch::new();
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let output = scratch.command(&format!("{line} -o - -o /dev/full -o a.svg")).stdout(full).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{stderr}");
        for said in ["Wrote a.svg", "error: cannot write to stdout", "error: cannot write /dev/full"] {
            assert_has(&stderr, said);
        }
        assert_has(&scratch.read("a.svg"), "Cart::total");
    }
}

#[test]
fn an_output_that_fails_while_the_input_is_read_does_not_lose_the_others() {
    let scratch = Scratch::new();
    scratch.write("long.pbpf", Recording::new().samples(50_000, &[script("/a.php", 1)]).finish());
    // Only the traces, which grow with the samples, outgrow this limit on a file's size.
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 256; exec "$@""#, "sh", env!("CARGO_BIN_EXE_phpbpf")]);
    limited.args("report long.pbpf -o a.phpspy -o a.pbpf -o a.folded".split(' ')).current_dir(scratch.path(""));
    let output = limited.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8(output.stderr).unwrap(), "Wrote a.pbpf, a.folded error: cannot write a.phpspy");
    assert_eq!([scratch.read("a.folded"), scratch.folded("a.pbpf")], ["/a.php 500000000\n"; 2]);
    assert!(!scratch.path("a.phpspy").exists());
}

#[test]
fn files_belong_to_the_invoking_user_and_recordings_are_private() {
    let scratch = Scratch::new();
    let mut command = scratch.command("report shop.pbpf -o a.pbpf -o a.svg");
    assert!(command.envs([("SUDO_UID", "1234"), ("SUDO_GID", "1234")]).output().unwrap().status.success());
    let me = rustix::process::geteuid();
    let owner = if me.is_root() { 1234 } else { me.as_raw() };
    let [recording, graph] = ["a.pbpf", "a.svg"].map(|name| fs::metadata(scratch.path(name)).unwrap());
    assert_eq!((recording.uid(), graph.uid(), recording.mode() & 0o777), (owner, owner, 0o600));
}

#[test]
fn root_never_writes_through_a_link_and_other_users_do() {
    let scratch = Scratch::new();
    scratch.write("target", "precious");
    symlink("target", scratch.path("link.txt")).unwrap();
    scratch.ok("report shop.pbpf -o link.txt");
    assert_has(&scratch.read("link.txt"), "Cart::total");
    assert_eq!(scratch.read("target") == "precious", rustix::process::geteuid().is_root());
}

#[test]
fn descriptors_are_written_to_and_a_closed_pipe_is_no_failure() {
    let scratch = Scratch::new();
    assert_has(&scratch.ok("report shop.pbpf -o /dev/fd/1"), "Cart::total");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = scratch.command("report shop.pbpf -o - -o a.svg").stdout(writer).stderr(Stdio::piped()).output();
    let output = output.unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    assert_has(&scratch.read("a.svg"), "Cart::total");
}

#[test]
fn a_cut_recording_is_reported_with_one_warning() {
    let scratch = Scratch::new();
    scratch.write("cut.pbpf", Recording::new().samples(2, &[script("/a.php", 1)]).cut());
    let run = scratch.run("report cut.pbpf --format folded --from 0s");
    assert_eq!((run.status, &*run.stdout, run.stderr.matches("was cut").count()), (Some(0), "/a.php 20000\n", 1));
}

#[test]
fn text_gives_functions_hot_lines_and_packages() {
    let scratch = Scratch::new();
    let text = scratch.ok("report shop.pbpf");
    assert_has(
        &text,
        "CPU time of the shop on web1 2026-01-01 00:00:00 UTC, 1.00 s in all: 100 samples from 3 processes",
    );
    assert_has(&text, "600.0 ms 60.0% 600.0 ms 60.0% Cart::total");
    assert_has(&text, "Cart::total 500.0 ms 50.0% /app/Cart.php:12 100.0 ms 10.0% /app/Cart.php:14");
    assert_has(&text, "preg_match 200.0 ms 20.0% from /app/vendor/twig/twig/Env.php:80");
    assert_has(&text, "100.0 ms 10.0% 300.0 ms 30.0% twig/twig");
    assert_has(&scratch.ok("report shop.pbpf --limit 1"), "and 4 other functions");
    let tree = scratch.ok("report shop.pbpf --view tree");
    assert_has(&tree, "900.0 ms 90.0% 0 µs 0.0% /app/index.php 600.0 ms 60.0% 400.0 ms 40.0% Cart::total");
}

#[test]
fn a_limit_keeps_the_costliest_calls_of_a_tree() {
    let tree = Scratch::new().ok("report shop.pbpf --view tree --limit 3");
    let rows = tree.split_once("Calls, the 3 costliest\n").expect(&tree).1;
    let names: Vec<_> = rows.lines().map(|row| row.rsplit(' ').next().unwrap()).collect();
    assert_eq!(names, ["/app/index.php", "Cart::total", "Twig\\render"]);
}

#[test]
fn help_offers_only_what_a_command_takes() {
    let scratch = Scratch::new();
    for (command, refused) in [("top", "--class <"), ("trace", "--size <"), ("heap", "--since"), ("diff", "speedscope")]
    {
        assert_has(&scratch.ok("record --help"), refused);
        assert!(!scratch.ok(&format!("{command} --help")).contains(refused), "{command} offers {refused}");
    }
    assert_has(&scratch.ok("report --help"), "What to measure: cpu, wall,");
}

#[test]
fn a_live_command_refuses_an_event_that_it_cannot_show() {
    for (line, said) in [
        ("top -e exception,gc", "top shows time and memory"),
        ("top -e access --class A -p 1", "top can't show accesses"),
        ("trace -e access --class A -p 1", "trace can't show accesses"),
        ("trace -e alloc -p 1", "trace shows samples, not allocations"),
    ] {
        Scratch::new().refuses(line, 2, said);
    }
}

#[test]
fn the_flamegraph_has_a_title_real_units_and_a_colour_for_each_origin() {
    let svg = Scratch::new().ok("report shop.pbpf --format flamegraph");
    assert_has(&svg, "CPU time of the shop on web1");
    // Which of red, green and blue is strongest in the box with this tooltip.
    let hue = |tooltip: &str| {
        let rest = svg.split_once(&format!("<title>{tooltip}</title>")).expect(tooltip).1;
        let colour = rest.split_once("rgb(").unwrap().1.split_once(')').unwrap().0;
        colour.split(',').enumerate().max_by_key(|(_, channel)| channel.parse::<u8>().unwrap()).unwrap().0
    };
    let boxes = ["Cart::total (600.0 ms, 60.00%)", "Twig\\render (300.0 ms, 30.00%)", "preg_match (200.0 ms, 20.00%)"];
    assert_eq!(boxes.map(hue), [0, 1, 2]);
    assert_eq!(svg.matches("<g><title>").count(), 7);
}
