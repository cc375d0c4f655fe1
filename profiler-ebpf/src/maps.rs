//! What the programs share with user space.

use aya_ebpf::Global;
use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf};
use profiler_common::layout::Layout;
use profiler_common::maps::{Counter, Engine, FileKey, MAX_LAYOUTS, MAX_PROCESSES, SHARED_SLOTS, Settings};
use profiler_common::marks::{MAX_MARKS, Mark};
use profiler_common::values::ValueLayout;
use profiler_common::waits::Wait;

#[unsafe(no_mangle)]
// SAFETY: `Settings` is plain integers.
pub static SETTINGS: Global<Settings> = Global::new(unsafe { core::mem::zeroed() });

/// One field of the settings. The verifier knows its value, and drops the code that it rules out.
macro_rules! setting {
    ($($field:ident).+) => {{
        let settings = (&raw const $crate::maps::SETTINGS).cast::<profiler_common::maps::Settings>();
        // SAFETY: `Global` is transparent, and the loader has filled it in.
        unsafe { (&raw const (*settings).$($field).+).read_volatile() }
    }};
}
pub(crate) use setting;

/// User space sets its size.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 20, 0);

#[map]
static COUNTERS: PerCpuArray<u64> = PerCpuArray::with_max_entries(Counter::ALL.len() as u32, 0);

#[map]
pub static LAYOUTS: Array<Layout> = Array::with_max_entries(MAX_LAYOUTS, 0);

/// In the same order.
#[map]
pub static VALUE_LAYOUTS: Array<ValueLayout> = Array::with_max_entries(MAX_LAYOUTS, 0);

#[map]
pub static MARKS: Array<Mark> = Array::with_max_entries(MAX_MARKS as u32, 0);

/// The executables that have been examined, PHP or not.
#[map]
pub static BINARIES: LruHashMap<FileKey, Engine> = LruHashMap::with_max_entries(2048, 0);

/// The PHP processes, by pid.
#[map]
pub static ENGINES: HashMap<u32, Engine> = HashMap::with_max_entries(MAX_PROCESSES, 0);

/// The target's pids and their descendants, under `Settings::selected_only`. User space sets its size.
#[map]
pub static SELECTED: HashMap<u32, u8> = HashMap::with_max_entries(1, 0);

/// The hashes of the identities that user space has found to be outside the target.
#[map]
pub static IGNORED: LruHashMap<u64, u8> = LruHashMap::with_max_entries(4096, 0);

/// By tid. User space sets its size, and enters the threads that were waiting before it attached.
#[map]
pub static WAITS: LruHashMap<u32, Wait> = LruHashMap::with_max_entries(1, 0);

#[inline(always)]
pub fn is_selected(pid: u32) -> bool {
    pid != 0 && (setting!(selected_only) == 0 || SELECTED.get_ptr(pid).is_some())
}

#[inline(always)]
pub fn count(counter: Counter, n: u64) {
    if let Some(total) = COUNTERS.get_ptr_mut(counter as u32) {
        // SAFETY: the map's value is valid, and this CPU's own.
        unsafe { *total += n };
    }
}

