//! Which sources a capture has, and what they need between them.

use std::ffi::OsString;

use anyhow::Result;
use profiler_common::extras::wanted;

use crate::bpf::programs::BpfConfig;
use crate::capture::decoder::{Decoder, Namer};
use crate::capture::extras::ExtrasReader;
use crate::capture::members::Members;
use crate::capture::requests::{RequestRules, ThreadRequests};
use crate::capture::source::{Context, Requirements, Source};
use crate::capture::sources::access::AccessSource;
use crate::capture::sources::conditions::ConditionSource;
use crate::capture::sources::cpu::{CpuOptions, CpuSource};
use crate::capture::sources::exceptions::ExceptionSource;
use crate::capture::sources::execs::ExecSource;
use crate::capture::sources::gc::GcSource;
use crate::capture::sources::io::{IoOptions, IoSource};
use crate::capture::sources::jobs::{JobOptions, JobSource};
use crate::capture::sources::pools::PoolSource;
use crate::capture::sources::requests::{RequestOptions, RequestSource};
use crate::capture::sources::scripts::ScriptSource;
use crate::capture::sources::tracing::TracingSource;
use crate::capture::sources::wall::{WallOptions, WallSource};
use crate::capture::stacks::StackBuilder;
use crate::capture::tracker::hooks::WantedHooks;
use crate::capture::{CaptureOptions, Counting, Mode, Sampling, Timing};
use crate::model::Metric;
use crate::php::marks::Marks;
use crate::php::workers;
use crate::target::survey::TargetProcess;

type Attach = Box<dyn FnOnce(&[TargetProcess], &mut Context) -> Result<Box<dyn Source>>>;

pub struct SourcePlan {
    pub requirements: Requirements,
    sources: Vec<Attach>,
}

impl SourcePlan {
    pub fn new(options: &CaptureOptions) -> Result<Self> {
        let mut bpf = BpfConfig::new(options.depth, options.target.is_process_tree());
        if !options.query_keys.is_empty() {
            bpf.settings.extras |= wanted::WHOLE_URL;
        }
        let marks = marks(options);
        bpf.marks = marks.functions.iter().map(|marked| marked.mark).collect();
        bpf.steps = marks.trees.steps;
        let mut plan = Self { requirements: Requirements { bpf, hooks: WantedHooks::default() }, sources: Vec::new() };
        match &options.mode {
            Mode::Sample(sampling) => plan.add_sampling(options, sampling)?,
            Mode::Trace(tracing) => plan.add::<TracingSource>(tracing.clone())?,
            Mode::Access(filter) => {
                plan.add::<CpuSource>(CpuOptions { rate: options.rate, metric: None, native: false })?;
                plan.add::<AccessSource>(filter.clone())?;
            }
        }
        Ok(plan)
    }

    fn add_sampling(&mut self, options: &CaptureOptions, sampling: &Sampling) -> Result<()> {
        if sampling.trace_parents {
            self.requirements.bpf.settings.extras |= wanted::TRACE_PARENT;
        }
        if let Some(extras) = &sampling.extras {
            extras.require(&mut self.requirements.bpf);
        }
        let metric = sampling.timing.map(|timing| match timing {
            Timing::Cpu => Metric::Cpu,
            Timing::Wall => Metric::Wall,
        });
        let cpu = CpuOptions { rate: options.rate, metric, native: sampling.native };
        self.add::<CpuSource>(cpu)?;

        if sampling.io {
            self.add::<IoSource>(IoOptions { period: cpu.period() })?;
        }
        let is_sampled = sampling.timing == Some(Timing::Wall);
        if is_sampled || sampling.io {
            self.add::<WallSource>(WallOptions { period: cpu.period(), is_sampled })?;
        }
        let jobs_only = !sampling.jobs.functions.is_empty();
        self.requirements.bpf.settings.jobs_only = jobs_only.into();
        if sampling.counting != Counting::Never && !jobs_only {
            let is_optional = sampling.counting == Counting::IfCheap;
            let only_routes = sampling.counting == Counting::OnlyRoutes;
            self.add::<RequestSource>(RequestOptions { period: cpu.period(), is_optional, only_routes })?;
            if !only_routes {
                self.add::<PoolSource>(())?;
            }
        }
        let counts = sampling.counting == Counting::Always;
        let command = &options.target.command;
        let is_worker =
            |word: &OsString| workers::ALL.iter().any(|worker| worker.commands.iter().any(|own| word == own));
        let holds_command = counts && !command.is_empty() && (jobs_only || command.iter().any(is_worker));
        if counts {
            self.add::<JobSource>(JobOptions { holds_command })?;
        }
        self.add::<ConditionSource>(())?;
        if sampling.script_ends {
            self.add::<ScriptSource>(())?;
        }
        if sampling.exceptions {
            self.add::<ExceptionSource>(())?;
        }
        if sampling.collections {
            self.add::<GcSource>(())?;
        }
        if !self.requirements.hooks.events.is_empty() && !command.is_empty() && !holds_command {
            self.add::<ExecSource>(())?;
        }
        Ok(())
    }

    fn add<S: Source<Options: 'static>>(&mut self, options: S::Options) -> Result<()> {
        S::require(&options, &mut self.requirements)?;
        self.sources.push(Box::new(|members, context| Ok(Box::new(S::attach(options, members, context)?))));
        Ok(())
    }

    pub fn attach(self, members: &[TargetProcess], context: &mut Context) -> Result<()> {
        for attach in self.sources {
            let source = attach(members, context)?;
            context.sources.push(source);
        }
        Ok(())
    }
}

pub fn decoder(options: &CaptureOptions) -> Decoder {
    let sampling = options.sampling().cloned().unwrap_or_default();
    let rules = RequestRules {
        urls: options.urls.clone(),
        query_keys: options.query_keys.clone(),
        limit: sampling.requests,
        jobs_only: !sampling.jobs.functions.is_empty(),
    };
    Decoder::new(
        Members::new(options.target.clone()),
        ThreadRequests::new(rules),
        Namer::new(marks(options), sampling.trace_parents),
        ExtrasReader::new(sampling.extras),
        StackBuilder::new(sampling.native),
    )
}

fn marks(options: &CaptureOptions) -> Marks {
    let Sampling { jobs, trace_parents, .. } = options.sampling().cloned().unwrap_or_default();
    Marks::new(&jobs, trace_parents)
}
