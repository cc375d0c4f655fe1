//! `phpbpf doctor`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::bpf::programs::try_loading;
use crate::capture::sources::alloc;
use crate::linux::host;
use crate::model::words::count;
use crate::php::{Finder, Hints};
use crate::target::Target;
use crate::target::survey::survey;

/// Check what this kernel and user can do, and say how to get the rest
#[derive(Debug, clap::Args)]
#[group(id = "doctor")]
pub struct Args {}

enum Finding {
    Good(String),
    /// Capture works, but not fully.
    Limited(String),
    Bad(String),
}

pub fn run(_: &Args) -> Result<ExitCode> {
    let check = |result: Result<()>, good: String| {
        result.map_or_else(|error| Finding::Bad(format!("{error:#}")), |()| Finding::Good(good))
    };
    let mut findings = vec![
        ("kernel", check(host::kernel(), format!("Linux {} on {}", host::release(), std::env::consts::ARCH))),
        ("BTF", check(host::btf(), host::BTF.to_owned())),
        ("privileges", privileges()),
        ("processes", host::own_proc().map_or_else(|error| Finding::Bad(error.to_string()), |()| visibility())),
    ];
    let is_bad = |(_, finding): &(_, Finding)| matches!(finding, Finding::Bad(_));
    if !findings.iter().any(is_bad) {
        findings.push(("BPF", programs()));
        findings.extend(allocations().into_iter().map(|finding| ("-e alloc", finding)));
    }
    findings.extend(php()?.into_iter().map(|finding| ("PHP", finding)));

    let mut out = io::stdout().lock();
    for (topic, finding) in &findings {
        let (mark, text) = match finding {
            Finding::Good(text) => ("ok", text),
            Finding::Limited(text) => ("note", text),
            Finding::Bad(text) => ("FAIL", text),
        };
        writeln!(out, "{mark:4}  {topic:10}  {text}")?;
    }
    if findings.iter().any(is_bad) {
        writeln!(out, "\nphpbpf can't capture here until each FAIL is mended. `report` and `diff` work regardless.")?;
        return Ok(ExitCode::FAILURE);
    }
    writeln!(out, "\nphpbpf can capture here.")?;
    Ok(ExitCode::SUCCESS)
}

fn privileges() -> Finding {
    let program = std::env::current_exe().unwrap_or_else(|_| "phpbpf".into());
    let grant =
        format!("`sudo setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search+ep {}`", program.display());
    match host::privileges() {
        Err(error) if rustix::process::geteuid().is_root() => Finding::Bad(error.to_string()),
        Err(_) => Finding::Bad(format!(
            "capturing needs CAP_BPF and CAP_PERFMON; use sudo, or let all who can run this file profile any process with {grant}"
        )),
        Ok(()) if crate::linux::user::can_read_any_process() => {
            Finding::Good("may load BPF and read any process".to_owned())
        }
        Ok(()) => Finding::Limited(format!(
            "without CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, other users' PHP may be missed; use sudo, or {grant}"
        )),
    }
}

fn visibility() -> Finding {
    match host::pid_namespace() {
        Some(_) => Finding::Limited(host::IN_PID_NAMESPACE.to_owned()),
        None => Finding::Good("the whole host is visible".to_owned()),
    }
}

fn programs() -> Finding {
    let Err(error) = try_loading() else {
        return Finding::Good("the programs load, and every CPU has a sampling clock".to_owned());
    };
    let lockdown = std::fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    let hint = if lockdown.contains("[confidentiality]") {
        "the kernel is in lockdown, which forbids reading its memory; boot with lockdown=integrity"
    } else {
        host::perf_restriction().unwrap_or("seccomp, SELinux or AppArmor may be denying bpf() or perf_event_open()")
    };
    Finding::Bad(format!("{hint}: {}", error.root_cause()))
}

fn allocations() -> Vec<Finding> {
    let support = match alloc::support() {
        Ok(support) => support,
        Err(error) => return vec![Finding::Limited(format!("allocations can't be traced: {error:#}"))],
    };
    let detach = if support.detaches_quickly {
        Finding::Good("allocations can be traced, and the probes detach at once".to_owned())
    } else {
        let slow = "allocations can be traced, but the probes take seconds to detach; --one-in needs Linux 6.6";
        Finding::Limited(slow.to_owned())
    };
    let breakpoints = match support.breakpoints {
        Ok(()) => Finding::Good("a hardware breakpoint can catch the start of a request".to_owned()),
        Err(error) => Finding::Limited(format!("{error}, so only a process that is running can be traced, with --pid")),
    };
    vec![detach, breakpoints]
}

/// One line for each PHP binary that is running.
fn php() -> Result<Vec<Finding>> {
    let mut binaries = BTreeMap::<String, (u64, Option<String>)>::new();
    for member in survey(&Target::default(), &mut Finder::default())?.members {
        let php = &member.php;
        let (processes, problem) = binaries.entry(php.binary.describe()).or_default();
        *processes += 1;
        if let Err(refusal) = php.binary.engine(php.id).and_then(|engine| php.inspect(engine, Hints::default())) {
            *problem = Some(refusal.to_string());
        }
    }
    if binaries.is_empty() {
        return Ok(vec![Finding::Limited("none is running, as far as this user can see".to_owned())]);
    }
    let findings = binaries.into_iter().map(|(binary, (processes, problem))| match problem {
        Some(problem) => Finding::Limited(format!("{binary} can't be profiled: {problem}")),
        None => Finding::Good(format!("{binary}, {}", count(processes, "process"))),
    });
    Ok(findings.collect())
}
