//! Routes in the commands that run on and on.

use rustix::process::Signal;

use super::site::{Site, copy_of};
use crate::requests::stop_after;
use crate::support::{Capture, Folded, Process, Serve, phpbpf, run};

const VISITS: [&str; 3] = ["GET /products/hat", "GET /products/shoe", "GET /api/users/ann/orders"];

#[test]
fn top_has_the_frameworks_routes_and_the_users() {
    let files = copy_of("laravel");
    let site = Site::start(&files.path("app/public"), "");
    let flags = "-F 999 --count-requests --interval 300ms --window 10m --route /api/*";
    let top = Process::spawn(&mut phpbpf(&format!("top {flags} -p {}", site.fpm.pid())));
    top.wait_for_output("Profiling");
    VISITS.into_iter().for_each(|visit| site.send(visit));
    let has_row = |count, route| {
        top.stdout().lines().any(|line| {
            let cells: Vec<_> = line.split_whitespace().collect();
            cells.get(2) == Some(&count) && cells.contains(&route)
        })
    };
    top.wait_until("both routes", || has_row("2", "/products/{slug}") && has_row("1", "/api/*"));
}

#[test]
fn a_capture_that_has_one_register_left_reads_routes_with_it() {
    let files = copy_of("laravel");
    let site = Site::start(&files.path("app/public"), "");
    let [first, second] = [(); 2].map(|()| Capture::start(&format!("-F 999 -p {}", site.fpm.pid())));
    VISITS.repeat(3).into_iter().for_each(|visit| site.send(visit));
    stop_after(first, 9);
    let hashing = second.stop().report("--group-by url").with("password_hash");
    assert!(hashing.total() > 0 && hashing.with("[url /products/{slug}]").total() == hashing.total(), "{hashing}");
}

#[test]
fn the_recordings_of_serve_have_them_with_no_counting() {
    let files = copy_of("laravel");
    let site = Site::start(&files.path("app/public"), "");
    let recordings = files.path("recordings");
    let serve =
        Serve::start(&format!("-e cpu -F 999 --route /api/* --dir {} -p {}", recordings.display(), site.fpm.pid()));
    VISITS.repeat(3).into_iter().for_each(|visit| site.send(visit));
    serve.process.stop(Signal::TERM).exited(0);

    let folded = Folded::parse(&run(phpbpf("report --group-by url --format folded -o -").arg(recordings)).ok());
    let hashing = folded.with("password_hash");
    assert!(hashing.total() > 0 && hashing.with("[url /products/{slug}]").total() == hashing.total(), "{hashing}");
    assert!(folded.with("[url /api/*]").total() > 0, "{folded}");
}
