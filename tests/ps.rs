//! `phpbpf ps`

use std::fs;

use object::{Object, ObjectSegment, ObjectSymbol};
use serde_json::{Value, json};

use crate::support::{Fpm, Php, Process, assert_has, command, phpbpf, run};
use crate::targets::idle;

fn listed(flags: &str) -> Vec<Value> {
    serde_json::from_str(&run(&mut phpbpf(&format!("ps --format json {flags}"))).ok()).unwrap()
}

/// From the executable's symbol table and the kernel's list of mappings.
fn executor_globals(pid: u32) -> String {
    let path = fs::read_link(format!("/proc/{pid}/exe")).unwrap();
    let bytes = fs::read(&path).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let symbol = elf.dynamic_symbols().find(|symbol| symbol.name() == Ok("executor_globals")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps.lines().find(|line| line.ends_with(path.to_str().unwrap())).unwrap();
    let start = u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap();
    format!("{:#x}", start - elf.segments().next().unwrap().address() + symbol.address())
}

#[test]
fn it_describes_a_process_and_keeps_its_arguments_private() {
    let php = Php::under_test();
    let process = idle(&php, "--password=secret");
    let pid = process.pid();
    let version = php.eval("echo PHP_VERSION;");
    let address = executor_globals(pid);
    let title = format!("{} {}", php.path("php").display(), php.script("obey.php").display());

    let [row] = &listed(&format!("-p {pid}"))[..] else { panic!("not one row") };
    let binary = php.path("php").canonicalize().unwrap();
    let expected = json!({
        "pid": pid, "version": version, "zts": false, "sapi": php.eval("echo PHP_SAPI;"), "binary": binary,
        "executor_globals": address, "pool": null, "command": title, "problem": null,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(row.get(key), Some(value), "{key}"));

    let text = run(&mut phpbpf(&format!("ps -p {pid}"))).ok();
    assert_has(&text, &format!("EXECUTOR_GLOBALS CONTAINER COMMAND {pid} {version} NTS cli {address}"));
    assert!(text.ends_with(&format!("{title}\n")), "{text}");
}

#[test]
fn it_lists_a_master_and_its_workers() {
    let fpm = Fpm::with_pools(&Php::under_test(), &["", ""]);
    let in_pool = |index| listed(&format!("--pool {}", fpm.pool(index)));
    fpm.master.wait_until("the workers' titles", || in_pool(0).len() == 2 && in_pool(1).len() == 2);
    assert!(in_pool(1).iter().all(|row| row["pool"] == fpm.pool(1)));

    let rows = listed(&format!("-p {}", fpm.pid()));
    let mut family = [vec![fpm.pid()], fpm.workers()].concat();
    family.sort_unstable();
    assert_eq!(rows.iter().map(|row| row["pid"].as_u64().unwrap() as u32).collect::<Vec<_>>(), family);
    for row in rows {
        assert_eq!((&row["sapi"], &row["executor_globals"]), (&json!("fpm"), &json!(executor_globals(fpm.pid()))));
    }
}

#[test]
fn it_tells_cgi_from_the_other_sapis() {
    let php = Php::under_test();
    let cgi = Process::spawn(command(php.words("php-cgi")).arg("-q"));
    assert_eq!(listed(&format!("-p {}", cgi.pid()))[0]["sapi"], "cgi");
}

#[test]
fn it_says_when_there_is_nothing_to_list() {
    let cat = Process::spawn(&mut command(["cat"]));
    let run = run(&mut phpbpf(&format!("ps -p {}", cat.pid()))).exited(0);
    assert_eq!(run.stdout, "");
    assert_has(&run.stderr, "No PHP process matches");
    assert_eq!(listed(&format!("-p {}", cat.pid())), [Value::Null; 0]);
}
