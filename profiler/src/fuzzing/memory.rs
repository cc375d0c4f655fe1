//! The walkers, on memory that holds anything.

use std::sync::LazyLock;

use profiler_common::walk::{Start, Trust};

use super::files::{OF_A_HEAP, SNAPSHOT, file_of};
use crate::linux::memory::Memory;
use crate::php::remote::stack::walk;
use crate::php::values::Values;
use crate::php::versions;
use crate::snapshot::file::{Region, Regions, Snapshot};

const BASE: u64 = 1 << 32;
const SIZE: usize = 8 << 10;

/// The input's words fill two pages. Half of all words become pointers into those, or few would be.
pub fn stack(choice: u8, data: &[u8]) {
    let words = data.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let words = words.map(|word| if word >> 63 == 1 { BASE + word % SIZE as u64 / 8 * 8 } else { word });
    let words: Vec<_> = words.cycle().take(SIZE / 8).collect();
    let &[frame, live_opline, exception_op, opline_before_exception, frameless, maybe_jit, ..] = &words[..] else {
        return;
    };
    let memory = Memory::of_core(file_of(bytemuck::cast_slice(&words)), vec![(BASE..BASE + SIZE as u64, 0)]);
    let trust =
        Trust { process: 1, request: 2, shared: 3, shared_start: BASE, shared_size: SIZE as u64 / 2, watched: 4 };
    let repetitive = u64::from(choice >> 7);
    let is_opline_hidden = u64::from(choice >> 6 & 1);
    let start = Start {
        frame,
        live_opline,
        exception_op,
        opline_before_exception,
        frameless,
        maybe_jit,
        is_opline_hidden,
        repetitive,
        trust,
    };
    let layouts: Vec<_> = versions::layouts().zip(versions::value_layouts()).collect();
    let (layout, values) = layouts[usize::from(choice) % layouts.len()];
    walk(&memory, &layout, start);
    Values::new(&memory, values).variables(frame);
}

/// The input is a list of changes to a real heap: which of its words, and what to put there.
pub fn heap(choice: u8, data: &[u8]) {
    static SOUND: LazyLock<Snapshot> = LazyLock::new(|| Snapshot::read(SNAPSHOT).unwrap());
    /// The region and offset of each word that isn't zero, in the allocator's chunk and elsewhere.
    static USED: LazyLock<[Vec<(usize, usize)>; 2]> = LazyLock::new(|| {
        let mut used = [Vec::new(), Vec::new()];
        for (index, region) in SOUND.regions.iter().enumerate() {
            let words = region.bytes.as_chunks::<8>().0.iter().enumerate().filter(|(_, word)| **word != [0; 8]);
            let is_chunk = (region.start..region.end()).contains(&SOUND.roots.heap);
            used[usize::from(is_chunk)].extend(words.map(|(word, _)| (index, word * 8)));
        }
        used
    });
    let mut regions: Vec<_> = SOUND.regions.iter().map(|from| Region { bytes: from.bytes.clone(), ..*from }).collect();
    for change in data.as_chunks::<16>().0 {
        let [place, value]: [u64; 2] = bytemuck::cast(*change);
        let pick = |number: u64| {
            let used = &USED[usize::from(!number.is_multiple_of(4))];
            used[(number >> 2) as u32 as usize % used.len()]
        };
        let word = |(region, offset): (usize, usize)| -> u64 {
            bytemuck::pod_read_unaligned(&regions[region].bytes[offset..][..8])
        };
        let at = pick(place);
        let other = pick(value);
        let value = match place >> 62 {
            0 => value,
            1 => word(other),
            2 => regions[other.0].start + other.1 as u64,
            _ => word(at) ^ 1 << (value % 64),
        };
        regions[at.0].bytes[at.1..][..8].copy_from_slice(&value.to_le_bytes());
    }
    let Snapshot { taken, layouts, roots, .. } = &*SOUND;
    let taken = taken.clone();
    let layouts = *layouts;
    let roots = roots.clone();
    let snapshot = Snapshot { taken, layouts, roots, regions: Regions::new(regions), sites: None };
    let format = OF_A_HEAP[usize::from(choice) % OF_A_HEAP.len()];
    let _ = crate::cli::explain(&snapshot, &format!("-o /dev/null --format {format}"));
}
