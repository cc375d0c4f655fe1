//! `zend_object`: its class, and the properties that PHP itself stores. What an extension keeps
//! privately, such as the time in a `DateTime`, isn't among them.

use profiler_common::layout::{CLASS_NAME, OBJECT_CLASS};
use profiler_common::values::*;

use super::{Key, Value, Values};
use crate::php::array::ArrayKey;

const MAX_ANCESTORS: usize = 16;

impl Values<'_> {
    pub(super) fn object(&mut self, object: u64) -> Option<Value> {
        let entry: u64 = self.memory.get(object, OBJECT_CLASS)?;
        let class = Value::class_name(&self.string(self.memory.get(entry, CLASS_NAME)?)?.0);
        if self.memory.get::<u32>(entry, CLASS_FLAGS)? & self.layout.acc_enum != 0 {
            // The first property of a case is its name.
            return Some(Value::Enum { class, case: self.name(self.memory.get(object, OBJECT_SLOTS)?)? });
        }

        if !self.declared.contains_key(&entry) {
            let declared = if self.left == 0 { Vec::new() } else { self.declared_in(entry)? };
            self.declared.insert(entry, declared);
        }
        let declared = self.declared.get(&entry)?.iter();
        let mut zvals: Vec<_> =
            declared.map(|(name, offset)| (Key::Named(name.clone()), at(object, *offset))).collect();
        let table: u64 = self.memory.get(object, self.layout.object_properties)?;
        if table != 0 {
            // The table has the declared ones too, as pointers to their slots.
            let is_dynamic = |zval| self.memory.get::<u8>(zval, ZVAL_TYPE) != Some(self.layout.type_indirect as u8);
            zvals.extend(self.elements(table)?.into_iter().filter(|&(_, zval)| is_dynamic(zval)));
        }
        let (properties, is_whole) = self.entries(zvals);
        let cut = !is_whole || self.left == 0;
        Some(Value::Object { class, id: self.memory.get(object, OBJECT_HANDLE)?, properties, cut })
    }

    /// In the order of their slots. A private property that a subclass declares again is listed only
    /// by its own class, so the ancestors are read too.
    pub fn declared_in(&mut self, class: u64) -> Option<Vec<(String, u32)>> {
        let slots = u64::from(self.memory.get::<u32>(class, CLASS_SLOT_COUNT)?);
        let offsets = u64::from(OBJECT_SLOTS)..u64::from(OBJECT_SLOTS) + slots * u64::from(ZVAL_SIZE);
        let parent = |&class: &u64| self.memory.get(class, CLASS_PARENT).filter(|&parent| parent != 0);
        let mut declared = std::collections::BTreeMap::new();
        for class in std::iter::successors(Some(class), parent).take(MAX_ANCESTORS) {
            if declared.len() as u64 == slots {
                break;
            }
            for (key, zval) in self.elements(at(class, self.layout.class_properties))? {
                let (Key::Of(ArrayKey::String(name)), info) = (key, self.memory.word(zval)) else { continue };
                let offset: u32 = self.memory.get(info, PROPERTY_OFFSET)?;
                let is_static = self.memory.get::<u32>(info, PROPERTY_FLAGS)? & self.layout.acc_static != 0;
                // A hooked property can be virtual, with no slot.
                if !is_static && offsets.contains(&offset.into()) {
                    declared.entry(offset).or_insert(self.name(name)?);
                }
                self.left = self.left.saturating_sub(1);
            }
        }
        Some(declared.into_iter().map(|(offset, name)| (name, offset)).collect())
    }
}
