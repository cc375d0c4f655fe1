//! What PHP is short of: CPU, workers or memory.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::analysis::findings::evidence::{Impact, LEAST_SHARE, Review, Share};
use crate::analysis::findings::workload::Workload;
use crate::analysis::findings::{Accuracy, Finding, Place};
use crate::model::words::{count, human_length, percent};
use crate::model::{Metric, Process, StackId, Text, Unit, Weight};

/// Waiting for a CPU is put down to the host if that had none free for this share of the recording, or if the waiting
/// is this share of a route's time.
const BUSY: f64 = 0.25;

pub fn cpu(review: &mut Review<'_>) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut rest: Vec<_> = review.evidence.workloads.iter().collect();
    for ((_, quota), (process, stopped)) in throttled_groups(review) {
        let inside: Vec<_> =
            rest.extract_if(.., |workload| runs_in(review, workload, |own| is_beside(own, process))).collect();
        match throttling(review, &inside, stopped) {
            Some(impact) => {
                let cpus = f64::from(quota) / 1000.0;
                let title =
                    format!("A CPU quota keeps stopping PHP{}", whereabouts(&process.pool, process.container_label()));
                let evidence =
                    format!("Its cgroup may use {cpus} CPUs, and was throttled for {}.", human_length(stopped));
                let fix = "Raise the CPU limit of the container or the service, or use less CPU a request.";
                let place = Place::Other("the cgroup's CPU limit (cpu.max)".to_owned());
                found.push(impact.finding("cpu-throttled", title, place, evidence, fix));
            }
            None => rest.extend(inside),
        }
    }

    let (busy, cpus) = review.evidence.busy_host;
    let was_busy = !busy.is_zero() && busy >= review.evidence.duration.mul_f64(BUSY);
    let least = if was_busy { LEAST_SHARE } else { BUSY };
    let shares =
        rest.iter().map(|workload| queued(review, workload)).filter(|share| share.reaches(least, Accuracy::Sampled));
    found.extend(Impact::new(shares.collect(), Accuracy::Sampled).map(|impact| {
        let (title, evidence) = match was_busy {
            true => {
                let share = percent_of(busy, review.evidence.duration);
                (
                    "The host has no free CPU",
                    format!("Its {} had no time to spare for {share}.", count(cpus.into(), "CPU")),
                )
            }
            false => {
                ("PHP waits for a CPU", "It was ready to run, and the CPUs that it may use were taken.".to_owned())
            }
        };
        let fix = "Add CPUs, move other work off them, or use less CPU a request; more workers won't help.";
        impact.finding("no-free-cpu", title.to_owned(), Place::Other("the host".to_owned()), evidence, fix)
    }));
    found
}

