//! `phpbpf doctor`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::capture::sources::alloc;
use crate::capture::sources::cpu::try_loading;
use crate::linux::host;
use crate::model::words::count;
use crate::php::{Finder, Hints};
use crate::target::Target;
use crate::target::survey::survey;

enum Check {
    Good(String),
    /// Capture works, but not fully.
    Limited(String),
    Bad(String),
}

pub fn run() -> Result<ExitCode> {
    let check = |result: Result<()>, good: String| {
        result.map_or_else(|error| Check::Bad(format!("{error:#}")), |()| Check::Good(good))
    };
    let mut checks = vec![
        ("kernel", check(host::kernel(), format!("Linux {} on {}", host::release(), std::env::consts::ARCH))),
        ("BTF", check(host::btf(), host::BTF.to_owned())),
        ("privileges", privileges()),
        ("processes", host::own_proc().map_or_else(|error| Check::Bad(error.to_string()), |()| visibility())),
    ];
    let is_bad = |(_, outcome): &(_, Check)| matches!(outcome, Check::Bad(_));
    if !checks.iter().any(is_bad) {
        checks.push(("BPF", programs()));
        checks.extend(allocations().into_iter().map(|outcome| ("-e alloc", outcome)));
    }
    checks.extend(php()?.into_iter().map(|outcome| ("PHP", outcome)));

    let mut out = io::stdout().lock();
    for (topic, outcome) in &checks {
        let (mark, text) = match outcome {
            Check::Good(text) => ("ok", text),
            Check::Limited(text) => ("note", text),
            Check::Bad(text) => ("FAIL", text),
        };
        writeln!(out, "{mark:4}  {topic:10}  {text}")?;
    }
    if checks.iter().any(is_bad) {
        writeln!(out, "\nphpbpf can't capture here until each FAIL is mended. `report` and `diff` work regardless.")?;
        return Ok(ExitCode::FAILURE);
    }
    writeln!(out, "\nphpbpf can capture here.")?;
    Ok(ExitCode::SUCCESS)
}

fn privileges() -> Check {
    let program = std::env::current_exe().unwrap_or_else(|_| "phpbpf".into());
    let grant =
        format!("`sudo setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search+ep {}`", program.display());
    match host::privileges() {
        Err(error) if rustix::process::geteuid().is_root() => Check::Bad(error.to_string()),
        Err(_) => Check::Bad(format!(
            "capturing needs CAP_BPF and CAP_PERFMON; use sudo, or let all who can run this file profile any process with {grant}"
        )),
        Ok(()) if crate::linux::user::can_read_any_process() => {
            Check::Good("may load BPF and read any process".to_owned())
        }
        Ok(()) => Check::Limited(format!(
            "without CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, other users' PHP may be missed; use sudo, or {grant}"
        )),
    }
}

fn visibility() -> Check {
    match host::pid_namespace() {
        Some(_) => Check::Limited(host::IN_PID_NAMESPACE.to_owned()),
        None => Check::Good("the whole host is visible".to_owned()),
    }
}

fn programs() -> Check {
    let Err(error) = try_loading() else {
        return Check::Good("the programs load, and every CPU has a sampling clock".to_owned());
    };
    Check::Bad(format!("{error} ({})", error.root_cause()))
}

fn allocations() -> Vec<Check> {
    let support = match alloc::support() {
        Ok(support) => support,
        Err(error) => return vec![Check::Limited(format!("allocations can't be traced: {error:#}"))],
    };
    let detach = if support.detaches_quickly {
        Check::Good("allocations can be traced, and the probes detach at once".to_owned())
    } else {
        let slow = "allocations can be traced, but the probes take seconds to detach; --one-in needs Linux 6.6";
        Check::Limited(slow.to_owned())
    };
    let breakpoints = match support.breakpoints {
        Ok(()) => Check::Good("a hardware breakpoint can catch the start of a request".to_owned()),
        Err(error) => Check::Limited(format!("{error}, so only a process that is running can be traced, with --pid")),
    };
    vec![detach, breakpoints]
}

/// One line for each PHP binary that is running, and one for each setting that slows it.
fn php() -> Result<Vec<Check>> {
    let mut binaries = BTreeMap::<String, (u64, Option<String>)>::new();
    let mut remarks = BTreeMap::<(&str, String), u64>::new();
    let mut finder = Finder::quiet();
    for member in survey(&Target::default(), &mut finder)?.members {
        let php = &member.php;
        let (processes, problem) = binaries.entry(php.binary.describe()).or_default();
        *processes += 1;
        match php.binary.engine(php.id).and_then(|engine| php.inspect(engine, Hints::default())) {
            Ok(running) => {
                for remark in member.remarks(&running.engine) {
                    *remarks.entry((remark, php.binary.describe())).or_default() += 1;
                }
            }
            Err(refusal) => *problem = Some(refusal.to_string()),
        }
    }
    if binaries.is_empty() && finder.uninspectable.is_empty() {
        return Ok(vec![Check::Limited("none is running, as far as this user can see".to_owned())]);
    }
    let checks = binaries.into_iter().map(|(binary, (processes, problem))| match problem {
        Some(problem) => Check::Limited(format!("{binary} can't be profiled: {problem}")),
        None => Check::Good(format!("{binary}, {}", count(processes, "process"))),
    });
    let remarks = remarks.into_iter().map(|((remark, binary), processes)| {
        let processes = count(processes, "process");
        Check::Limited(format!("{remark} in {processes} of {binary}, which slows PHP down; `phpbpf ps` shows which"))
    });
    Ok(checks.chain(finder.uninspectable.into_iter().map(Check::Limited)).chain(remarks).collect())
}
