//! Allocation tracing on kernels that attach probes one by one, on those that attach sets, and on arm64.

use crate::alloc::common::*;
use crate::alloc::results::{assert_malloc_sees_all, without_phps_allocator};
use crate::php::alloc::assert_every_path_is_exact;
use crate::php::features::{Feature, needs};
use crate::support::{Capture, Fpm, Process, assert_has, phpbpf, run};

#[test]
fn a_launched_script_is_exact() {
    assert_every_path_is_exact(&needs(&[Feature::Dynamic]).opcache(false), 30);
}

#[test]
fn malloc_is_traced_in_a_running_process() {
    assert_malloc_sees_all(&mut without_phps_allocator(&needs(&[Feature::Dynamic])));
}

#[test]
fn a_request_is_picked_and_the_report_does_not_wait_for_the_detach() {
    let php = needs(&[Feature::Fpm, Feature::Dynamic]).opcache(false);
    let fpm = Fpm::start(&php, "pm.max_children = 1");
    let get = |uri| fpm.request(0, &php.script("alloc/front.php"), uri);
    assert_has(&get("/"), "clean");
    let worker = fpm.workers()[0];
    // This has breakpoints where requests start and end, which the probes must get on with.
    let _sampling = Capture::start(&format!("-p {}", fpm.pid()));

    let capture = Capture::start(&format!("-e alloc --url /cart --requests 1 -p {}", fpm.pid()));
    let is_slow = capture.process.stderr().contains("stays slow");
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let version: Vec<u32> = release.split('.').take(2).map(|number| number.parse().unwrap()).collect();
    assert!(!is_slow || version[..] < [6, 6][..], "{release}");
    assert_has(&get("/"), "clean");
    let traced = get("/cart");
    capture.process.wait_for_output("Wrote ");
    assert!(!is_slow || has_probes(worker), "the report came only after the detach");
    assert_has(&get("/"), &worker.to_string());
    assert_exact(&capture.wait(), "front.php", last_number(&traced));
    assert!(!has_probes(worker));

    let mut one_in = phpbpf(&format!("record -e alloc --one-in 10 -o /dev/null -p {}", fpm.pid()));
    if is_slow {
        assert_has(&run(&mut one_in).exited(1).stderr, "--one-in needs 6.6");
    } else {
        Process::spawn(&mut one_in).wait_for_output("Profiling");
    }
}
