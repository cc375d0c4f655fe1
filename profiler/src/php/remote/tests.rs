//! Reads the memory that the released snapshot has of `tests/fixtures/shop.php`, as if that PHP were running.

use std::io::Write;

use profiler_common::key::Key;
use profiler_common::values::at;
use profiler_common::walk::Start;

use super::stack::walk;
use crate::linux::memory::Memory;
use crate::php::values::Values;
use crate::snapshot::file::Snapshot;

#[test]
fn a_suspended_generator_has_its_line_and_its_variables() {
    let snapshot = Snapshot::read(&include_bytes!("../../../../tests/fixtures/v1.phpsnap")[..]).unwrap();
    let mut file = tempfile::tempfile().unwrap();
    let mut segments = Vec::new();
    for region in snapshot.regions.iter() {
        segments.push((region.start..region.end(), file.metadata().unwrap().len()));
        file.write_all(&region.bytes).unwrap();
    }
    let memory = Memory::of_core(file, segments);
    let word = |address| memory.word(address);
    let layouts = snapshot.layouts;

    let variable = Key::new(b"generator").in_table(at(snapshot.roots.executor, layouts.values.eg_symbols), word);
    let (_, generator) = layouts.values.resolve(variable, word);
    let frame = word(at(generator, layouts.stack.generator_frame));
    let stack = walk(&memory, &layouts.stack, Start { frame, ..Start::default() });
    let (leaf, line) = stack.frames.last().unwrap();
    assert_eq!((&*leaf.name, &*leaf.file, *line), ("pending", "/srv/shop/shop.php", 10));

    let draft = Values::new(&memory, layouts.values).zval(layouts.values.slot(frame, 0)).unwrap().to_string();
    let (object, properties) = draft.split_once(' ').unwrap();
    assert!(object.starts_with("Order#"), "{draft}");
    assert_eq!(properties, format!(r#"{{lines: [0], note: "{}", self: null}}"#, "n".repeat(100)));
}
