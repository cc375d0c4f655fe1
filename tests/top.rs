//! `phpbpf top`, on a terminal and off it.

use std::ffi::OsString;
use std::fs;

use rustix::process::{Pid, kill_process};

use crate::record::numbers;
use crate::support::{
    BuiltIn, Php, Process, Signal, Terminal, assert_has, assert_share, binary, phpbpf, run, wait_until,
};
use crate::targets::{idle, obey};

fn top(flags: &str, command: &[OsString]) -> Terminal {
    let line = format!("top -F 999 --interval 500ms --window 10m {flags} --");
    Terminal::open([binary().into()].into_iter().chain(line.split_whitespace().map(Into::into)).chain(command.to_vec()))
}

/// The own share, total share and name in each row of the table of functions.
fn functions(screen: &str) -> Vec<(f64, f64, &str)> {
    let percent = |cell: &str| cell.strip_suffix('%')?.parse::<f64>().ok();
    let rows = screen.lines().skip_while(|line| !line.contains("Total")).skip(1).map(str::split_whitespace);
    rows.map_while(|mut cells| Some((percent(cells.next()?)?, percent(cells.next()?)?, cells.next()?))).collect()
}

fn names(screen: &str) -> Vec<&str> {
    functions(screen).into_iter().map(|(_, _, name)| name).collect()
}

/// One process has spent 0.3 s in `work` and the other 0.1 s in `rest`. Both are idle, so the figures hold still.
fn two_processes() -> (Terminal, [Process; 2]) {
    let mut processes = [(); 2].map(|()| idle(&Php::under_test(), ""));
    let terminal = top(&format!("-p {},{}", processes[0].pid(), processes[1].pid()), &[]);
    terminal.wait_for("q quit");
    obey(&mut processes[0], "work(0.3);");
    obey(&mut processes[1], "rest(0.1); function last() { burn(0.02); } last();");
    terminal.wait_until("the last samples", |screen| names(screen).contains(&"last"));
    (terminal, processes)
}

#[test]
fn functions_can_be_sorted_and_filtered() {
    let (terminal, _processes) = two_processes();
    let screen = terminal.wait_for("▾Own");
    assert_eq!(names(&screen)[0], "burn");
    assert!(functions(&screen).is_sorted_by(|a, b| a.0 >= b.0), "{screen}");

    terminal.press("s");
    let screen = terminal.wait_for("▾Total");
    assert!(names(&screen).len() > 4 && functions(&screen).is_sorted_by(|a, b| a.1 >= b.1), "{screen}");
    terminal.press("s");
    let screen = terminal.wait_for("▾Function");
    let plain: Vec<_> = names(&screen).into_iter().filter(|name| !name.contains('/')).collect();
    assert!(plain.len() > 3 && plain.is_sorted(), "{screen}");

    // While a filter is typed, these letters are no commands.
    terminal.press("/ qpsw BSpace");
    terminal.wait_for("filter: qps_");
    terminal.wait_for("Nothing matches the filter");
    terminal.press("Escape");
    terminal.wait_until("no filter", |screen| !screen.contains("filter:"));
    terminal.press("/ REST Enter");
    terminal.wait_until("one row", |screen| names(screen) == ["rest"] && screen.contains("q quit"));
    terminal.press("Escape");
    terminal.wait_until("every row", |screen| names(screen).contains(&"work"));
}

#[test]
fn the_callers_of_the_selected_function_are_shown() {
    let (terminal, _processes) = two_processes();
    terminal.press("Enter");
    let screen = terminal.wait_for("Callers of burn");
    let below = screen.lines().skip_while(|line| !line.contains("Callers of")).skip(1);
    let callers: Vec<_> = below.map_while(|line| Some(line.split_once("% ")?.1.trim())).collect();
    assert_eq!(callers, ["work", "rest", "last"], "{screen}");

    terminal.press("Down");
    terminal.wait_until("another's callers", |screen| screen.contains("Callers of") && !screen.contains("of burn"));
    terminal.press("Enter");
    terminal.wait_until("no callers", |screen| !screen.contains("Callers of"));
}

#[test]
fn a_process_can_be_picked_from_the_list() {
    let (terminal, processes) = two_processes();
    terminal.press("Tab");
    let screen = terminal.wait_for("Hottest function");
    let rows: Vec<Vec<_>> = screen.lines().skip(3).take(2).map(|line| line.split_whitespace().collect()).collect();
    for (row, process) in rows.iter().zip(&processes) {
        assert_eq!((row[2], row[row.len() - 1]), (&*process.pid().to_string(), "burn"), "{screen}");
    }

    terminal.press("Down Enter");
    let screen = terminal.wait_for(&format!("only process {}", processes[1].pid()));
    assert!(names(&screen).contains(&"rest") && !names(&screen).contains(&"work"), "{screen}");
    terminal.press("Escape");
    terminal.wait_until("every process", |screen| names(screen).contains(&"work"));
}

