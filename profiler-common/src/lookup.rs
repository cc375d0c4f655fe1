//! Follows paths through PHP's variables, such as `$wp->query_vars['rest_route']`, and reports what is at their ends.
//! That is how a framework's route and a job's name are read without running any of PHP's code.
//!
//! A set of paths is a tree of [`Step`]s, listed depth first. As in the stack walker, all state is in one structure, so
//! that BPF can take a step at a time.

use bytemuck::{Pod, Zeroable};

use crate::hash::mix;
use crate::heap::STORE_TOP;
use crate::key::Key;
use crate::layout::*;
use crate::values::*;
use crate::words::{at_most, up_to, wrap};

/// In all trees together.
pub const MAX_STEPS: usize = 256;
/// The first step of a tree that is empty, and that of the frameworks' routes.
pub const NO_STEPS: u32 = 0;
pub const ROUTE_STEPS: u32 = 1;
/// Of a tree.
pub const MAX_HEIGHT: usize = 8;
/// A tree is given up after the square of this many turns.
pub const TURNS: u32 = 64;
/// A longer string is cut.
pub const MAX_TEXT: usize = 1024;
/// An [`Op::Instance`] must be among this many objects.
const MAX_HANDLES: u32 = 2048;
/// How many words a turn looks through.
const BATCH: u32 = 16;
const BUCKET_WORDS: usize = BUCKET_SIZE as usize / 8;

/// What [`Op::Class`] gives: no `zval` has this type.
const TYPE_CLASS: u32 = 0xff;
const NOTHING: Value = (TYPE_UNDEFINED, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    /// Ends a tree.
    Stop = 0,

    // These ignore the value that they are given.
    Global,
    /// A class that has been loaded. Its key is in lower case.
    Class,
    /// The frame's variable, by its name.
    Variable,
    /// The frame's argument, counted from 0.
    Argument,
    This,
    /// What the frame's function is returning.
    Result,

    /// Of a class, the object that has the lowest handle.
    Instance,
    Property,
    Element,
    /// Of an array of objects, the only one in which this property is true.
    Flagged,
    /// Of a string, what follows the eight bytes in [`Step::number`].
    After,
    /// Of an array, a digest of its keys. The keys themselves are reported the first time that it is met.
    Keys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    pub key: Key,
    pub number: u64,
    /// An [`Op`].
    pub op: u8,
    /// 0 for a root.
    pub height: u8,
    /// The index of the first step that doesn't build on this one.
    pub next: u16,
    /// Non-zero if a path ends here.
    pub is_reported: u32,
}

/// The memory that is read, and the place for results.
pub trait Host {
    /// 0 where the memory can't be read.
    fn word(&self, address: u64) -> u64;
    fn read(&self, address: u64, into: &mut [u8]) -> bool;
    /// [`Key::in_table`], which BPF calls as a function of its own.
    fn in_table(&self, step: usize, table: u64) -> u64;
    /// [`Key::offset_in`], likewise.
    fn offset_in(&self, step: usize, class: u64) -> u32;
    /// [`Key::in_slots`], likewise.
    fn in_slots(&self, step: usize, frame: u64) -> u64;
    /// Of a string, the text from `skipped` bytes on. False if it is lost.
    fn report(&mut self, step: usize, value: Value, skipped: u32) -> bool;
    fn has_keys(&self, digest: u64) -> bool;
    /// All the keys with this digest have been reported.
    fn note_keys(&mut self, digest: u64);
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Lookup {
    pub layout: ValueLayout,
    /// The index of the step that is being taken.
    pub step: u32,
    /// How far a step of several turns has come.
    position: u32,
    /// Something that was found couldn't be reported, so the rest would mislead.
    pub is_spoilt: bool,
    executor: u64,
    frame: u64,
    /// What each height of the current path has given.
    kinds: [u32; MAX_HEIGHT],
    words: [u64; MAX_HEIGHT],
    /// Under [`Op::Keys`], the digest so far.
    digest: u64,
    /// Under [`Op::Flagged`]: the object that has been found, and the last class and its property's offset.
    found: u64,
    class: u64,
    offset: u32,
    /// The last object whose property was read, and its class.
    object: u64,
    object_class: u64,
    buckets: [[u64; BUCKET_WORDS]; BATCH as usize],
}

/// `None` if the step needs another turn.
type Turn = Option<Value>;

impl Lookup {
    /// `frame` is for the steps that read one, and may be 0.
    #[inline(always)]
    pub fn begin(&mut self, first_step: u32, executor: u64, frame: u64) {
        self.step = first_step;
        self.position = 0;
        self.is_spoilt = false;
        self.object = 0;
        self.object_class = 0;
        self.executor = executor;
        self.frame = frame;
    }

