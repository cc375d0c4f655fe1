//! `dump` reads the variables and heap of each build.

use super::common::{Mode, at_the_gate};
use crate::dump::{blocked_in, dump};
use crate::support::{Php, Process, assert_has, phpbpf, run};

#[test]
fn locals_are_what_php_says() {
    for (mode, php) in Mode::interpreted(&Php::under_test()) {
        // The optimiser may drop a variable that is never read.
        let script = at_the_gate(php.set("opcache.optimization_level=0").script_words("builds/locals.php"));
        blocked_in(script.pid(), "fgets");
        let text = run(&mut phpbpf(&format!("dump --locals -p {}", script.pid()))).ok();
        let method = text.lines().skip_while(|line| !line.contains("Order::hold")).skip(1);
        let shown: Vec<_> = method.take_while(|line| !line.contains("<main>")).map(str::trim).collect();
        let said = script.stdout();
        assert_eq!(shown, said.lines().take_while(|&line| line != "at the gate").collect::<Vec<_>>(), "{mode:?}");
        for part in ["fgets #1 = resource#1", "$loop = [1, *RECURSION*]", "$sum = 41"] {
            assert_has(&text, part);
        }
    }
}

#[test]
fn the_heap_is_what_php_says() {
    let php = Php::under_test();
    let mut script = Process::spawn(&mut php.command("obey.php"));
    script.send(
        "$a = str_repeat('x', 9 << 20); $a = str_repeat('y', 3 << 20); \
                 fprintf(STDERR, '%d %d', memory_get_usage(), memory_get_peak_usage());\n",
    );
    script.wait_for_output("done 1");
    blocked_in(script.pid(), "fgets");
    let heap = &dump(&format!("-p {}", script.pid()))["threads"][0]["heap"];
    let said: Vec<u64> = script.stderr().split(' ').map(|number| number.parse().unwrap()).collect();
    // The code that asked has been freed since.
    assert!(heap["size"].as_u64().unwrap().abs_diff(said[0]) < 16 << 10, "{heap} {said:?}");
    assert_eq!(heap["peak"], said[1]);
}
