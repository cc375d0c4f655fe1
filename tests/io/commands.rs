//! A call that is stuck, as each command shows it.

use std::ffi::OsString;

use super::expected::{number, row, with_extensions};
use crate::support::{
    Capture, Php, Process, Profile, Service, Terminal, assert_has, binary, command, phpbpf, run, wait_for,
};

const SLEEP: &str = "SELECT SLEEP(?), ?";

/// It runs `code` once it is sent a line.
fn script(code: &str) -> Process {
    let php = with_extensions(Php::named("system"), "mysqlnd mysqli pdo pdo_mysql pdo_pgsql igbinary redis curl");
    let php = php.set("include_path=/usr/share/php");
    let script = Process::spawn(command(php.words("php")).args(["-r", &format!("echo 'ready'; fgets(STDIN); {code}")]));
    script.wait_for_output("ready");
    script
}

fn sleeping_query(database: &Service) -> String {
    format!(
        r#"(new PDO('mysql:unix_socket={}', 'root'))->prepare("SELECT SLEEP(?), 'secret'")->execute([600]);"#,
        database.socket().display()
    )
}

#[test]
fn dump_shows_what_a_stuck_script_has_asked() {
    let database = Service::mariadb();
    let redis = Service::redis();
    let web = Service::web();
    let phpredis = format!(
        "$r = new Redis; $r->connect('127.0.0.1', {}); $r->auth('secret-password'); $r->brpoplpush('jobs:7', 'secret', 0);",
        redis.port
    );
    let predis = format!(
        "require 'Predis/autoload.php'; (new Predis\\Client('tcp://:secret-password@127.0.0.1:{}?password=secret-password'))->blpop('jobs:7', 0);",
        redis.port
    );
    let postgresql = Service::postgresql();
    let of_postgresql = format!(
        r#"(new PDO('pgsql:host=127.0.0.1;port={};dbname=postgres', 'root'))->prepare('SELECT pg_sleep(600) AS "a", 1 # 2')->execute();"#,
        postgresql.port
    );
    let host = format!("127.0.0.1:{}", web.tls_port);
    let url = format!("https://ann:secret@{host}/users/7?wait=600000000");
    let curl = format!(
        "curl_setopt_array($c = curl_init('{url}'), [CURLOPT_PROXY => '', CURLOPT_SSL_VERIFYPEER => 0, CURLOPT_SSL_VERIFYHOST => 0]); curl_exec($c);"
    );
    for (code, line) in [
        (sleeping_query(&database), format!("sql      {SLEEP}\n")),
        (of_postgresql, "sql      SELECT pg_sleep(?) AS \"a\", ? # ?\n".to_owned()),
        (phpredis, "redis    BRPOPLPUSH jobs:{n}\n".to_owned()),
        (predis, "redis    ListPopFirstBlocking\n".to_owned()),
        (curl, format!("http     {host}/users/{{n}}\n")),
    ] {
        let mut script = script(&code);
        script.send("\n");
        let dump = wait_for(&line, || {
            let dump = run(&mut phpbpf(&format!("dump -p {}", script.pid())));
            assert_eq!(script.status(), None, "{code}\n{}", script.stdout());
            let dump = dump.ok();
            if dump.contains(&line) { Ok(dump) } else { Err(dump) }
        });
        assert!(!dump.split_once('\n').unwrap().1.contains("secret"), "{dump}");
    }
}

#[test]
fn a_query_that_outlasts_the_capture_is_timed_until_then_and_stands_above_its_wait() {
    let database = Service::mariadb();
    let mut script = script(&sleeping_query(&database));
    let capture = Capture::start(&format!("-e wall -p {}", script.pid()));
    script.send("\n");
    let line = format!("report {} --statements --format folded", capture.recording().display());
    let stack = format!("PDOStatement::execute;[wait: network];{SLEEP} ");
    capture.process.wait_until("the wait", || run(&mut phpbpf(&line)).stdout.contains(&stack));
    let profile = capture.stop();

    assert_has(&profile.closing, "1 call still unanswered at the end");
    let waited = profile.folded.ending("PDOStatement::execute;[wait: network]").total() as f64;
    let report = profile.json("--view io");
    let row = row(&report, SLEEP);
    assert!(row["count"] == 1 && (number(&row["time"]) - waited).abs() < 25_000.0, "{row:#} against {waited}");
}

#[test]
fn top_has_a_tab_with_calls_that_have_ended_and_those_that_have_not() {
    let database = Service::mariadb();
    let quick = format!("$db = new mysqli('localhost', 'root', '', '', 0, '{}');", database.socket().display());
    let mut script =
        script(&format!("{quick} for ($i = 0; $i < 7; $i++) $db->query(\"DO $i\"); {}", sleeping_query(&database)));
    let line = format!("top -e io --window 10m -p {}", script.pid());
    let terminal = Terminal::open([binary().into()].into_iter().chain(line.split(' ').map(OsString::from)));
    terminal.wait_for("q quit");
    script.send("\n");
    terminal.press("BTab");
    let ended = |screen: &str, text: &str| {
        let line = screen.lines().find(|line| line.contains(text))?;
        line.split_whitespace().nth(3).map(str::to_owned)
    };
    terminal.wait_until("both statements", |screen| {
        ended(screen, "DO ?").as_deref() == Some("7") && ended(screen, SLEEP).as_deref() == Some("0")
    });
}

/// phpbpf looks at each new executable, and on a busy host a wrapper can become PHP during that look.
#[test]
fn a_script_behind_wrappers_has_all_its_calls() {
    let php = Php::named("system");
    let count = || {
        let wrappers = ["env", "nice", "-n0", "setsid"].map(OsString::from);
        // A sample would find the process again, and hide the loss.
        let profile = Profile::of("-e wall -F 1", wrappers.into_iter().chain(php.script_words("io/connections.php")));
        assert_eq!(row(&profile.json("--view io"), "[connect]")["count"], 20, "{}", profile.closing);
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..12).for_each(|_| count()));
        }
    });
}
