//! Other profilers' files, clean and as people really have them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::{Scratch, assert_has, total};

const TRACES: &str = "0 usleep <internal>:-1\n1 App\\db /my app/db.php:3\n2 <main> /my app/index.php:1\n\n\
    0 render /my app/view.php:9\n1 <main> /my app/index.php:1\n\n\
    0 render /my app/view.php:9\n1 <main> /my app/index.php:1\n\n";
const FOLDED: &str = "/my app/index.php;App\\db;usleep 1\n/my app/index.php;render 2\n";
const WARNING: &str = "PHP Warning:  Undefined variable $x in /my app/view.php on line 9\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn messy_files_give_the_clean_result_and_count_what_was_skipped() {
    let scratch = Scratch::new();
    let single_line = TRACES.replace('\n', "\t").replace("\t\t", "\t\n");
    for (file, skipped) in [
        (TRACES.to_owned(), ""),
        (TRACES.replace('\n', "\r\n"), ""),
        (TRACES.replace('\n', "\r"), ""),
        (format!("\u{feff}{TRACES}"), ""),
        (TRACES.trim_end().to_owned(), ""),
        (TRACES.replace("\n\n", "\n# - - - - -\n"), ""),
        (TRACES.replace("\n\n", "\n# mem 386656 425160\n# glopeek server.X = a b\n\n"), ""),
        (TRACES.replace("1 <main>", "# varpeek x@/my app/index.php:1 = 5\n1 <main>"), ""),
        (TRACES.replace(":9\n", ":9:ZEND_ECHO\n"), ""),
        (single_line.replace('\n', "\r\n"), ""),
        (format!("{WARNING}{single_line}"), "1 line skipped"),
        (TRACES.replace("1 <main>", "copy_proc_mem: Failed to copy zfunc\n1 <main>"), "2 lines skipped"),
        (format!("{TRACES}0 render /my app/view.php:9\n1 <main> /my ap"), "2 lines skipped"),
        (format!("{TRACES}0 render /my app/view.php:9\n"), "1 line skipped"),
        (format!("2 <main> /my app/index.php:1\n\n{TRACES}"), "1 line skipped"),
        (FOLDED.to_owned(), ""),
        (format!("\u{feff}# from Excimer\n\n;{}", FOLDED.replace('\n', " \r\n")), ""),
        (FOLDED.replace(" 2", "\t2.0"), ""),
        (format!("{WARNING}{FOLDED}[01-Jan-2026 10:00:00 UTC] {WARNING}"), "2 lines skipped"),
        (format!("{FOLDED}/my app/ind"), "1 line skipped"),
    ] {
        for bytes in [file.clone().into_bytes(), gzip(file.as_bytes())] {
            let run = scratch.pipe(&bytes, "report - --format folded");
            assert_eq!(
                (&*run.stdout, run.stderr.trim_start_matches("warning: ").trim()),
                (FOLDED, skipped),
                "{file:?}"
            );
        }
    }
}

