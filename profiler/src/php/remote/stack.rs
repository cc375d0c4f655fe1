//! Runs the shared walker on another process's memory.

use bytemuck::Zeroable;
use foldhash::HashMap;
use profiler_common::layout::{CLASS_NAME, Layout, STRING_BYTES, STRING_LENGTH};
use profiler_common::walk::{Function, Host, STEPS, Start, Walk, outer_frames};
use profiler_common::wire::{Ending, MAX_DEPTH, MAX_STRING, Name, RawSite};

use crate::linux::memory::Memory;
use crate::model::{Frame, Pseudo};
use crate::php::naming;

pub struct RemoteStack {
    /// The root first.
    pub frames: Vec<(Frame, u32)>,
    /// The `zend_execute_data` of each frame; 0 where that isn't known.
    pub addresses: Vec<u64>,
    pub ending: Ending,
}

struct RemoteHost<'a> {
    memory: &'a Memory,
    class_line: u32,
    /// A name's id is its index here, plus one.
    names: Vec<Frame>,
    known: HashMap<u64, (u64, u32)>,
    sites: Vec<(RawSite, u64)>,
}

pub fn walk(memory: &Memory, layout: &Layout, start: Start) -> RemoteStack {
    let class_line = layout.class_line;
    let mut host = RemoteHost { memory, class_line, names: Vec::new(), known: HashMap::default(), sites: Vec::new() };
    let mut walk = Walk::new(*layout, start);
    for _ in 0..STEPS * STEPS {
        let address = walk.start.frame;
        let depth = host.sites.len();
        if !walk.step(&mut host) {
            break;
        }
        // A frameless call comes before the frame that makes it.
        if let Some((_, slot)) = host.sites[depth..].last_mut().filter(|(site, _)| site.delegating == 0) {
            *slot = address;
        }
    }

    let RemoteHost { names, mut sites, .. } = host;
    // Of a chain of generators that was cut, it is the inner end that is missing.
    while walk.ending != Ending::Root && sites.pop_if(|(site, _)| site.delegating != 0).is_some() {}
    sites.split_mut(|(site, _)| site.delegating == 0).for_each(<[_]>::reverse);
    let named = |&(site, address): &(RawSite, u64)| {
        let frame =
            if site == RawSite::CUT { Pseudo::Truncated.into() } else { names.get(site.name as usize - 1)?.clone() };
        Some(((frame, site.line), address))
    };
    let (frames, addresses) = sites.iter().rev().filter_map(named).unzip();
    RemoteStack { frames, addresses, ending: walk.ending }
}

impl RemoteHost<'_> {
    /// From the record that the BPF programs would send, so that both give the same names.
    fn frame(&self, function: Function) -> Option<Frame> {
        let mut name = Name { kind: function.kind, line: function.line, ..Name::zeroed() };
        let mut class = 0;
        if function.class != 0 {
            class = self.memory.get(function.class, CLASS_NAME)?;
            // An internal class has no line.
            if function.file != 0 {
                name.class_line = self.memory.get(function.class, self.class_line)?;
            }
        }
        let mut strings = Vec::new();
        for string in [function.name, class, function.file] {
            let length: u64 = if string == 0 { 0 } else { self.memory.get(string, STRING_LENGTH)? };
            strings.extend(length.to_ne_bytes());
            let start = strings.len();
            strings.resize(start + length.min(MAX_STRING as u64) as usize, 0);
            self.memory.read(string.wrapping_add(STRING_BYTES.into()), &mut strings[start..])?;
            strings.resize(strings.len().next_multiple_of(8), 0);
        }
        naming::frame(&name, &strings)
    }
}

impl Host for RemoteHost<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.memory.read(address, into).is_some()
    }

    fn identify(&mut self, function: Function) -> u64 {
        let Some(frame) = self.frame(function) else { return 0 };
        self.names.push(frame);
        self.names.len() as u64
    }

    fn recall(&mut self, key: u64) -> Option<(u64, u32)> {
        self.known.get(&key).copied()
    }

    fn remember(&mut self, key: u64, name: u64, line: u32) {
        self.known.insert(key, (name, line));
    }

    fn push(&mut self, site: RawSite) -> bool {
        let has_room = self.sites.len() < MAX_DEPTH;
        self.sites.extend(has_room.then_some((site, 0)));
        has_room
    }

    fn room(&self) -> usize {
        MAX_DEPTH - self.sites.len()
    }

    fn reserve(&self) -> usize {
        outer_frames(MAX_DEPTH)
    }
}
