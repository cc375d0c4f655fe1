//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use procfs::process::Process;
use rustix::time::{ClockId, clock_gettime};

use super::HeapProfiler;
use super::push::{self, Protocol};
use super::requests::{BUCKETS, RequestTotals, RouteTotals};
use crate::model::{Loss, Losses};

/// These are shown from the start, so that an alert sees the first of each.
const USUAL_LOSSES: [Loss; 6] =
    [Loss::Incomplete, Loss::Truncated, Loss::RingFull, Loss::NameMissing, Loss::BeforeAttach, Loss::TableFull];

pub fn render(counts: &SamplingStats, heap: Option<&HeapProfiler>) -> String {
    let mut page = Page(String::new());

    let version = format!(r#"{{version="{}"}}"#, env!("CARGO_PKG_VERSION"));
    page.family("phpbpf_build_info", "The version of phpbpf.", [(version, 1)]);
    page.one("phpbpf_samples_total", "Samples of PHP that were kept.", counts.samples);
    let losses: BTreeMap<_, _> = USUAL_LOSSES.map(|loss| (loss, 0)).into_iter().chain(counts.losses.iter()).collect();
    let losses = losses.into_iter().map(|(loss, n)| (format!(r#"{{reason="{loss}"}}"#), n));
    page.family("phpbpf_losses_total", "Samples that were lost, cut or left out.", losses);

    page.requests(&counts.requests);
    page.services(&counts.requests);

    if let Some((size, failures)) = counts.archive {
        page.one("phpbpf_recordings_bytes", "The size of the recordings in --dir.", size);
        page.one("phpbpf_recording_failures_total", "Attempts to write to --dir that failed.", failures);
    }
    if !counts.pushes.is_empty() {
        page.pushes(&counts.pushes);
    }
    if let Some(heap) = heap {
        let (whole, cut) = heap.traces();
        let traces = [("whole", whole), ("cut", cut)].map(|(result, n)| (format!(r#"{{result="{result}"}}"#), n));
        page.family("phpbpf_alloc_traces_total", "Requests whose allocations were traced.", traces);
        let spent = heap.budget.account().spent().as_secs_f64();
        page.one("phpbpf_alloc_traced_seconds_total", "Time charged to --alloc-budget.", spent);
    }

    if !counts.program_time.is_zero() {
        let seconds = counts.program_time.as_secs_f64();
        page.one("phpbpf_bpf_cpu_seconds_total", "CPU time of the sampling programs in the kernel.", seconds);
    }
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    page.one("process_cpu_seconds_total", "CPU time of phpbpf itself.", cpu.as_secs_f64());
    if let Ok(memory) = Process::myself().and_then(|me| me.statm()) {
        page.one("process_resident_memory_bytes", "Its resident memory.", memory.resident * procfs::page_size());
    }
    page.0
}

struct Page(String);

impl Page {
    fn requests(&mut self, totals: &RequestTotals) {
        let routes = || {
            totals.routes.iter().map(|([pool, method, route], totals)| {
                (vec![("pool", &**pool), ("method", &**method), ("route", &**route)], totals)
            })
        };
        let by_status = routes().flat_map(|(route, totals)| {
            totals.by_status.iter().map(move |(&class, count)| {
                let status = if class == 0 { "none".to_owned() } else { format!("{class}xx") };
                (labels(&[&route[..], &[("status", &status)]].concat()), count)
            })
        });
        self.family("phpbpf_requests_total", "Requests that have ended.", by_status);
        let errors = routes().map(|(route, totals)| (labels(&route), totals.errors));
        self.family("phpbpf_request_errors_total", "Those that died, or had a status of 500 or more.", errors);

        const NAME: &str = "phpbpf_request_duration_seconds";
        self.heading(NAME, "How long requests took, up to their response.", "histogram");
        for (route, totals @ RouteTotals { within, time, .. }) in routes() {
            let bounds = BUCKETS.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
            for (bound, count) in bounds.zip(within.iter().copied().chain([totals.count()])) {
                let _ = writeln!(self.0, "{NAME}_bucket{} {count}", labels(&[&route[..], &[("le", &bound)]].concat()));
            }
            let route = labels(&route);
            let _ =
                writeln!(self.0, "{NAME}_sum{route} {}\n{NAME}_count{route} {}", time.as_secs_f64(), totals.count());
        }
        let pools = totals.full_pools.iter().map(|(pool, time)| (labels(&[("pool", pool)]), time.as_secs_f64()));
        self.family("phpbpf_pool_full_seconds_total", "Time in which a pool had no free worker.", pools);
    }

    fn services(&mut self, totals: &RequestTotals) {
        let services = || {
            totals.services.iter().flat_map(|(kind, services)| {
                services
                    .iter()
                    .map(|(name, totals)| (labels(&[("kind", &kind.to_string()), ("service", name)]), totals))
            })
        };
        let times = services().map(|(service, totals)| (service, totals.time.as_secs_f64()));
        self.family("phpbpf_service_seconds_total", "Time in calls to other servers.", times);
        let calls = services().filter_map(|(service, totals)| Some((service, totals.calls?)));
        self.family("phpbpf_service_calls_total", "Calls to other servers.", calls);
    }

    fn pushes(&mut self, receivers: &[(Protocol, push::PushStats)]) {
        let mut each = |name: &str, help: &str, value: fn(&push::PushStats) -> u64| {
            let series =
                receivers.iter().map(|(to, counts)| (format!(r#"{{receiver="{}"}}"#, to.name()), value(counts)));
            self.family(name, help, series);
        };
        each("phpbpf_push_sent_total", "Profiles or traces that a receiver acknowledged.", |counts| counts.sent);
        each("phpbpf_push_queued", "Those that wait or are being sent.", |counts| counts.queued);
        each("phpbpf_push_retries_total", "Attempts after the first.", |counts| counts.retries);
        each("phpbpf_push_dropped_samples_total", "Samples in dropped profiles.", |counts| counts.dropped_samples);
        let dropped = receivers.iter().flat_map(|(to, counts)| {
            counts.dropped().map(|(reason, n)| (format!(r#"{{receiver="{}",reason="{reason}"}}"#, to.name()), n))
        });
        self.family("phpbpf_push_dropped_total", "Profiles or traces that were given up.", dropped);
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }

    /// Each series has its labels, in braces.
    fn family(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (String, impl Display)>) {
        self.heading(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
        for (labels, value) in series {
            let _ = writeln!(self.0, "{name}{labels} {value}");
        }
    }

    fn heading(&mut self, name: &str, help: &str, kind: &str) {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }
}

/// To Prometheus, an empty label is no label. No value has a line break, since each is [`Text`](crate::model::Text).
fn labels(pairs: &[(&str, &str)]) -> String {
    let pair =
        |(name, value): &(&str, &str)| format!(r#"{name}="{}""#, value.replace('\\', r"\\").replace('"', r#"\""#));
    let pairs: Vec<_> = pairs.iter().filter(|(_, value)| !value.is_empty()).map(pair).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

/// What the sampling loop has done.
#[derive(Clone, Default)]
pub struct SamplingStats {
    pub samples: u64,
    pub losses: Losses,
    pub requests: RequestTotals,
    pub program_time: Duration,
    /// Its size, and its failures.
    pub archive: Option<(u64, u64)>,
    pub pushes: Vec<(Protocol, push::PushStats)>,
}
