//! The functions whose frames the walk must stop and look at. The id of such a function's name says so, which
//! costs the other frames nothing.

use bytemuck::{Pod, Zeroable};

pub const MAX_MARKS: usize = 32;
/// How much of a name is compared.
pub const PREFIX_WORDS: usize = 8;

/// The top bits of a marked id. The index of its [`Mark`] follows, and then 32 bits of the name's hash.
const MARKED: u64 = 0x6d_61_72;
const LOWER_CASE: u64 = 0x2020_2020_2020_2020;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Role {
    /// Ends the list.
    None = 0,
    /// Its first argument is part of its name, as for WordPress's `do_action`.
    Hook,
    /// A call of it is a job.
    Job,
    /// It waits for a job, which lasts from its return to its next call.
    Accept,
    /// A job calls it with its response.
    Respond,
    /// It runs jobs, so its process is a worker.
    Loop,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Mark {
    pub function: Prefix,
    pub class: Prefix,
    /// A [`Role`].
    pub role: u32,
    /// The first [`Step`](crate::lookup::Step) of what is read as a call begins, and as it ends.
    pub on_entry: u16,
    pub on_exit: u16,
}

/// A name or its beginning, in either case.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Prefix {
    words: [u64; PREFIX_WORDS],
    masks: [u64; PREFIX_WORDS],
    shortest: u64,
    longest: u64,
}

impl Prefix {
    pub fn new(name: &[u8], is_whole: bool) -> Self {
        let shortest = name.len() as u64;
        let mut prefix = Self { shortest, longest: if is_whole { shortest } else { u64::MAX }, ..Self::zeroed() };
        bytemuck::bytes_of_mut(&mut prefix.words).iter_mut().zip(name).for_each(|(to, &from)| *to = from | 0x20);
        bytemuck::bytes_of_mut(&mut prefix.masks).iter_mut().take(name.len()).for_each(|mask| *mask = 0xff);
        prefix
    }

    /// `string` is a length, and then the bytes.
    #[inline(always)]
    pub fn matches(&self, string: &[u64; 1 + PREFIX_WORDS]) -> bool {
        let mut difference = 0;
        for index in 0..PREFIX_WORDS {
            difference |= ((string[1 + index] | LOWER_CASE) & self.masks[index]) ^ self.words[index];
        }
        difference == 0 && (self.shortest..=self.longest).contains(&string[0])
    }
}

impl Mark {
    #[inline(always)]
    pub fn is(&self, role: Role) -> bool {
        self.role == role as u32
    }
}

/// The id of a name with this hash that the mark at `index` matches.
#[inline(always)]
pub fn marked(hash: u64, index: u32) -> u64 {
    MARKED << 40 | u64::from(index) << 32 | hash & 0xffff_ffff
}

/// That of a name that none matches.
#[inline(always)]
pub fn unmarked(hash: u64) -> u64 {
    if hash >> 40 == MARKED { !hash } else { hash }
}

/// The index of an id's mark.
#[inline(always)]
pub fn mark_of(id: u64) -> Option<u32> {
    (id >> 40 == MARKED).then_some((id >> 32) as u32 & 0xff)
}
