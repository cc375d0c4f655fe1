//! Other profilers' files, clean and as people really have them.

use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::readers::{pprof, stdout};
use crate::support::{Scratch, assert_has, total};

const TRACES: &str = "0 usleep <internal>:-1\n1 App\\db /my app/db.php:3\n2 <main> /my app/index.php:1\n\n\
    0 render /my app/view.php:9\n1 <main> /my app/index.php:1\n\n\
    0 render /my app/view.php:9\n1 <main> /my app/index.php:1\n\n";
const FOLDED: &str = "/my app/index.php;App\\db;usleep 1\n/my app/index.php;render 2\n";
const WARNING: &str = "PHP Warning:  Undefined variable $x in /my app/view.php on line 9\n";
const SPEEDSCOPE: &str = r#"{"shared":{"frames":[{"name":"<main>","file":"/my app/index.php","line":1},
    {"name":"App\\db","file":"/my app/db.php","line":3},{"name":"usleep","file":"<internal>","line":-1},
    {"name":"render","file":"/my app/view.php","line":9}]},
    "profiles":[{"type":"sampled","name":"","unit":"none","samples":[[0,1,2],[0,3],[0,3]],"weights":[1,1,1]}]}"#;

/// As `memprof_dump_pprof()` writes it: 3,000 bytes in `load`, and 500 in the `str_pad` that it calls.
fn memprof() -> Vec<u8> {
    let symbols = "--- symbol\nbinary=todo.php\n0x0000000000000008 root\n0x0000000000000010 load\n\
        0x0000000000000018 str_pad\n---\n--- profile\n";
    let words: [u64; 14] = [0, 3, 0, 0, 0, 3000, 2, 0x10, 8, 500, 3, 0x18, 0x10, 8];
    symbols.bytes().chain(words.into_iter().flat_map(u64::to_le_bytes)).collect()
}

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
        (SPEEDSCOPE.to_owned(), ""),
        (format!("\u{feff}\r\n{}\r\n", SPEEDSCOPE.replace('\n', "\r\n")), ""),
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
        (format!("{FOLDED}main;f -3\n").into(), "line 3: a count is not a number like 12 or 1520.5"),
        (format!("{FOLDED}main;f 1e99\n").into(), "line 3: a count is not a number like"),
        (format!("{FOLDED}main;f 1.234\n").into(), "line 3: a count's point could mark thousands"),
        (format!("{FOLDED}main;f 1,234\n").into(), "line 3: a count is not a number like"),
        ("a;b 1 2\na;c 3 4\n".into(), "line 1: each stack has two counts"),
        ("\n<?php\necho 1;\n".into(), "line 2: \"<?php\" begins no known format"),
        ("# callgrind format\nevents: Ir\nfn=main\n16 20\n".into(), "it is a callgrind file"),
        (
            "version: 1\ncreator: xdebug 3\n\nevents: Time_(10ns)\n\nfl=(1) a.php\nfn=(1) f\n1 20\n".into(),
            "it is a callgrind file",
        ),
        (r#"a:1:{s:10:"main()==>f";a:2:{s:2:"ct";i:1;s:2:"wt";i:5;}}"#.into(), "it is an XHProf profile"),
        ("{\n  \"main()\": {\n    \"ct\": 1,\n    \"wt\": 5\n  }\n}\n".into(), "it is an XHProf profile"),
        (gzip(b"[events]\n0 1 0 0\n0 0 52.5 96\n[functions]\n/a.php\n"), "it is an SPX report"),
        ("{\n  \"exec_ts\": 1,\n  \"enabled_metrics\": [\n \"wt\"\n]\n}\n".into(), "it is SPX's summary"),
        (SPEEDSCOPE.replace("sampled", "evented").into(), "it is a speedscope file with a profile of type \"evented\""),
        (SPEEDSCOPE.replace("[0,3]", "[0,4]").into(), "it is a damaged speedscope file: frame 4 is missing"),
        (SPEEDSCOPE.replace("[1,1,1]", "[1,1]").into(), "it is a damaged speedscope file: it has 3 samples and 2"),
        (SPEEDSCOPE.replace("[1,1,1]", "[1,1,-1]").into(), "it is a damaged speedscope file: -1 can't be"),
        (SPEEDSCOPE[..200].into(), "it is a damaged speedscope file: EOF"),
        (memprof().split_last().unwrap().1.into(), "it is a damaged pprof heap profile: it ends inside a record"),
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
        ([TRACES.as_bytes(), &b"x".repeat(5 << 20)].concat(), "line 11: it is over 4 MiB long"),
        (endless(b"", b"f;g 1\n\n\n"), "it unpacks to over 4 GiB"),
        (endless(b"", b"\x32\x02ab"), "over 128 MiB"),
        (endless(br#"{"shared":{"frames":["#, b" "), "a speedscope file with over 128 MiB"),
        (endless(b"--- symbol\n", b"\n"), "a pprof heap profile with over 128 MiB"),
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
fn too_many_paths_are_refused_in_little_memory() {
    let scratch = Scratch::new();
    let rest = gzip(format!("{}b 1\n", "a;".repeat(16_000)).as_bytes());
    scratch.write(
        "in",
        Vec::from_iter((0..2000).flat_map(|n| [gzip(format!("r{n};").as_bytes()), rest.clone()].concat())),
    );
    let mut command = scratch.command("report in -o a.html");
    let mut child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let said = std::io::read_to_string(child.stderr.take().unwrap()).unwrap();
    assert_has(&said, "over 20 million distinct call paths");
    assert!(peak_memory(child) < 300_000_000);
}

/// Waits for it, and gives the most bytes that it ever had resident.
fn peak_memory(child: std::process::Child) -> i64 {
    // SAFETY: zeroes are a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert!(libc::wait4(child.id() as i32, std::ptr::null_mut(), 0, &raw mut usage) > 0);
        usage
    };
    usage.ru_maxrss * 1024
}

#[test]
fn fractional_counts_keep_their_total_and_their_shares() {
    let scratch = Scratch::new();
    scratch.write("in", "main;parse 1520.5\nmain;parse;token 310.25\nmain;write 1.6925e2\n");
    assert_has(&scratch.ok("report in"), "2000 samples");
    assert_has(&scratch.ok("report in"), "76.0% 1831 91.5% parse");
    scratch.write("many", "main;a 0.4\nmain;b 0.6\n".repeat(1000));
    assert_eq!(scratch.folded("many"), "main;a 400\nmain;b 600\n");

    scratch.write("seconds", "main;a 0.003\nmain;b 0.5\n");
    assert_eq!(scratch.folded("seconds"), "main;a 3\nmain;b 500\n");
    assert_has(&scratch.ok("report seconds"), "Samples of seconds, with counts multiplied by 1000");
    for command in ["diff", "report"] {
        scratch.refuses(&format!("{command} seconds in"), 1, "multiplied by 1000 and those of in by 1");
    }
}

#[test]
fn speedscope_keeps_its_lines_and_its_unit() {
    let scratch = Scratch::new();
    scratch.write("traces", TRACES);
    scratch.write("in", SPEEDSCOPE);
    assert_eq!(scratch.folded("in --lines"), scratch.folded("traces --lines"));
    scratch.write("in", SPEEDSCOPE.replace("none", "milliseconds").replace("[1,1,1]", "[0.5,1.25,2]"));
    assert_eq!(scratch.folded("in --metric wall"), FOLDED.replace(" 1\n", " 500\n").replace(" 2\n", " 3250\n"));

    scratch.write("job.pbpf", crate::traces::job(30));
    for (recording, metric) in [("shop.pbpf", "cpu"), ("job.pbpf", "peak"), ("job.pbpf", "allocations")] {
        scratch.ok(&format!("report {recording} --metric {metric} -o a.speedscope.json"));
        let [read, original] = ["a.speedscope.json", recording].map(|file| format!("{file} --metric {metric}"));
        assert_eq!(scratch.folded(&read), scratch.folded(&original));
    }
}

#[test]
fn memprof_s_heap_profile_is_what_google_pprof_reads_in_it() {
    let scratch = Scratch::new();
    scratch.write("in", memprof());
    let theirs = stdout(Command::new("google-pprof").arg("--text").arg(scratch.path("in")), "google-perftools");
    assert_has(&theirs, "Total: 3500 samples");
    assert_eq!(scratch.folded("in --metric live"), "root;load 3000\nroot;load;str_pad 500\n");

    scratch.write("job.pbpf", crate::traces::job(30));
    scratch.ok("report job.pbpf -o a.jeprof");
    assert_eq!(scratch.folded("a.jeprof"), scratch.folded("job.pbpf"));
    scratch.refuses("report a.jeprof --metric allocated", 1, "--metric can be live");
}

#[test]
fn sampled_heap_profiles_agree_with_go_tool_pprof_in_each_form() {
    let scratch = Scratch::new();
    let rows = "3: 3072 [10: 10240] @ 0x21 0x11\n1: 900000 [2: 1800000] @ 0x31 0x11\n";
    scratch.write("text", format!("heap profile: 4: 903072 [12: 1810240] @ heap_v2/524288\n{rows}"));
    let jemalloc = "heap_v2/524288\n  t*: 4: 903072 [12: 1810240]\n  t0: 4: 903072 [12: 1810240]\n\
        @ 0x21 0x11\n  t*: 3: 3072 [10: 10240]\n  t0: 3: 3072 [10: 10240]\n\
        @ 0x31 0x11\n  t*: 1: 900000 [2: 1800000]\n\nMAPPED_LIBRARIES:\n00400000-00401000 r-xp 0 0:0 0 /bin/php\n";
    scratch.write("jemalloc", jemalloc);
    pprof(&scratch.path("text"), &format!("-symbolize=none -proto -output={}", scratch.path("protobuf").display()));

    for (metric, index) in [("live", "inuse_space"), ("allocated", "alloc_space"), ("allocations", "alloc_objects")] {
        let top = pprof(
            &scratch.path("text"),
            &format!("-symbolize=none -top -nodefraction=0 -unit=B -sample_index={index}"),
        );
        let theirs = top.split_once("% of ").unwrap().1.split(['B', ' ']).next().unwrap();
        for file in ["text", "jemalloc", "protobuf"] {
            let ours = total(&scratch.folded(&format!("{file} --metric {metric}")));
            // Go rounds each stack down.
            assert!(ours.abs_diff(theirs.parse().unwrap()) <= 2, "{file} has {ours} {metric}:\n{top}");
        }
    }
    assert_has(&scratch.ok("report protobuf"), "Live memory");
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