#[test]
fn anything_else_is_refused_with_file_line_and_cause() {
    let scratch = Scratch::new();
    let utf16 = [0xfeff].into_iter().chain(TRACES.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for (file, message) in [
        (TRACES.replace("1 App\\db /my app/db.php:3\n", "").into_bytes(), "line 2: frame 1 was expected"),
        (TRACES.replace("db.php:3", "db.php").into(), "line 2: a frame is not `DEPTH NAME FILE:LINE`"),
        (TRACES.replace("\n\n", "\n# pid = x\n\n").into(), "line 4: the value is not a number"),
        (format!("{FOLDED}main;f\n{FOLDED}").into(), "line 3: a stack has no count"),
        (format!("{FOLDED}main;f -3\n").into(), "line 3: a count is not a whole number"),
        (format!("{FOLDED}main;f 1,234\n").into(), "line 3: a count is not a whole number"),
        ("a;b 1 2\na;c 3 4\n".into(), "line 1: each stack has two counts"),
        ("\n<?php\necho 1;\n".into(), "line 2: \"<?php\" begins no known format"),
        ("# callgrind format\nevents: Ir\nfn=main\n16 20\n".into(), "line 1: \"# callgrind format\" begins no"),
        (utf16, "it is UTF-16"),
        (Vec::new(), "it is empty"),
        (gzip(TRACES.as_bytes())[..40].into(), "its gzip data is cut"),
    ] {
        scratch.write("in", file);
        scratch.refuses("report in", 1, &format!("cannot read in: {message}"));
    }
    scratch.refuses("report absent", 1, "cannot read absent: No such file");
}

#[test]
fn what_is_too_large_is_refused_by_its_limit() {
    let scratch = Scratch::new();
    // Gzip members can be joined, which makes a large file cheaply.
    let endless =
        |head: &[u8], unit: &[u8]| [gzip(head), gzip(&unit.repeat((1 << 20) / unit.len())).repeat(5000)].concat();
    for (file, message) in [
        (endless(b"", b"\0"), "begins no known format"),
        (endless(b"", b"\n"), "begins no known format"),
        (endless(TRACES.as_bytes(), b"x"), "line 11: it is over 4 MiB long"),
        (endless(b"", b"\x32\x02ab"), "over 128 MiB"),
        (format!("{}f 1\n", "f;".repeat(20_000)).into(), "over 16384 frames deep"),
    ] {
        scratch.write("in", file);
        scratch.refuses("report in", 1, message);
    }
    scratch.refuses("report /dev/zero", 1, "begins no known format");
    scratch.write("in", "f 99999999999\n");
    scratch.refuses("report in -o x.phpspy", 1, "over 10 million traces");
}

#[test]
fn the_deepest_stack_and_the_largest_counts_reach_every_format() {
    let scratch = Scratch::new();
    scratch.write("in", format!("{}f {max}\ng {max}\nf;h {max}\n", "f;".repeat(16_383), max = u64::MAX));
    let outputs =
        "-o a.svg -o a.txt -o a.json -o a.pprof -o a.speedscope.json -o a.trace.json -o a.callgrind -o a.pbpf";
    scratch.ok(&format!("report in {outputs}"));
    scratch.ok("report in --reverse --view tree --group-by pid -o b.svg -o b.txt -o b.json");
    scratch.ok("diff in a.pbpf -o c.svg -o c.txt -o c.json");
    assert_eq!(scratch.folded("a.pbpf"), scratch.folded("in"));
}

#[test]
fn requests_in_traces_can_be_filtered_and_grouped() {
    let scratch = Scratch::new();
    let metadata = "\n# uri = /cart?token=s3cret\n# path = -\n# qstring = token=s3cret\n# cookie = s3cret\n\
        # ts = 100.000000\n# trace_ts = 102.500000\n# pid = 41\n\n";
    scratch.write("in", TRACES.replacen("\n\n", metadata, 1));
    assert_eq!(
        scratch.folded("in --url cart --group-by pid,url"),
        "[pid 41];[url /cart];/my app/index.php;App\\db;usleep 1\n"
    );
    assert!(!scratch.ok("report in --format phpspy").contains("s3cret"));
    scratch.refuses("report in --slower-than 1s", 1, "in keeps no times");
}

#[test]
fn our_own_files_read_back() {
    let scratch = Scratch::new();
    scratch.ok("report shop.pbpf --opcodes -o a.pb.gz -o a.phpspy -o a.folded");
    let flags = "--lines --opcodes";
    assert_eq!(scratch.folded(&format!("a.pb.gz {flags}")), scratch.folded(&format!("shop.pbpf {flags}")));
    assert_has(&scratch.ok("report a.pb.gz"), "1.00 s in all: 100 samples in 1.0s");
    assert_eq!(scratch.folded("a.folded"), scratch.folded("shop.pbpf"));
    let flags = "--lines --opcodes --group-by url,pid --slower-than 100ms";
    let counted = scratch.folded(&format!("shop.pbpf {flags}")).replace("0000\n", "\n");
    assert_eq!(scratch.folded(&format!("a.phpspy {flags}")), counted);
}

#[test]
fn different_formats_merge() {
    let scratch = Scratch::new();
    scratch.write("traces", TRACES);
    scratch.write("folded", FOLDED);
    let merged = scratch.folded("traces folded");
    assert_eq!((total(&merged), merged.lines().count()), (6, 2));
}
