//! Stopping at `memory_limit` rests on breakpoints, signals and reading the machine code.

use crate::php::features::{Feature, needs};
use crate::snapshot::{assert_caught_at_the_limit, limited, watching};
use crate::support::{Fpm, Php, Scratch, assert_has};

#[test]
fn the_limit_is_caught() {
    assert_caught_at_the_limit(&Php::under_test());
}

/// A stop at one breakpoint or watchpoint must leave the thread's others working.
#[test]
fn a_worker_is_caught_again_after_a_stop() {
    let php = limited(&needs(&[Feature::Fpm]));
    let files = Scratch::default();
    let fpm = Fpm::start(&php, "pm.max_children = 1");
    let catch_twice = |trigger: &str, request: &dyn Fn()| {
        let flags = "--no-snapshot --format json --cooldown 0 --max-snapshots 2";
        let watch = watching(&files, &format!("{trigger} {flags} -p {}", fpm.pid()));
        (0..2).for_each(|_| request());
        assert_eq!(watch.wait().ok().lines().count(), 2, "{trigger}");
    };
    catch_twice("--on-limit", &|| assert_has(&fpm.get_failure("snapshot/hoard.php?limit"), "exhausted"));
    catch_twice("--above 8M", &|| assert_has(&fpm.get("snapshot/hoard.php?fill"), "filled"));
}