/// For each pool or container and each of its quotas: one of its processes, and for how long it was stopped.
fn throttled_groups<'a>(review: &Review<'a>) -> BTreeMap<([&'a Text; 2], u32), (&'a Process, Duration)> {
    let mut groups = BTreeMap::new();
    for (&(process, quota), &stopped) in &review.evidence.throttled {
        let process = &review.names.processes[process];
        let (_, total) =
            groups.entry(([&process.container, &process.pool], quota)).or_insert((process, Duration::ZERO));
        *total = total.saturating_add(stopped);
    }
    groups
}

/// The kernel's total for the cgroup bounds the cost where waits weren't recorded.
fn throttling<'a>(review: &Review<'a>, inside: &[&'a Workload], stopped: Duration) -> Option<Impact<'a>> {
    let whole = inside.iter().fold(0u64, |sum, workload| sum.saturating_add(workload.time));
    let part = (stopped.as_nanos() as f64 / whole.max(1) as f64).min(1.0);
    if stopped < review.evidence.duration.mul_f64(LEAST_SHARE) && part < LEAST_SHARE {
        return None;
    }
    if inside.iter().any(|workload| workload.recorded.waits) {
        let shares = inside.iter().map(|workload| queued(review, workload));
        return Impact::new(
            shares.filter(|share| share.reaches(LEAST_SHARE, Accuracy::Sampled)).collect(),
            Accuracy::Sampled,
        );
    }
    let idle = |workload: &&'a Workload| {
        let value = workload.time.saturating_sub(workload.costs.total(Metric::Cpu).value);
        Share::new(workload, vec![(StackId::EMPTY, Weight { value, count: 0 })])
    };
    Impact::new(
        inside.iter().map(idle).filter(|share| share.reaches(LEAST_SHARE, Accuracy::AtMost)).collect(),
        Accuracy::AtMost,
    )
}

fn queued<'a>(review: &Review<'a>, workload: &'a Workload) -> Share<'a> {
    Share::new(workload, workload.queued(review.names).collect())
}

pub fn workers(review: &mut Review<'_>) -> Vec<Finding> {
    let duration = review.evidence.duration;
    let pools = review
        .evidence
        .full_pools
        .iter()
        .filter(|full| !full.time.is_zero() && full.time >= duration.mul_f64(LEAST_SHARE));
    let findings = pools.filter_map(|full| {
        let is_worker =
            |process: &Process| process.pool == full.worker.pool && process.container == full.worker.container;
        let mut served: Vec<_> =
            review.evidence.workloads.iter().filter(|workload| runs_in(review, workload, is_worker)).collect();
        served.sort_by_key(|workload| std::cmp::Reverse(workload.time));
        let workers = count(full.workers.into(), "worker");
        (!served.is_empty()).then(|| Finding {
            id: "no-free-worker",
            title: format!("There is no free worker{}", whereabouts(&full.worker.pool, full.worker.container_label())),
            cost: None,
            routes: served.iter().map(|workload| workload.work.clone()).collect(),
            place: Place::Other("pm.max_children".to_owned()),
            metric: None,
            evidence: format!(
                "With {workers} busy, it had none free for {}. A request that came then waited where PHP can't see it.",
                percent_of(full.time, duration)
            ),
            fix: "Shorten these requests, or raise pm.max_children if the host has CPU and memory to spare.".to_owned(),
        })
    });
    findings.collect()
}

pub fn memory(review: &mut Review<'_>) -> Vec<Finding> {
    let near = review.evidence.workloads.iter().filter(|workload| workload.near_limit > 0);
    let findings = near.map(|Workload { work, runs, near_limit, nearest: (peak, limit), .. }| Finding {
        id: "near-memory-limit",
        title: format!("{work} comes close to memory_limit"),
        cost: None,
        routes: vec![work.clone()],
        place: Place::Other("memory_limit".to_owned()),
        metric: None,
        evidence: format!(
            "{near_limit} of {} came near it. The nearest used {} of {}.",
            count(*runs, "request"),
            Unit::Bytes.human(*peak),
            Unit::Bytes.human(*limit)
        ),
        fix: "See what holds the memory with `phpbpf record -e alloc --metric peak`, or raise memory_limit.".to_owned(),
    });
    findings.collect()
}

fn runs_in(review: &Review<'_>, workload: &Workload, is_one: impl Fn(&Process) -> bool) -> bool {
    workload.processes.iter().any(|&process| is_one(&review.names.processes[process]))
}

/// Whether two processes are sure to share a cgroup, as far as a recording shows.
fn is_beside(one: &Process, other: &Process) -> bool {
    one.container == other.container && one.pool == other.pool && one.name == other.name
}

/// " in pool www of container 3f2a"
fn whereabouts(pool: &Text, container: &Text) -> String {
    match (pool.is_empty(), container.is_empty()) {
        (true, true) => String::new(),
        (true, false) => format!(" in container {container}"),
        (false, true) => format!(" in pool {pool}"),
        (false, false) => format!(" in pool {pool} of container {container}"),
    }
}

fn percent_of(part: Duration, whole: Duration) -> String {
    format!("{:.0}% of the recording", percent(part.as_micros() as u64, whole.as_micros() as u64).min(100.0))
}
