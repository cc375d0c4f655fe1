//! The offsets that a snapshot carries, so that it opens where its PHP version is unknown.

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use profiler_common::heap::HeapLayout;
use profiler_common::layout::Layout;
use profiler_common::values::ValueLayout;

use crate::php::versions::Version;

/// By the name of the layout, then of the field.
pub(super) type NamedOffsets = BTreeMap<String, BTreeMap<String, u32>>;

/// Each field's name and C expression.
type Fields = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
pub struct Layouts {
    pub stack: Layout,
    pub values: ValueLayout,
    pub heap: HeapLayout,
}

impl Layouts {
    /// `None` for a version whose heap can't be walked.
    pub fn of(version: Version) -> Option<Self> {
        Some(Self { stack: version.layout(), values: version.value_layout(), heap: version.heap_layout()? })
    }

    pub(super) fn named(mut self) -> NamedOffsets {
        let named = |fields: Fields, values: &[u32]| {
            fields.iter().map(|&(name, _)| name.to_owned()).zip(values.iter().copied()).collect()
        };
        self.tables().into_iter().map(|(name, fields, values)| (name.to_owned(), named(fields, values))).collect()
    }

    /// A field that the file lacks is taken from this phpbpf's layout for the version, if it has one.
    pub(super) fn from_named(named: &NamedOffsets) -> Option<Self> {
        let number = named.get("stack")?.get("version")?;
        let known = format!("{}.{}", number / 100, number % 100).parse().ok().and_then(Self::of);
        // Without one, the file has to replace every field.
        let mut layouts = known.unwrap_or_else(Self::zeroed);
        for (table, fields, values) in layouts.tables() {
            for ((field, _), value) in fields.iter().zip(values) {
                let stored = named.get(table).and_then(|table| table.get(*field));
                *value = stored.copied().or(known.map(|_| *value))?;
            }
        }
        Some(layouts)
    }

    /// Each layout's name in the file, its fields and their values.
    fn tables(&mut self) -> Vec<(&'static str, Fields, &mut [u32])> {
        vec![
            ("stack", Layout::FIELDS, words(&mut self.stack)),
            ("values", ValueLayout::FIELDS, words(&mut self.values)),
            ("heap", HeapLayout::FIELDS, words(&mut self.heap)),
        ]
    }
}

fn words(layout: &mut impl bytemuck::Pod) -> &mut [u32] {
    bytemuck::cast_slice_mut(std::slice::from_mut(layout))
}
