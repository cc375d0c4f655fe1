//! What is reported of a directory, or a file, that a crash or a bad disk has damaged.

use std::fs;

use serde_json::{Value, json};

use crate::recordings::{PERIOD, Recording, script, shop};
use crate::support::{Scratch, assert_has, total};

/// The samples of [`long`], which are enough for several chunks.
const SAMPLES: u64 = 100_000;

fn long() -> Vec<u8> {
    Recording::new().samples(SAMPLES, &[script("/long.php", 1)]).finish()
}

/// Holds `dir`, where `damaged` lies between two whole files of 100 samples each.
fn directory_with(damaged: &[u8]) -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("dir")).unwrap();
    scratch.write("dir/a.pbpf", shop());
    scratch.write("dir/b.pbpf", damaged);
    scratch.write("dir/c.pbpf", shop());
    scratch
}

#[test]
fn a_file_that_cannot_be_read_is_left_out_of_a_directory_and_counted() {
    let mut bad_chunk = shop();
    bad_chunk[14] ^= 0xff;
    for damaged in [Vec::new(), vec![0; 4096], vec![0xff; 100], bad_chunk] {
        let scratch = directory_with(&damaged);
        // A mark in time has the files read twice.
        let run = scratch.run("report dir --format json --from 0s");
        assert_eq!((run.status, run.stderr.matches("dir/b.pbpf is left out").count()), (Some(0), 1), "{run:?}");
        let report: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!((&report["samples"], &report["losses"]), (&json!(200), &json!({"damaged_file": 1})));
        scratch.refuses("report dir/b.pbpf", 1, "cannot read dir/b.pbpf");
    }
}

#[test]
fn a_file_of_a_directory_is_used_up_to_its_damage() {
    let mut damaged = long();
    let last_chunk = last_chunk(&damaged);
    damaged[last_chunk + 4] ^= 0xff;
    let scratch = directory_with(&damaged);
    scratch.write("head.pbpf", &damaged[..last_chunk]);
    let readable = total(&scratch.folded("head.pbpf"));
    assert!(readable > SAMPLES * PERIOD / 2, "{readable}");

    assert_has(&scratch.run("report dir -o all.pbpf").stderr, "warning: dir/b.pbpf is used only in part");
    for input in ["dir", "all.pbpf"] {
        assert_eq!(total(&scratch.folded(input)), readable + 200 * PERIOD, "{input}");
        assert_has(&scratch.ok(&format!("report {input}")), "1 damaged file left out in whole or in part");
    }
}

#[test]
fn a_tail_of_zeros_is_a_cut_wherever_it_starts() {
    let whole = long();
    let last_chunk = last_chunk(&whole);
    let scratch = Scratch::new();
    scratch.write("head.pbpf", &whole[..last_chunk]);
    let readable = scratch.folded("head.pbpf");
    for start in [last_chunk, last_chunk + 4, last_chunk + 10, whole.len() - 4] {
        let mut zeroed = whole.clone();
        zeroed[start..].fill(0);
        scratch.write("zeroed.pbpf", zeroed);
        let run = scratch.run("report zeroed.pbpf --format folded");
        assert_has(&run.stderr, "zeroed.pbpf was cut");
        assert_eq!((run.status, &run.stdout), (Some(0), &readable), "from {start}");
    }
}

#[test]
fn a_directory_with_nothing_but_damage_fails_and_leaves_the_old_report() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("dir")).unwrap();
    scratch.write("dir/a.pbpf", [0xff; 100]);
    scratch.write("old.html", "precious");
    scratch.refuses("report dir -o old.html", 1, "no recording can be read");
    assert_eq!(scratch.read("old.html"), "precious");
}

/// The offset of its length.
fn last_chunk(file: &[u8]) -> usize {
    let next = |&at: &usize| {
        let length = u32::from_le_bytes(file[at..at + 4].try_into().unwrap()) as usize;
        Some(at + 4 + length).filter(|&next| next < file.len())
    };
    std::iter::successors(Some(10), next).last().unwrap()
}
