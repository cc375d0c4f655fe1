//! Finds live objects in `EG(objects_store)`, while PHP runs. Whatever is read may be stale by the time
//! that it is used, so an [`Instance`] is checked again at each access.

use foldhash::HashMap;
use profiler_common::access::Instance;
use profiler_common::heap::STORE_TOP;
use profiler_common::layout::{CLASS_NAME, OBJECT_CLASS, STRING_BYTES, STRING_LENGTH};
use profiler_common::probes::{MAX_SMALL, bin_of};
use profiler_common::values::*;

use super::values::Values;
use crate::linux::memory::{Memory, is_pointer};
use crate::model::{Field, Text};

/// The handles that are looked at in one go. Each costs a system call.
const BLOCK: u32 = 256;
/// Higher handles are never picked.
const MAX_HANDLES: u32 = 1 << 24;
const MAX_SLOTS: u32 = 512;
const MAX_ANCESTORS: usize = 32;
const MAX_NAME: u64 = 1024;
/// How many picks may turn out to have been freed before the search is left for later.
const TRIES: usize = 8;

/// Which objects are wanted. With both, an object must match both.
#[derive(Clone, Debug)]
pub struct ObjectFilter {
    /// Its subclasses match too.
    pub class: Option<String>,
    pub size: Option<u64>,
}

/// One thread's objects.
pub struct Store {
    address: u64,
    /// For each block of handles, those that were wanted at the last look.
    wanted_handles: Vec<Vec<u32>>,
    next_block: usize,
}

/// Reads the classes of a process. Their addresses are reused, so it is made afresh for each search.
pub struct Classes<'a> {
    memory: &'a Memory,
    wanted: &'a ObjectFilter,
    /// The name of each that has been met, and whether it is wanted.
    pub met: HashMap<u64, Option<(Text, bool)>>,
}

impl Store {
    pub fn at(address: u64) -> Self {
        Self { address, wanted_handles: Vec::new(), next_block: fastrand::usize(..usize::MAX / 2) }
    }

    /// Looks through one more block, and picks any of the objects that have been found with equal chance.
    pub fn pick(&mut self, classes: &mut Classes<'_>) -> Option<Instance> {
        let memory = classes.memory;
        let buckets = Some(memory.word(self.address)).filter(|&buckets| is_pointer(buckets))?;
        let top = memory.get::<u32>(self.address, STORE_TOP)?.min(MAX_HANDLES);
        let mut wanted = |handle: u32, address: u64| {
            // A free bucket has its lowest bit set.
            let class = memory.get(Some(address).filter(|&address| is_pointer(address))?, OBJECT_CLASS)?;
            classes.is_wanted(class).then_some(Instance { address, class, store: self.address, handle: handle.into() })
        };
        self.wanted_handles.resize(top.div_ceil(BLOCK) as usize, Vec::new());
        let block = self.next_block.checked_rem(self.wanted_handles.len())?;
        self.next_block = block + 1;
        // Handle 0 is never used.
        let handles = (block as u32 * BLOCK).max(1)..top.min((block as u32 + 1) * BLOCK);
        let objects = handles.clone().zip(memory.words(at(buckets, handles.start * 8), handles.len()));
        self.wanted_handles[block] =
            objects.filter_map(|(handle, address)| wanted(handle, address).map(|_| handle)).collect();

        let count: usize = self.wanted_handles.iter().map(Vec::len).sum();
        (0..TRIES.min(count)).find_map(|_| {
            let handle = *self.wanted_handles.iter().flatten().nth(fastrand::usize(..count))?;
            let instance = wanted(handle, memory.word(at(buckets, handle * 8)))?;
            instance.is_alive(|address| memory.word(address)).then_some(instance)
        })
    }
}

impl<'a> Classes<'a> {
    pub fn new(memory: &'a Memory, wanted: &'a ObjectFilter) -> Self {
        Self { memory, wanted, met: HashMap::default() }
    }

    /// Every field of the header and of the declared properties, by offset.
    pub fn fields(&self, class: u64, layout: ValueLayout) -> Option<Vec<Field>> {
        let header = [
            ("reference count", 0, 4),
            ("collector's flags", 4, 4),
            ("handle", OBJECT_HANDLE, 8),
            ("class", OBJECT_CLASS, 8),
            ("handlers", OBJECT_CLASS + 8, 8),
            ("dynamic properties", layout.object_properties, 8),
        ];
        let mut fields: Vec<_> = header.map(|(name, offset, size)| (name.to_owned(), offset, size)).into();
        let declared = Values::new(self.memory, layout).declared_in(class)?;
        for slot in 0..self.memory.get::<u32>(class, CLASS_SLOT_COUNT)?.min(MAX_SLOTS) {
            let offset = OBJECT_SLOTS + slot * ZVAL_SIZE;
            let name = declared.iter().find(|&&(_, at)| at == offset);
            let name = name.map_or_else(|| format!("slot {slot}"), |(name, _)| format!("${name}"));
            fields.extend([(name.clone(), offset, 8), (format!("{name} (type)"), offset + ZVAL_TYPE, 8)]);
        }
        let class = self.name(class)?;
        let field = |(name, offset, size)| Field { class: class.clone(), name: Text::new(name), offset, size };
        Some(fields.into_iter().map(field).collect())
    }

    fn is_wanted(&mut self, class: u64) -> bool {
        if !self.met.contains_key(&class) {
            self.met.insert(class, self.name(class).map(|name| (name, self.has_name(class) && self.has_size(class))));
        }
        matches!(self.met[&class], Some((_, true)))
    }

    fn has_name(&self, class: u64) -> bool {
        let parent = |&class: &u64| Some(self.memory.word(at(class, CLASS_PARENT))).filter(|&parent| parent != 0);
        let mut names =
            std::iter::successors(Some(class), parent).take(MAX_ANCESTORS).map_while(|class| self.name(class));
        let wanted = self.wanted.class.as_ref().map(|name| name.trim_start_matches('\\'));
        wanted.is_none_or(|wanted| names.any(|name| name.eq_ignore_ascii_case(wanted)))
    }

    /// Sizes are equal if the allocator rounds them to the same.
    fn has_size(&self, class: u64) -> bool {
        let rounded = |size: u64| if size <= MAX_SMALL { bin_of(size) } else { size.saturating_add(4095) & !4095 };
        let slots = self.memory.get::<u32>(class, CLASS_SLOT_COUNT);
        let size = slots.map(|slots| u64::from(OBJECT_SLOTS) + u64::from(slots) * u64::from(ZVAL_SIZE));
        self.wanted.size.is_none_or(|wanted| size.map(rounded) == Some(rounded(wanted)))
    }

    /// An anonymous class's ends at its NUL.
    fn name(&self, class: u64) -> Option<Text> {
        let string = self.memory.get(class, CLASS_NAME)?;
        let length = self.memory.get::<u64>(string, STRING_LENGTH).filter(|&n| n <= MAX_NAME)?;
        let bytes = self.memory.c_string(at(string, STRING_BYTES), length as usize)?;
        Some(Text::new(bytes))
    }
}
