//! A BPF program that returns at once, on the event that phpbpf uses: the floor for its cost.

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::PerfEvent;
use aya::programs::perf_event::{BreakpointConfig, PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent};
use object::write::{Object, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SectionKind};
use object::{SymbolFlags, SymbolKind, SymbolScope};

use crate::usage::Cpu;

const NAME: &str = "empty";
const CANNOT_ATTACH: &str = "can't attach an empty BPF program; `phpbpf doctor` may say why";

/// Attached until dropped.
pub struct EmptyProgram {
    _loaded: Ebpf,
}

impl EmptyProgram {
    /// To every CPU's clock.
    pub fn attach(rate: u32) -> Result<Self> {
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error)?;
        let scopes = cpus.into_iter().map(|cpu| PerfEventScope::AllProcessesOneCpu { cpu });
        Self::load(PerfEventConfig::Software(SoftwareEvent::CpuClock), SamplePolicy::Frequency(rate.into()), scopes)
            .context(CANNOT_ATTACH)
    }

    /// To a hardware breakpoint in each process, at an address that holds no code.
    pub fn attach_unreached(pids: &[u32]) -> Result<Self> {
        let breakpoint = PerfEventConfig::Breakpoint(BreakpointConfig::Instruction { address: 0x1000 });
        let scopes = pids.iter().map(|&pid| PerfEventScope::OneProcess { pid, cpu: None });
        Self::load(breakpoint, SamplePolicy::Period(1), scopes).context(CANNOT_ATTACH)
    }

    fn load(
        event: PerfEventConfig,
        policy: SamplePolicy,
        scopes: impl Iterator<Item = PerfEventScope>,
    ) -> Result<Self> {
        let mut ebpf = Ebpf::load(&elf()?)?;
        let program = ebpf.program_mut(NAME).context("the object has no program")?;
        let program: &mut PerfEvent = program.try_into()?;
        program.load()?;
        for scope in scopes {
            program.attach(event, scope, policy, false)?;
        }
        Ok(Self { _loaded: ebpf })
    }

    /// The program's run time. It has no user-space part.
    pub fn cpu(&self) -> Result<Cpu> {
        let Cpu { bpf, bpf_runs, .. } = Cpu::of(std::process::id())?;
        Ok(Cpu { bpf, bpf_runs, ..Cpu::default() })
    }
}

/// Two instructions don't warrant a BPF toolchain, so the object file is put together here.
fn elf() -> Result<Vec<u8>> {
    const SET_RESULT_TO_ZERO: [u8; 8] = [0xb7, 0, 0, 0, 0, 0, 0, 0];
    const EXIT: [u8; 8] = [0x95, 0, 0, 0, 0, 0, 0, 0];
    let code = [SET_RESULT_TO_ZERO, EXIT].concat();

    let mut object = Object::new(BinaryFormat::Elf, Architecture::Bpf, Endianness::default());
    let section = object.add_section(Vec::new(), b"perf_event".to_vec(), SectionKind::Text);
    let value = object.append_section_data(section, &code, 8);
    object.add_symbol(Symbol {
        name: NAME.into(),
        value,
        size: code.len() as u64,
        kind: SymbolKind::Text,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    });
    Ok(object.write()?)
}
