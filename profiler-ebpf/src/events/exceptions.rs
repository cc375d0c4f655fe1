//! Exceptions. They come from a debug register, so no code is changed.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::layout::OBJECT_CLASS;
use profiler_common::walk::Function;
use profiler_common::wire::{NameKind, RawSite, Tag};

use crate::kernel::current_ids;
use crate::maps::{ENGINES, SAMPLE_SLOT};
use crate::names::NameContext;
use crate::php_thread::PhpThread;
use crate::registers::Registers;
use crate::work::WORK;
use crate::{names, user};

/// At a breakpoint on `zend_throw_exception_internal`.
#[perf_event]
fn on_throw(_: PerfEventContext) -> u32 {
    report_throw();
    0
}

#[inline(always)]
fn report_throw() -> Option<()> {
    let (pid, tid) = current_ids();
    let registers = Registers::current();
    // SAFETY: the helper has no preconditions, and the value is only read.
    let (now, engine) = unsafe { (bpf_ktime_get_ns(), ENGINES.get(pid)?) };
    // With no exception, the call only passes on one that has been thrown.
    let exception =
        Some(registers.first_argument()).filter(|&exception| exception != 0 && registers.ip() == engine.throw)?;
    let php_thread = PhpThread::current(SAMPLE_SLOT, Tag::Throw, pid, tid, now)?;

    // SAFETY: the reference isn't used after the walk begins.
    let work = unsafe { WORK.get(SAMPLE_SLOT) }?;
    // The VM and the JIT both save the opline before they throw, so the line is known even under the JIT.
    let start = &mut work.walk.start;
    start.live_opline = 0;
    start.maybe_jit = 0;
    start.is_opline_hidden = 0;
    // PHP 7 passes a zval.
    let object = if work.walk.layout.version < 800 { user::word(exception) } else { exception };
    let class = user::word(object.wrapping_add(OBJECT_CLASS.into()));
    let context = NameContext::new(pid, &work.walk.layout);
    let name = names::identify(SAMPLE_SLOT, Function::without_code(NameKind::Thrown, 0, class), context);
    work.begin_with(RawSite { name, ..bytemuck::Zeroable::zeroed() });
    php_thread.send_stack()
}
