//! opcache and Xdebug. A setting is a finding however little it is seen to cost.

use crate::analysis::findings::evidence::{Impact, Review, Share};
use crate::analysis::findings::workload::Workload;
use crate::analysis::findings::{Accuracy, Finding, Place};
use crate::model::{FrameKind, Metric, OpcacheState, Pseudo, Settings, StackId, Weight};

/// The state, the finding's id, its title, the setting, and the fix.
const OPCACHE: [(OpcacheState, [&str; 4]); 4] = [
    (
        OpcacheState::NotLoaded,
        [
            "opcache-off",
            "opcache is off, so every request compiles every file",
            "zend_extension=opcache",
            "Install the opcache extension, load it in php.ini with opcache.enable=1, and restart PHP.",
        ],
    ),
    (
        OpcacheState::Disabled,
        [
            "opcache-off",
            "opcache is off, so every request compiles every file",
            "opcache.enable",
            "Set opcache.enable=1 in php.ini and in the pool's configuration, and restart PHP.",
        ],
    ),
    (
        OpcacheState::OutOfMemory,
        [
            "opcache-full",
            "opcache's memory is full, so the files that didn't fit are compiled for every request",
            "opcache.memory_consumption",
            "Raise opcache.memory_consumption, and restart PHP.",
        ],
    ),
    (
        OpcacheState::OutOfKeys,
        [
            "opcache-full",
            "opcache's table of files is full, so those that didn't fit are compiled for every request",
            "opcache.max_accelerated_files",
            "Raise opcache.max_accelerated_files above the number of PHP files, and restart PHP.",
        ],
    ),
];

pub fn opcache(review: &mut Review<'_>) -> Vec<Finding> {
    let mut found = Vec::new();
    for (state, [id, title, setting, fix]) in OPCACHE {
        let compiling = |workload: &Workload| {
            workload.costs.of(Metric::Cpu).filter(|&(stack, _)| is_compiling(review, stack)).collect()
        };
        let Some(impact) = affected(review, Accuracy::Sampled, |own| own.opcache == state, compiling) else { continue };
        let evidence = "PHP's own settings say so. The cost is the CPU time of loading files.".to_owned();
        found.push(impact.finding(id, title.to_owned(), Place::Other(setting.to_owned()), evidence, fix));
        review.explain(&impact);
    }
    found
}

pub fn xdebug(review: &mut Review<'_>) -> Vec<Finding> {
    let cpu = |workload: &Workload| workload.costs.of(Metric::Cpu).collect();
    let finding = |impact: Impact<'_>| {
        let title = "Xdebug is on, which slows every function call".to_owned();
        let evidence = "It has taken over PHP's interpreter. Its own part of the CPU time can't be told from the rest.";
        let fix = "Set xdebug.mode=off, or don't load Xdebug here, and restart PHP.";
        impact.finding("xdebug", title, Place::Other("xdebug.mode".to_owned()), evidence.to_owned(), fix)
    };
    affected(review, Accuracy::AtMost, |own| own.has_xdebug, cpu).map(finding).into_iter().collect()
}

/// The workloads of the processes that have a setting.
fn affected<'a>(
    review: &Review<'a>,
    accuracy: Accuracy,
    has_setting: impl Fn(&Settings) -> bool,
    costs: impl Fn(&Workload) -> Vec<(StackId, Weight)>,
) -> Option<Impact<'a>> {
    let is_set = |process| review.evidence.settings.get(process).is_some_and(&has_setting);
    let workloads = review.evidence.workloads.iter().filter(|workload| workload.processes.iter().any(is_set));
    Impact::new(workloads.map(|workload| Share::new(workload, costs(workload))).collect(), accuracy)
}

/// A request's first file is compiled before there is any frame.
fn is_compiling(review: &Review<'_>, stack: StackId) -> bool {
    let innermost = review.frames(stack).find(|frame| frame.kind != FrameKind::Native);
    innermost.is_some_and(|frame| {
        ["<VM>::ZEND_INCLUDE_OR_EVAL", "spl_autoload", Pseudo::Startup.name()].contains(&&*frame.name)
    })
}