/// Sends a record that can wait. A wake-up costs more than a sample, so user space collects on a timer.
#[inline(always)]
pub fn send(record: &[u8]) -> bool {
    let waiting = EVENTS.query(BPF_RB_AVAIL_DATA.into());
    let step = u64::from(setting!(wake_at));
    // Once for each step, a power of two, that the ring fills by: not for every record while user space is behind.
    let filling = (waiting ^ (waiting + record.len() as u64 + 8)) >= step;
    let wakeup = if filling { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    EVENTS.output::<[u8]>(record, wakeup.into()).is_ok()
}

/// For a flood of small records. Asking how full the ring is costs as much as sending one, so it is seldom done.
#[inline(always)]
pub fn send_one_of_many(record: &[u8], sent: &mut u64) -> bool {
    *sent += 1;
    let is_filling = sent.is_multiple_of(1024) && EVENTS.query(BPF_RB_AVAIL_DATA.into()) > setting!(wake_at).into();
    let wakeup = if is_filling { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    EVENTS.output::<[u8]>(record, wakeup.into()).is_ok()
}

/// Whether user space has fallen behind by twice what wakes it.
#[inline(always)]
pub fn is_ring_filling() -> bool {
    EVENTS.query(BPF_RB_AVAIL_DATA.into()) > 2 * u64::from(setting!(wake_at))
}

/// Sends a record and wakes user space.
#[inline(always)]
pub fn send_now(record: &[u8]) -> bool {
    EVENTS.output::<[u8]>(record, BPF_RB_FORCE_WAKEUP.into()).is_ok()
}

/// The first `len` bytes of a record that is built in a map.
#[inline(always)]
pub fn prefix<T>(record: &T, len: usize) -> &[u8] {
    let len = profiler_common::words::at_most(len, size_of::<T>());
    // SAFETY: the length is within the value, and the kernel zeroes a map's memory, padding included.
    unsafe { core::slice::from_raw_parts(core::ptr::from_ref(record).cast(), len) }
}

/// Working memory, too large for the BPF stack. A perf sample can interrupt any other program, so
/// each kind of hook has its own slots. User space sets how many there are.
#[repr(transparent)]
pub struct Scratch<T>(PerCpuArray<T>);

impl<T> Scratch<T> {
    pub const fn new() -> Self {
        Self(PerCpuArray::with_max_entries(1, 0))
    }

    /// # Safety
    ///
    /// The reference must not be used once another has been taken for the same slot, as a global
    /// function that is called meanwhile may do.
    #[inline(always)]
    pub unsafe fn get(&self, slot: u32) -> Option<&'static mut T> {
        // SAFETY: the value is valid for the run of the program; the caller keeps the borrow unique.
        self.0.get_ptr_mut(slot).map(|value| unsafe { &mut *value })
    }
}

pub const SAMPLE_SLOT: u32 = 0;

/// Which of the slots after `SAMPLE_SLOT` are in use.
#[map]
static BUSY: PerCpuArray<[u8; SHARED_SLOTS as usize]> = PerCpuArray::with_max_entries(1, 0);

/// A slot for a program on a uprobe or a socket. Those stay on their CPU, but can be preempted by one another.
pub struct Slot {
    index: u32,
    busy: *mut u8,
}

impl Slot {
    #[inline(always)]
    pub fn claim() -> Option<Self> {
        let all = BUSY.get_ptr_mut(0)?.cast::<u8>();
        // SAFETY: each flag is within the map's value, which is this CPU's own.
        unsafe {
            let free = (0..SHARED_SLOTS).find(|&index| all.add(index as usize).read_volatile() == 0)?;
            let busy = all.add(profiler_common::words::wrap::<{ SHARED_SLOTS as usize }>(free as usize));
            busy.write_volatile(1);
            Some(Self { index: SAMPLE_SLOT + 1 + free, busy })
        }
    }

    #[inline(always)]
    pub fn index(&self) -> u32 {
        self.index
    }
}

impl Drop for Slot {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: as in `claim`.
        unsafe { self.busy.write_volatile(0) };
    }
}

const SENT_SLOTS: u32 = 1 << 16;

/// The ids of the names and stacks that user space has been told, each in the slot that its low bits
/// pick. One that is pushed out is sent again.
#[map]
static SENT: Array<u64> = Array::with_max_entries(SENT_SLOTS, 0);

#[inline(always)]
pub fn is_defined(id: u64) -> bool {
    SENT.get(id as u32 % SENT_SLOTS) == Some(&id)
}

/// For what takes several records to define.
#[inline(always)]
pub fn note_defined(id: u64) {
    if let Some(sent) = SENT.get_ptr_mut(id as u32 % SENT_SLOTS) {
        // SAFETY: as in `define`.
        unsafe { sent.write_volatile(id) };
    }
}

/// Sends the record that defines `id`, unless that has been done. False if user space is left without it.
#[inline(always)]
pub fn define(id: u64, record: &[u8]) -> bool {
    let Some(sent) = SENT.get_ptr_mut(id as u32 % SENT_SLOTS) else { return false };
    // SAFETY: CPUs race for the slot, but read and write it whole. It is marked only once the record is
    // in the ring, so nothing that uses the id can get there first.
    unsafe { sent.read_volatile() == id || send(record).then(|| sent.write_volatile(id)).is_some() }
}
