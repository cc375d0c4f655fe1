//! Which sources a capture has, and what they need between them.

use anyhow::Result;
use profiler_common::extras::wanted;

use crate::bpf::programs::BpfConfig;
use crate::capture::decoder::Decoder;
use crate::capture::extras::ExtrasReader;
use crate::capture::members::Members;
use crate::capture::requests::{RequestRules, ThreadRequests};
use crate::capture::source::{Context, Requirements, Source};
use crate::capture::sources::access::AccessSource;
use crate::capture::sources::alloc::AllocSource;
use crate::capture::sources::cpu::{CpuOptions, CpuSource};
use crate::capture::sources::exceptions::ExceptionSource;
use crate::capture::sources::execs::ExecSource;
use crate::capture::sources::gc::GcSource;
use crate::capture::sources::io::{IoOptions, IoSource};
use crate::capture::sources::requests::{RequestOptions, RequestSource};
use crate::capture::sources::wall::{WallOptions, WallSource};
use crate::capture::stacks::StackBuilder;
use crate::capture::tracker::hooks::WantedHooks;
use crate::capture::{CaptureOptions, Counting, Mode, Sampling, Timing};
use crate::model::Metric;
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
        let mut plan = Self { requirements: Requirements { bpf, hooks: WantedHooks::default() }, sources: Vec::new() };
        match &options.mode {
            Mode::Sample(sampling) => plan.add_sampling(options, sampling)?,
            Mode::Alloc(alloc) => plan.add::<AllocSource>(alloc.clone())?,
            Mode::Access(filter) => {
                plan.add::<CpuSource>(CpuOptions { rate: options.rate, metric: None, native: false })?;
                plan.add::<AccessSource>(filter.clone())?;
            }
        }
        Ok(plan)
    }

    fn add_sampling(&mut self, options: &CaptureOptions, sampling: &Sampling) -> Result<()> {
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
        let ends_calls = matches!(sampling.counting, Counting::Calls(_));
        if is_sampled || sampling.io || sampling.timing.is_some() && ends_calls {
            self.add::<WallSource>(WallOptions {
                period: cpu.period(),
                is_sampled,
                ends_calls,
                times_calls: sampling.io,
            })?;
        }
        if matches!(sampling.counting, Counting::IfCheap | Counting::Always) {
            let is_optional = sampling.counting == Counting::IfCheap;
            self.add::<RequestSource>(RequestOptions { period: cpu.period(), is_optional })?;
        }
        if sampling.exceptions {
            self.add::<ExceptionSource>(())?;
        }
        if sampling.collections {
            self.add::<GcSource>(())?;
        }
        if !self.requirements.hooks.events.is_empty() && !options.target.command.is_empty() {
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
        functions: match sampling.counting {
            Counting::Calls(functions) => functions,
            _ => Vec::new(),
        },
    };
    Decoder::new(
        Members::new(options.target.clone()),
        ThreadRequests::new(rules),
        ExtrasReader::new(sampling.extras),
        StackBuilder::new(sampling.native),
    )
}
