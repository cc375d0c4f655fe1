//! Each shaping flag, seen through folded stacks.

use crate::recordings::{Recording, script};
use crate::support::{Scratch, assert_has, total};

#[test]
fn lines_and_opcodes_are_merged_by_default() {
    let expected = "/app/cron.php 100000\n\
        /app/index.php;Cart::total 400000\n\
        /app/index.php;Cart::total;Cart::total 200000\n\
        /app/index.php;Twig\\render 100000\n\
        /app/index.php;Twig\\render;preg_match 200000\n";
    assert_eq!(Scratch::new().folded("shop.pbpf"), expected);
}

#[test]
fn lines_and_opcodes_appear_when_asked_for() {
    let folded = Scratch::new().folded("shop.pbpf --lines --opcodes");
    assert_has(&folded, "/app/index.php (/app/index.php:3);Cart::total (/app/Cart.php:12);<VM>::ZEND_ADD 300000");
    assert_has(&folded, "Cart::total (/app/Cart.php:14) 100000");
    assert_has(&folded, "/app/cron.php (/app/cron.php:?) 100000");
}

#[test]
fn each_group_is_a_root_frame() {
    let scratch = Scratch::new();
    let folded = scratch.folded("shop.pbpf --group-by pool,url --group-by pid");
    assert_has(&folded, "[pool api];[url /feed];[pid 11];/app/index.php;Twig\\render;preg_match 200000");
    assert_has(&folded, "[no pool];[no url];[pid 12];/app/cron.php 100000");
    let folded = scratch.folded("shop.pbpf --group-by process,thread,container,pod,script --show preg");
    assert_has(&folded, "[process php-fpm];[thread 11];[no container];[no pod];[script /app/index.php];preg_match 2");
}

#[test]
fn filters_keep_the_samples_that_they_name() {
    let scratch = Scratch::new();
    for (flags, kept) in [
        ("--focus Twig", 300_000),
        ("--focus /vendor/", 300_000),
        ("--focus vendor", 0),
        ("--focus Twig --focus cron", 400_000),
        ("--focus Twig --ignore preg_", 100_000),
        ("--url fee", 200_000),
        ("--url .", 900_000),
        ("--slower-than 500ms", 700_000),
        ("--slower-than 100ms", 900_000),
        ("--from 300ms --to 750ms", 450_000),
        ("--since 2026-01-01T00:00:00.9Z", 100_000),
        ("--until 2026-01-01T00:00:00.25Z", 250_000),
        ("--since 1s", 0),
    ] {
        assert_eq!(total(&scratch.folded(&format!("shop.pbpf {flags}"))), kept, "{flags}");
    }
    assert_has(&scratch.ok("report shop.pbpf --from 300ms --to 700ms"), "40 samples from 1 process in 0.4s");
    assert_has(&scratch.run("report shop.pbpf --focus nothing").stderr, "the report is empty");
}

#[test]
fn hidden_frames_leave_their_cost_behind() {
    let scratch = Scratch::new();
    let expected = "/app/cron.php 100000\n/app/index.php 700000\n/app/index.php;preg_match 200000\n";
    assert_eq!(scratch.folded("shop.pbpf --hide Cart --hide /vendor/"), expected);
    assert_eq!(scratch.folded("shop.pbpf --show Twig"), "Twig\\render 300000\n[hidden] 700000\n");
}

#[test]
fn reverse_puts_callees_first_and_leaves_groups_at_the_root() {
    let folded = Scratch::new().folded("shop.pbpf --reverse --group-by url --focus preg");
    assert_eq!(folded, "[url /feed];preg_match;Twig\\render;/app/index.php 200000\n");
}

#[test]
fn a_metric_is_chosen_and_never_mixed() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    recording.metric = 1;
    recording.samples(3, &[script("/a.php", 1)]).metric = 0;
    scratch.write("both.pbpf", recording.samples(2, &[script("/a.php", 1)]).finish());
    assert_eq!(scratch.folded("both.pbpf"), "/a.php 30000\n");
    assert_eq!(scratch.folded("both.pbpf --metric cpu"), "/a.php 20000\n");
    assert_has(&scratch.run("report both.pbpf shop.pbpf --metric wall").stderr, "shop.pbpf adds nothing");
    scratch.refuses("report shop.pbpf --metric wall", 1, "--metric can be cpu");
}

#[test]
fn a_merged_recording_keeps_and_counts_every_metric() {
    let scratch = Scratch::new();
    scratch.write("wall.pbpf", Recording::of_wall_time().wait(3, &[script("/a.php", 1)], "[wait: lock]").finish());
    let said = scratch.run("report wall.pbpf shop.pbpf -o merged.pbpf").stderr;
    assert!(said.starts_with("Wrote merged.pbpf: 103 samples"), "{said}");
    assert_eq!(scratch.folded("merged.pbpf --metric cpu"), scratch.folded("shop.pbpf"));
    assert_has(&scratch.run("report wall.pbpf shop.pbpf -o again.pbpf -o a.svg").stderr, "shop.pbpf adds nothing");
}

#[test]
fn inputs_merge_into_a_recording_that_keeps_opcodes() {
    let scratch = Scratch::new();
    let run = scratch.pipe(&crate::recordings::shop(), "report shop.pbpf - --slower-than 500ms -o slow.pbpf");
    assert_has(&run.stderr, "Wrote slow.pbpf: 140 samples");
    assert_has(&scratch.folded("slow.pbpf --opcodes"), "<VM>::ZEND_ADD 600000");
}
