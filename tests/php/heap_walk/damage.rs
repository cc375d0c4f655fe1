//! Snapshots whose file is sound, but whose memory isn't.

use std::fs;
use std::ops::Range;

use serde_json::Value;

use super::{json, resting};
use crate::support::{Php, Scratch, phpbpf, run};

/// The magic number and the format's version, after which all is compressed.
const PREAMBLE: usize = 12;
const CHUNK: u64 = 2 << 20;

#[derive(Clone)]
struct Snapshot {
    preamble: Vec<u8>,
    header: Value,
    /// The header's length, the header, then each region.
    content: Vec<u8>,
}

impl Snapshot {
    fn of_holders() -> Self {
        let script = resting(&Php::under_test().opcache(false), "heap/holders.php");
        let scratch = Scratch::default();
        let path = scratch.path("sound.phpsnap");
        run(phpbpf(&format!("heap -p {} -o", script.pid())).arg(&path)).ok();
        let file = fs::read(path).unwrap();
        let content = zstd::decode_all(&file[PREAMBLE..]).unwrap();
        let length = u32::from_le_bytes(*content.first_chunk().unwrap()) as usize;
        let header = serde_json::from_slice(&content[4..][..length]).unwrap();
        Self { preamble: file[..PREAMBLE].to_vec(), header, content }
    }

    fn number(&self, pointer: &str) -> u64 {
        self.header.pointer(pointer).and_then(Value::as_u64).expect(pointer)
    }

    /// Where the word at an address is in `content`.
    fn place(&self, address: u64) -> Range<usize> {
        let mut end = self.content.len();
        for region in self.header["regions"].as_array().unwrap().iter().rev() {
            let [start, size] = [0, 1].map(|field| region[field].as_u64().unwrap());
            end -= size as usize;
            if (start..start + size).contains(&address) {
                let first = end + (address - start) as usize;
                return first..first + 8;
            }
        }
        panic!("{address:#x} wasn't copied");
    }

    fn word(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.content[self.place(address)].try_into().unwrap())
    }

    fn set(&mut self, address: u64, word: u64) {
        let place = self.place(address);
        self.content[place].copy_from_slice(&word.to_le_bytes());
    }

    fn summary(&self) -> Value {
        let scratch = Scratch::default();
        let file = [self.preamble.clone(), zstd::encode_all(&self.content[..], 1).unwrap()].concat();
        json(&format!("report {}", scratch.write("damaged.phpsnap", file).display()))["summary"].take()
    }
}

#[test]
fn cyclic_lists_are_cut_and_counted() {
    let mut snapshot = Snapshot::of_holders();
    let heap = snapshot.number("/roots/heap");
    let [free_slot, huge_list] =
        ["free_slot", "huge_list"].map(|field| heap + snapshot.number(&format!("/roots/heap_offsets/{field}")));
    let heads = (0..30).map(|bin| snapshot.word(free_slot + bin * 8)).filter(|&head| head != 0).collect::<Vec<_>>();
    assert!(heads.len() > 10);
    heads.iter().for_each(|&head| snapshot.set(head, head));
    // A `zend_mm_huge_list` has its link third.
    let huge = snapshot.word(huge_list);
    snapshot.set(huge + 16, huge);
    assert_eq!(snapshot.summary()["damaged_lists"], heads.len() + 1);
}

#[test]
fn a_bad_pointer_costs_one_node() {
    let mut snapshot = Snapshot::of_holders();
    let sound = snapshot.summary();
    // The innermost frame is that of `sleep`, and its argument becomes a counted string at an odd address.
    let frame = snapshot.word(snapshot.number("/roots/executor") + snapshot.number("/layouts/stack/eg_frame"));
    let argument = frame + snapshot.number("/layouts/values/frame_slots");
    snapshot.set(argument, frame + 1);
    snapshot.set(argument + 8, 0x106);
    let damaged = snapshot.summary();
    assert_eq!((&sound["bad_pointers"], &damaged["bad_pointers"]), (&0.into(), &1.into()));
    assert_eq!(damaged["reached"], sound["reached"]);
}

#[test]
fn random_damage_neither_crashes_nor_hangs() {
    let sound = Snapshot::of_holders();
    let chunk = sound.number("/roots/heap") / CHUNK * CHUNK;
    let executor = sound.number("/roots/executor");
    // The payloads, which fill most of the heap, are of no interest.
    let words = (chunk..chunk + CHUNK).chain(executor..executor + 1024).step_by(8);
    let words: Vec<_> =
        words.filter(|&address| ![0, u64::from_le_bytes([b'x'; 8])].contains(&sound.word(address))).collect();
    let mut faults = 0;
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut snapshot = sound.clone();
        for _ in 0..40 << seed {
            let [address, other] = [(); 2].map(|()| words[random.usize(..words.len())]);
            let word = match random.u8(..5) {
                0 => random.u64(..),
                1 => u64::MAX - random.u64(..64),
                2 => other,
                3 => sound.word(other),
                _ => sound.word(address) ^ 1 << random.u8(..64),
            };
            snapshot.set(address, word);
        }
        let summary = snapshot.summary();
        let figure = |key: &str| summary[key].as_u64().unwrap();
        assert_eq!(figure("reached") + figure("unreached"), figure("zend_mm_heap_usage"), "seed {seed}");
        faults += figure("bad_pointers") + figure("damaged_lists");
    }
    assert!(faults > 0);
}
