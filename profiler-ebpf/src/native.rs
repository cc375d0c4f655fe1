//! Copies what user space needs to unwind the C stack, and takes the kernel's own stack.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_get_stack};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, LruHashMap};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::native::{MAX_KERNEL_FRAMES, MAX_STACK, NativeStack, SpaceKey};
use profiler_common::wire::Tag;
use profiler_common::words::at_most;

use crate::kernel::Task;
use crate::maps::{ENGINES, prefix, send, send_now};
use crate::registers::Registers;
use crate::user;

const PAGE: usize = 4096;

#[repr(C)]
struct NativeStackBuffer {
    header: NativeStack,
    stack: [u8; MAX_STACK],
}

/// By CPU, since a per-CPU map holds no value this large. User space sets its size.
#[map]
static NATIVE_STACK: Array<NativeStackBuffer> = Array::with_max_entries(1, 0);

/// The address spaces that user space has been woken for. It sets the size.
#[map]
static SPACES: LruHashMap<SpaceKey, u8> = LruHashMap::with_max_entries(1, 0);

/// # Safety
///
/// The reference must not be used once another has been taken.
#[inline(always)]
unsafe fn record() -> Option<&'static mut NativeStackBuffer> {
    // SAFETY: the entry is this CPU's own, and one sample can't interrupt another.
    unsafe { NATIVE_STACK.get_ptr_mut(bpf_get_smp_processor_id()).map(|record| &mut *record) }
}

/// If the ring has no room, user space notices that the sample comes alone.
#[inline(always)]
pub fn send_native_stack(ctx: &PerfEventContext, pid: u32, tid: u32, time: u64) {
    // SAFETY: the reference isn't used after the call below.
    let Some(NativeStackBuffer { header, .. }) = (unsafe { record() }) else { return };
    header.tag = Tag::NativeStack;
    header.pid = pid;
    header.tid = tid;
    header.time = time;
    // SAFETY: the helper writes only within the array.
    let bytes =
        unsafe { bpf_get_stack(ctx.as_ptr(), header.kernel.as_mut_ptr().cast(), 8 * MAX_KERNEL_FRAMES as u32, 0) };
    header.kernel_frames = bytes.max(0) as u32 / 8;
    complete_native_stack();
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn complete_native_stack() -> u32 {
    // SAFETY: the reference is taken again after the calls that take their own.
    let Some(NativeStackBuffer { header, .. }) = (unsafe { record() }) else { return 0 };
    let registers = Registers::current();
    header.ip = registers.ip();
    header.sp = registers.sp();
    header.frame_pointer = registers.frame_pointer();
    header.link = registers.link();
    // SAFETY: the value is only copied.
    let engine = unsafe { ENGINES.get(header.pid) };
    (header.interpreter, header.interpreter_size) =
        engine.map_or((0, 0), |engine| (engine.interpreter, engine.interpreter_size.into()));
    header.space.start_code = 0;
    if let Some(mm) = Task::current().mm() {
        header.space = SpaceKey {
            start_code: mm.start_code(),
            arguments: mm.command_line().0,
            executable_pages: mm.executable_pages(),
            executable: mm.executable(),
        };
    }

    let mut copied = 0;
    for _ in 0..MAX_STACK / PAGE {
        match copy_stack_page(copied) {
            0 => break,
            length => copied += length,
        }
    }

    // SAFETY: no other user of the map is called from here on.
    let Some(record) = (unsafe { record() }) else { return 0 };
    let bytes = prefix(record, size_of::<NativeStack>() + copied as usize);
    let space = &record.header.space;
    if SPACES.get_ptr(space).is_some() {
        send(bytes);
    } else if send_now(bytes) {
        // A short process would be gone, and its memory map with it, before user space's next look.
        let _ = SPACES.insert(space, 1, 0);
    }
    0
}

/// Copies from `offset` above the stack pointer to the end of that page. Returns how much, or 0 at the stack's end.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_stack_page(offset: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(NativeStackBuffer { header, stack }) = (unsafe { record() }) else { return 0 };
    let from = header.sp.wrapping_add(offset.into());
    // The main thread's stack ends in the arguments and the environment, which hold no frames.
    let length = (PAGE as u64 - from % PAGE as u64).min(header.space.arguments.wrapping_sub(from));
    let Some(page) = stack[at_most(offset as usize, MAX_STACK - PAGE)..].first_chunk_mut::<PAGE>() else { return 0 };
    if user::read(from, &mut page[..at_most(length as usize, PAGE)]) { length as u32 } else { 0 }
}