    /// Takes a turn at [`Lookup::step`], which is `step`. Returns false when the tree is done.
    #[inline(always)]
    pub fn turn(&mut self, step: &Step, host: &mut impl Host) -> bool {
        if step.op == Op::Stop as u8 {
            return false;
        }
        let height = usize::from(step.height);
        let below = wrap::<MAX_HEIGHT>(height.wrapping_sub(1));
        let Some(value) = self.apply(step, (self.kinds[below], self.words[below]), host) else { return true };
        let skipped = if step.op == Op::After as u8 { self.position } else { 0 };
        self.position = 0;
        if matches!(value.0, TYPE_UNDEFINED | TYPE_NULL | TYPE_FALSE) {
            self.step = step.next.into();
            return !self.is_spoilt;
        }
        self.is_spoilt |= step.is_reported != 0 && !host.report(self.step as usize, value, skipped);
        self.kinds[wrap::<MAX_HEIGHT>(height)] = value.0;
        self.words[wrap::<MAX_HEIGHT>(height)] = value.1;
        self.step += 1;
        !self.is_spoilt
    }

    #[inline(always)]
    fn apply(&mut self, step: &Step, (kind, value): Value, host: &mut impl Host) -> Turn {
        let is = |op: Op| step.op == op as u8;
        let index = self.step as usize;
        let zval = if is(Op::Global) {
            host.in_table(index, at(self.executor, self.layout.eg_symbols))
        } else if is(Op::Class) {
            let entry = host.in_table(index, host.word(at(self.executor, self.layout.eg_classes)));
            return Some(if entry == 0 { NOTHING } else { (TYPE_CLASS, host.word(entry)) });
        } else if is(Op::Variable) {
            host.in_slots(index, self.frame)
        } else if is(Op::Argument) {
            self.argument(step.number as u32, host)
        } else if is(Op::This) {
            let is_object = host.word(at(self.frame, FRAME_INFO)) as u32 & 0xff == TYPE_OBJECT;
            return Some(if is_object { (TYPE_OBJECT, host.word(at(self.frame, FRAME_THIS))) } else { NOTHING });
        } else if is(Op::Result) {
            host.word(at(self.frame, FRAME_RESULT))
        } else if is(Op::Instance) && kind == TYPE_CLASS {
            return self.instance(value, host);
        } else if is(Op::Property) && kind == TYPE_OBJECT {
            if self.object != value {
                self.object = value;
                self.object_class = host.word(at(value, OBJECT_CLASS));
            }
            match host.offset_in(index, self.object_class) {
                0 => host.in_table(index, host.word(at(value, self.layout.object_properties))),
                offset => at(value, offset),
            }
        } else if is(Op::Element) && kind == TYPE_ARRAY {
            host.in_table(index, value)
        } else if is(Op::Flagged) && kind == TYPE_ARRAY {
            return self.flagged(value, host);
        } else if is(Op::After) && kind == TYPE_STRING {
            return self.after(step.number, value, host);
        } else if is(Op::Keys) && kind == TYPE_ARRAY {
            return self.keys(value, host);
        } else {
            0
        };
        Some(if zval == 0 { NOTHING } else { self.layout.resolve(zval, |address| host.word(address)) })
    }

    /// Only one that the function declares, since PHP moves the others.
    #[inline(always)]
    fn argument(&self, number: u32, host: &impl Host) -> u64 {
        let word = |address| host.word(address);
        let declared = half(at(word(at(self.frame, FRAME_FUNCTION)), self.layout.function_parameters), word);
        let given = half(at(self.frame, FRAME_ARGUMENT_COUNT), word);
        if number < declared.min(given) { self.layout.slot(self.frame, number) } else { 0 }
    }

