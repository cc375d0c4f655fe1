//! `/metrics`, in Prometheus's text format. Any user on the host can read it, so it has counts and no names.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use procfs::process::Process;
use rustix::time::{ClockId, clock_gettime};

use super::HeapProfiler;
use super::push::{self, Protocol};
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
    fn pushes(&mut self, receivers: &[(Protocol, push::PushStats)]) {
        let mut each = |name: &str, help: &str, value: fn(&push::PushStats) -> u64| {
            let series =
                receivers.iter().map(|(to, counts)| (format!(r#"{{receiver="{}"}}"#, to.name()), value(counts)));
            self.family(name, help, series);
        };
        each("phpbpf_push_sent_total", "Profiles that a receiver acknowledged.", |counts| counts.sent);
        each("phpbpf_push_queued", "Profiles that wait or are being sent.", |counts| counts.queued);
        each("phpbpf_push_retries_total", "Attempts after a profile's first.", |counts| counts.retries);
        each("phpbpf_push_dropped_samples_total", "Samples in dropped profiles.", |counts| counts.dropped_samples);
        let dropped = receivers.iter().flat_map(|(to, counts)| {
            counts.dropped().map(|(reason, n)| (format!(r#"{{receiver="{}",reason="{reason}"}}"#, to.name()), n))
        });
        self.family("phpbpf_push_dropped_total", "Profiles that were given up.", dropped);
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }

    /// Each series has its labels, in braces.
    fn family(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (String, impl Display)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, value) in series {
            let _ = writeln!(self.0, "{name}{labels} {value}");
        }
    }
}

/// What the sampling loop has done.
#[derive(Clone, Default)]
pub struct SamplingStats {
    pub samples: u64,
    pub losses: Losses,
    pub program_time: Duration,
    /// Its size, and its failures.
    pub archive: Option<(u64, u64)>,
    pub pushes: Vec<(Protocol, push::PushStats)>,
}
