//! Formats that are known, but from which no stacks can be drawn.

use memchr::memmem::find;

use super::lines;

const CALLGRIND: &str = "it is a callgrind file, as Xdebug writes, which has the cost of each caller and callee but \
    no whole stacks; open it in KCachegrind, or have the profiler write folded stacks or pprof";
const XHPROF: &str = "it is an XHProf profile, which has the cost of each caller and callee but no whole stacks; \
    open it in XHProf's own viewer, or record again with `phpbpf record`";
const SPX_EVENTS: &str = "it is an SPX report, a log of calls whose columns are named only in another file; \
    open it in SPX's web interface, or record again with `phpbpf record`";
const SPX_SUMMARY: &str = "it is SPX's summary of a run, which has totals but no stacks; \
    open the run in SPX's web interface, or record again with `phpbpf record`";

/// The format's name, why it can't be read, and what to do.
pub fn objection(head: &[u8]) -> Option<&'static str> {
    let first_lines = || lines::of(head).filter(|line| !line.is_empty()).take(100);
    let has_line = |start: &[u8]| first_lines().any(|line| line.starts_with(start));
    let has = |text: &[u8]| find(head, text).is_some();
    let first = first_lines().next()?;
    let is_data = first.starts_with(b"{\"") || first == b"{" || first.starts_with(b"a:") && has(b":{s:");

    if first == b"# callgrind format" || has_line(b"events:") && (has_line(b"fn=") || has_line(b"fl=")) {
        Some(CALLGRIND)
    } else if is_data && has(b"\"ct\"") && has(b"\"wt\"") && (has(b"==>") || has(b"main()")) {
        Some(XHPROF)
    } else if first == b"[events]" {
        Some(SPX_EVENTS)
    } else if has_line(b"*** SPX Report ***") || is_data && has(b"\"enabled_metrics\"") {
        Some(SPX_SUMMARY)
    } else {
        None
    }
}