    #[inline(always)]
    fn instance(&mut self, class: u64, host: &impl Host) -> Turn {
        let store = at(self.executor, self.layout.eg_objects);
        let buckets = host.word(store);
        let top = half(at(store, STORE_TOP), |address| host.word(address)).min(MAX_HANDLES);
        for _ in 0..BATCH {
            // Handle 0 is never used.
            self.position += 1;
            if self.position >= top {
                return Some(NOTHING);
            }
            let object = host.word(at(buckets, self.position * 8));
            // A free bucket has its lowest bit set.
            if object & 1 == 0 && host.word(at(object, OBJECT_CLASS)) == class {
                return Some((TYPE_OBJECT, object));
            }
        }
        None
    }

    #[inline(always)]
    fn flagged(&mut self, array: u64, host: &impl Host) -> Turn {
        let word = |address| host.word(address);
        if self.position == 0 {
            self.found = 0;
            self.class = 0;
        }
        if self.position >= half(at(array, ARRAY_USED), word) {
            return Some(if self.found == 0 { NOTHING } else { (TYPE_OBJECT, self.found) });
        }
        let is_packed = half(at(array, ARRAY_FLAGS), word) & ARRAY_PACKED != 0;
        let size = if is_packed { self.layout.packed_element } else { BUCKET_SIZE };
        let element = at(word(at(array, ARRAY_DATA)), self.position.wrapping_mul(size));
        let (kind, object) = self.layout.resolve(element, word);
        let class = word(at(object, OBJECT_CLASS));
        if class != self.class {
            self.class = class;
            self.offset = host.offset_in(self.step as usize, class);
        }
        self.position += 1;
        let is_true = word(at(at(object, self.offset), ZVAL_TYPE)) as u32 & 0xff == TYPE_TRUE;
        let is_flagged = kind == TYPE_OBJECT && self.offset != 0 && is_true;
        (is_flagged && core::mem::replace(&mut self.found, object) != 0).then_some(NOTHING)
    }

    /// It leaves [`Lookup::position`] just past the marker.
    #[inline(always)]
    fn after(&mut self, marker: u64, string: u64, host: &impl Host) -> Turn {
        let length = host.word(at(string, STRING_LENGTH));
        let bytes = at(string, STRING_BYTES);
        for _ in 0..4 * BATCH {
            if u64::from(self.position) + 8 > length {
                return Some(NOTHING);
            }
            if host.word(at(bytes, self.position)) == marker {
                self.position += 8;
                return Some((TYPE_STRING, string));
            }
            self.position += 1;
        }
        None
    }

    /// It goes through the array once for the digest, and a second time if the keys are new.
    #[inline(always)]
    fn keys(&mut self, array: u64, host: &mut impl Host) -> Turn {
        let used = half(at(array, ARRAY_USED), |address| host.word(address));
        let data = host.word(at(array, ARRAY_DATA));
        let bucket = |index: u32| at(data, index.wrapping_mul(BUCKET_SIZE));
        if self.position == 0 {
            self.digest = 0;
        }
        if self.position < used {
            let count = (used - self.position).min(BATCH);
            let bytes = bytemuck::bytes_of_mut(&mut self.buckets);
            let length = at_most((count * BUCKET_SIZE) as usize, bytes.len());
            if !host.read(bucket(self.position), &mut bytes[..length]) {
                return Some(NOTHING);
            }
            let hashes = up_to::<BATCH>(count).map(|index| self.buckets[index as usize][BUCKET_HASH as usize / 8]);
            self.digest = hashes.fold(self.digest, mix);
            self.position += count;
            return None;
        }
        let index = self.position - used;
        if index == 0 && host.has_keys(self.digest) {
            return Some((TYPE_INTEGER, self.digest));
        }
        if index == used {
            host.note_keys(self.digest);
            return Some((TYPE_INTEGER, self.digest));
        }
        self.position += 1;
        let is_set = host.word(at(bucket(index), ZVAL_TYPE)) as u32 & 0xff != TYPE_UNDEFINED;
        let key = host.word(at(bucket(index), BUCKET_KEY));
        self.is_spoilt |= is_set && key != 0 && !host.report(self.step as usize, (TYPE_STRING, key), 0);
        self.is_spoilt.then_some(NOTHING)
    }
}
