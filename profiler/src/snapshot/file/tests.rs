use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::container::Unreadable;
use super::{MAGIC, *};
use crate::model::{Dictionary, Frame, FrameKind, Site, Text};

fn sample() -> Snapshot {
    let frame = Frame { kind: FrameKind::Function, name: Text::new("load"), file: Text::new("/a.php"), line: 3 };
    let mut names = Dictionary::default();
    let site = Site { frame: names.frames.intern(frame.clone()), line: 5 };
    let stack = names.stacks.intern([site, site]);
    let region = |start, length: u32| Region { start, bytes: (0..length).map(|n| (n * n / 7) as u8).collect() };
    Snapshot {
        taken: SnapshotInfo {
            cause: Cause::Limit { limit: 1 << 27, asked: 4096 },
            url: Text::new("/cart"),
            stack: vec![StackEntry { frame, line: 4 }],
            flaws: vec![Flaw::Torn],
            ..SnapshotInfo::default()
        },
        layouts: Layouts::of("8.2".parse().unwrap()).unwrap(),
        roots: Roots { executor: 0x1000, heap: 0x20_0040, ..Roots::default() },
        regions: Regions::new(vec![region(0x20_0000, 3000), region(0x1000, 100), region(0x2000, 50)]),
        sites: Some(AllocationSites::new(&names, vec![(0x20_0200, stack), (0x20_0100, stack)])),
    }
}

fn file() -> Vec<u8> {
    let mut file = Vec::new();
    sample().write(&mut file).unwrap();
    file
}

/// The file with another header, and a checksum that fits.
fn with_header(edit: impl FnOnce(&mut serde_json::Value)) -> Vec<u8> {
    let file = file();
    let (start, packed) = file.split_at(MAGIC.len() + 4);
    let content = zstd::decode_all(packed).unwrap();
    let (length, rest) = content.split_first_chunk().unwrap();
    let (header, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
    let mut header = serde_json::from_slice(header).unwrap();
    edit(&mut header);
    let header = serde_json::to_vec(&header).unwrap();
    let content = [&(header.len() as u32).to_le_bytes(), &header[..], rest].concat();
    [start, &zstd::encode_all(&content[..], 1).unwrap()].concat()
}

fn assert_is_the_sample(read: &Snapshot) {
    let sample = sample();
    assert_eq!((&read.taken, &read.layouts, &read.roots), (&sample.taken, &sample.layouts, &sample.roots));
    assert!(read.regions.iter().map(|r| (r.start, &r.bytes)).eq(sample.regions.iter().map(|r| (r.start, &r.bytes))));
    let sites = read.sites.as_ref().unwrap();
    let stack = sites.dictionary.stacks.leaf_first(sites.stack_of(0x20_0100).unwrap());
    let calls: Vec<_> = stack.map(|site| (&*sites.dictionary.frames[site.frame].name, site.line)).collect();
    assert_eq!(calls, [("load", 5); 2]);
}

#[test]
fn a_file_gives_back_what_was_written() {
    assert_is_the_sample(&Snapshot::read(&file()[..]).unwrap());
}

#[test]
fn a_read_stays_within_one_region() {
    let snapshot = sample();
    assert_eq!(snapshot.bytes(0x2000 + 7, 2), Some(&[7, 9][..]));
    for (address, length) in [(0xfff, 1), (0x1000, 101), (0x2000 + 49, 2), (u64::MAX, 2), (0x1000, u64::MAX)] {
        assert_eq!(snapshot.bytes(address, length), None);
    }
}

#[test]
fn offsets_that_a_file_lacks_are_those_of_its_version_and_others_are_ignored() {
    let file = with_header(|header| {
        header["layouts"]["values"].as_object_mut().unwrap().remove("frame_slots").unwrap();
        header["layouts"]["stack"]["later"] = 7.into();
        header["later"] = true.into();
    });
    assert_is_the_sample(&Snapshot::read(&file[..]).unwrap());
}

#[test]
fn a_file_from_before_lazy_objects_were_read_gets_their_offsets() {
    let layouts = Layouts::of("8.4".parse().unwrap()).unwrap();
    let mut named = layouts.named();
    for field in ["eg_lazy_objects", "lazy_initialized", "callable_size", "callable_object", "bind_captured"] {
        assert_ne!(named.get_mut("heap").unwrap().remove(field).unwrap(), 0);
    }
    assert_eq!(Layouts::from_named(&named), Some(layouts));
}

#[test]
fn a_false_header_is_refused_before_memory_is_taken() {
    let read = |pointer, value: u64| {
        Snapshot::read(&with_header(|header| *header.pointer_mut(pointer).unwrap() = value.into())[..]).unwrap_err()
    };
    assert!(matches!(read("/regions/2/1", 1 << 50), Unreadable::TooLarge(_)));
    assert!(matches!(read("/regions/2/1", 1 << 28), Unreadable::Cut));
    for (pointer, value) in [
        ("/regions/2/1", u64::MAX),
        ("/regions/2/1", 100),
        ("/regions/1/0", 0x1001),
        ("/roots/heap", 8),
        ("/sites/stacks/0/0", 1),
        ("/sites/stacks/0/1", 9),
        ("/layouts/values/frame_slots", 1 << 40),
    ] {
        assert!(matches!(read(pointer, value), Unreadable::Damaged(_)), "{pointer}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_cut_file_is_refused(at: prop::sample::Index) {
        let file = file();
        let read = Snapshot::read(&file[..at.index(file.len())]);
        prop_assert!(matches!(read, Err(Unreadable::Cut | Unreadable::Foreign)), "{read:?}");
    }

    #[test]
    fn a_changed_file_is_refused_or_means_the_same(at: prop::sample::Index, bits in 1..=u8::MAX) {
        let mut file = file();
        *at.get_mut(&mut file) ^= bits;
        Snapshot::read(&file[..]).iter().for_each(assert_is_the_sample);
    }
}
