//! `zend_object`: its properties, and the way to what its C class keeps.

use foldhash::HashMap;
use profiler_common::heap::*;
use profiler_common::layout::*;
use profiler_common::values::*;

use super::Walk;
use crate::php::array::ArrayKey;
use crate::snapshot::allocator::UsedBlock;
use crate::snapshot::graph::{EdgeLabel, NameId, NodeId};

const MAX_ANCESTORS: usize = 1000;

/// What an object holds besides its properties.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Native {
    Nothing,
    Unknown,
    Closure,
    Generator,
    Fiber,
    Iterator,
    WeakReference,
    WeakMap,
    ArrayObject,
    ObjectStorage,
    FixedArray,
    LinkedList,
    Heap,
    PriorityQueue,
}

impl Native {
    /// Of a class that is written in C and has no parent.
    fn of(class: &[u8]) -> Self {
        match class {
            b"stdClass" | b"Exception" | b"Error" => Self::Nothing,
            b"Closure" => Self::Closure,
            b"Generator" => Self::Generator,
            b"Fiber" => Self::Fiber,
            b"__iterator_wrapper" => Self::Iterator,
            b"WeakReference" => Self::WeakReference,
            b"WeakMap" => Self::WeakMap,
            b"ArrayObject" | b"ArrayIterator" => Self::ArrayObject,
            b"SplObjectStorage" | b"MultipleIterator" => Self::ObjectStorage,
            b"SplFixedArray" => Self::FixedArray,
            b"SplDoublyLinkedList" => Self::LinkedList,
            b"SplHeap" => Self::Heap,
            b"SplPriorityQueue" => Self::PriorityQueue,
            _ => Self::Unknown,
        }
    }
}

/// What the objects of a class have in common.
#[derive(Clone, Copy)]
struct Shape {
    name: NameId,
    native: Native,
    slots: u32,
    /// Where the names of its slots start in [`Shapes::properties`].
    first_property: usize,
    /// One more slot records which of `__get` and the like are running.
    has_guards: bool,
}

#[derive(Default)]
pub struct Shapes {
    /// `None` for what is no class.
    by_class: HashMap<u64, Option<Shape>>,
    properties: Vec<NameId>,
}