#[test]
fn wall_time_has_urls_that_can_be_picked_and_waits() {
    let server = BuiltIn::start(&Php::under_test(), "front.php");
    let terminal = top(&format!("-e wall -p {}", server.process.pid()), &[]);
    terminal.wait_for("q quit");
    server.request("GET", "/cart/1?checkout=0.02");
    (1..=3).for_each(|id| drop(server.request("GET", &format!("/user/{id}?stall=50000"))));
    terminal.wait_for("usleep [wait: sleep]");

    terminal.press("BTab BTab");
    let screen = terminal.wait_for("Threads");
    assert!(screen.lines().any(|row| row.contains("usleep [wait: sleep]") && row.contains("front.php:7")), "{screen}");
    terminal.press("BTab");
    terminal.wait_until("three requests to one route", |screen| {
        let mut rows = screen.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.any(|row| row.get(3) == Some(&"3") && row.contains(&"/user/{n}"))
    });
    terminal.press("/ cart Enter Enter");
    let screen = terminal.wait_for("only /cart/{n}");
    assert!(screen.contains("checkout") && !screen.contains("usleep"), "{screen}");
}

#[test]
fn a_pause_holds_the_figures_and_loses_nothing() {
    let (terminal, mut processes) = two_processes();
    terminal.press("p");
    let paused = terminal.wait_for("PAUSED");
    // Longer than two intervals.
    obey(&mut processes[0], "function meanwhile() { burn(0.1); } meanwhile(); usleep(1200000);");
    assert_eq!(terminal.screen(), paused);
    terminal.press("p");
    terminal.wait_until("the new function", |screen| names(screen).contains(&"meanwhile"));
}

#[test]
fn a_flamegraph_can_be_saved() {
    let (terminal, _processes) = two_processes();
    terminal.press("w");
    let screen = terminal.wait_for(".svg");
    let name = screen.split_once("Saved ").unwrap().1.trim();
    assert_has(&fs::read_to_string(terminal.files.path(name)).unwrap(), "<title>work (");
}

#[test]
fn a_tiny_terminal_is_survived() {
    let (terminal, _processes) = two_processes();
    terminal.press("Enter");
    for (width, height) in [("1", "1"), ("20", "4")] {
        terminal.tmux(["resize-window", "-x", width, "-y", height]);
        terminal.press("Tab End Tab End Tab");
    }
    terminal.tmux(["resize-window", "-x", "80", "-y", "24"]);
    terminal.wait_until("a full screen", |screen| {
        ["% of a core", "Callers of burn", "Esc back"].iter().all(|text| screen.contains(text))
    });
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let process = idle(&Php::under_test(), "");
    for way in ["q", "C-c", "SIGTERM"] {
        let terminal = top(&format!("-p {}", process.pid()), &[]);
        terminal.wait_for("Waiting for PHP");
        match way {
            "SIGTERM" => kill_process(Pid::from_raw(terminal.pid() as i32).unwrap(), Signal::TERM).unwrap(),
            key => terminal.press(key),
        }
        assert_has(&terminal.assert_restored(0), "Watched ");
    }
}

#[test]
fn it_ends_when_the_terminal_goes() {
    let process = idle(&Php::under_test(), "");
    let terminal = top(&format!("-p {}", process.pid()), &[]);
    terminal.wait_for("q quit");
    let top = procfs::process::Process::new(terminal.pid() as i32).unwrap();
    drop(terminal);
    wait_until("top to end", || !top.is_alive());
}

#[test]
fn the_end_of_a_command_leaves_its_tables_and_its_status() {
    let screen = top("", &Php::under_test().script_words("work.php 0.2 42")).assert_restored(42);
    assert_eq!(names(&screen)[0], "burn");
}

#[test]
fn quitting_interrupts_the_command() {
    let terminal = top("", &Php::under_test().script_words("work.php 100"));
    terminal.wait_for("burn");
    terminal.press("q");
    terminal.assert_restored(128 + 2);
}

#[test]
fn a_command_that_outlives_the_screen_gets_the_keyboard() {
    let terminal = top("--duration 500ms", &Php::under_test().script_words("obey.php"));
    terminal.wait_for("Watched ");
    let threads = procfs::process::Process::new(terminal.pid() as i32).unwrap();
    wait_until("top to stop reading keys", || {
        threads.tasks().unwrap().flatten().all(|thread| thread.stat().is_ok_and(|stat| stat.comm != "keyboard"))
    });
    terminal.press("{exit(7);} Enter");
    terminal.assert_restored(7);
}

#[test]
fn piped_it_prints_plain_tables() {
    let mut top = phpbpf("top -F 1999 --interval 500ms --window 10m --");
    let run = run(top.args(Php::under_test().script_words("split.php 1"))).exited(0);
    assert!(!run.stdout.contains('\x1b') && run.stdout.matches("Hottest function").count() > 1, "{}", run.stdout);

    let last = run.stdout.rsplit_once("split.php: ").unwrap().1;
    let samples: f64 = last.split(' ').next().unwrap().parse().unwrap();
    let spent = numbers(run.stderr.lines().nth(1).unwrap());
    for (name, seconds) in ["half", "third", "fifth"].into_iter().zip(&spent) {
        let (_, total, _) = functions(last).into_iter().find(|row| row.2 == name).unwrap();
        assert_share(last, (total / 100.0 * samples) as u64, samples as u64, seconds / spent[3]);
    }
}