impl Walk<'_> {
    #[inline]
    fn shape_of(&mut self, object: u64) -> Option<Shape> {
        let class = self.word(object, OBJECT_CLASS);
        self.shapes.by_class.get(&class).copied().unwrap_or_else(|| {
            let shape = self.read_shape(class);
            self.shapes.by_class.insert(class, shape);
            shape
        })
    }

    fn read_shape(&mut self, class: u64) -> Option<Shape> {
        let name = Some(self.class_text(class)).filter(|name| !name.is_empty())?;
        let slots = self.half(class, CLASS_SLOT_COUNT);
        self.fuel = self.fuel.checked_sub(u64::from(slots) * u64::from(ZVAL_SIZE))?;
        let first_property = self.shapes.properties.len();
        self.shapes.properties.resize(first_property + slots as usize, NameId::NONE);
        // A private property that a subclass declares again is listed only by its own class.
        let mut ancestor = class;
        let mut unnamed = slots;
        for _ in 0..MAX_ANCESTORS {
            if unnamed > 0 {
                unnamed -= self.name_slots(ancestor, first_property);
            }
            match self.word(ancestor, CLASS_PARENT) {
                0 => break,
                parent => ancestor = parent,
            }
        }
        Some(Shape {
            name: self.builder.name(name),
            native: if self.is_user_class(ancestor) { Native::Nothing } else { Native::of(&self.class_text(ancestor)) },
            slots,
            first_property,
            has_guards: self.half(class, CLASS_FLAGS) & self.heap.acc_guards != 0,
        })
    }

    /// Names the slots that a class declares and that have no name yet. Returns how many those were.
    fn name_slots(&mut self, class: u64, first_property: usize) -> u32 {
        let mut named = 0;
        for (key, info) in self.elements(at(class, self.values.class_properties)) {
            // A hooked property can be virtual, with an offset that is no slot's.
            let slot = self.half(info.value, PROPERTY_OFFSET).wrapping_sub(OBJECT_SLOTS) / ZVAL_SIZE;
            let index = first_property + slot as usize;
            if let ArrayKey::String(name) = key
                && self.half(info.value, PROPERTY_FLAGS) & self.values.acc_static == 0
                && self.shapes.properties.get(index) == Some(&NameId::NONE)
            {
                self.shapes.properties[index] = self.name(name);
                named += u32::from(self.shapes.properties[index] != NameId::NONE);
            }
        }
        named
    }

    /// The name of an object's class, and how much of its block it needs.
    #[inline]
    pub(super) fn class_and_size(&mut self, object: u64, block: UsedBlock) -> Option<(NameId, u64)> {
        let shape = self.shape_of(object)?;
        let slots = u64::from(shape.slots) + u64::from(shape.has_guards);
        let needed = object - block.start + u64::from(OBJECT_SLOTS) + slots * u64::from(ZVAL_SIZE);
        // C's part of such an object comes after the rest, and its size isn't known.
        let has_tail = shape.native != Native::Nothing && object == block.start;
        Some((shape.name, if has_tail { needed.max(block.size) } else { needed }))
    }

    pub(super) fn open_object(&mut self, node: NodeId, object: u64) {
        let Some(shape) = self.shape_of(object) else { return };
        let slots = at(object, OBJECT_SLOTS);
        for (index, zval) in (shape.first_property..).zip(self.zvals(slots, shape.slots.into())) {
            self.hold(node, EdgeLabel::Property(self.shapes.properties[index]), zval);
        }
        let end = slots + u64::from(shape.slots) * u64::from(ZVAL_SIZE);
        if shape.has_guards && self.zval(end).kind() != TYPE_UNDEFINED {
            self.scan_later(node, end, 8);
        }
        match self.word(object, self.values.object_properties) {
            0 => {}
            table => self.dynamic_properties(node, table),
        }
        self.lazy_object(node, object);
        if shape.native != Native::Nothing
            && let Some(block) = self.allocator.block(object)
        {
            self.open_native(node, shape.native, object, block);
        }
    }

    /// The table has the declared properties too, as pointers to their slots, which hold nothing.
    fn dynamic_properties(&mut self, node: NodeId, table: u64) {
        let is_shared = self.half(table, 0) > 1;
        if !is_shared && self.claim(node, table).is_some() {
            self.hold_elements(node, table, EdgeLabel::DynamicProperty);
        } else {
            // A cast to or from an array shares the table.
            self.hold_pointer(node, EdgeLabel::Through, TYPE_ARRAY, table);
        }
    }

    /// Most C classes put their own fields first, at the start of the block.
    fn open_native(&mut self, node: NodeId, native: Native, object: u64, block: UsedBlock) {
        match native {
            Native::Nothing => {}
            Native::Closure => self.closure(node, object),
            Native::Generator => self.generator(node, object, block),
            Native::Fiber => self.fiber(node, object),
            Native::WeakReference => self.weak_edge(node, "object", self.word(block.start, 0)),
            Native::WeakMap => self.weak_map(node, block.start),
            Native::ArrayObject => self.hold(node, EdgeLabel::Through, self.zval(block.start)),
            Native::ObjectStorage => self.object_storage(node, block.start),
            Native::FixedArray => self.fixed_array(node, block.start),
            Native::LinkedList => self.linked_list(node, block.start),
            Native::Heap => self.binary_heap(node, block.start, ZVAL_SIZE),
            Native::PriorityQueue => self.binary_heap(node, block.start, self.heap.queue_element),
            Native::Iterator => {
                self.hold(node, EdgeLabel::Through, self.zval(at(object, ITERATOR_DATA)));
                self.scan_later(node, object, block.end() - object);
            }
            Native::Unknown if object == block.start => self.scan_later(node, object, block.size),
            Native::Unknown => self.scan_later(node, block.start, object - block.start),
        }
    }
}
