//! A copy of a C structure, whose fields are at offsets known only at run time.

/// `N` is a power of two. Offsets wrap instead of being checked, which the BPF verifier can follow
/// and which leaves no path that panics.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Words<const N: usize>(pub [u64; N]);

impl<const N: usize> Words<N> {
    pub const ZERO: Self = Self([0; N]);

    #[inline(always)]
    pub fn u64(&self, offset: u32) -> u64 {
        self.0[wrap::<N>(offset as usize / 8)]
    }

    /// The eight words from an offset that is within a page, for one check of the bounds.
    #[inline(always)]
    pub fn eight(&self, offset: u64) -> Option<&[u64; 8]> {
        self.0.get(wrap::<512>(offset as usize / 8)..)?.first_chunk()
    }

    #[inline(always)]
    pub fn u32(&self, offset: u32) -> u32 {
        (self.u64(offset) >> (offset % 8 * 8)) as u32
    }

    #[inline(always)]
    pub fn u8(&self, offset: u32) -> u8 {
        self.u32(offset) as u8
    }

    /// The first `len` bytes, or all if there are fewer.
    #[inline(always)]
    pub fn bytes_mut(&mut self, len: usize) -> &mut [u8] {
        let len = at_most(len, N * 8);
        // SAFETY: the length is within the array, and any bytes are a valid u64.
        unsafe { core::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), len) }
    }
}

/// `index` modulo `N`, a power of two.
#[inline(always)]
pub fn wrap<const N: usize>(index: usize) -> usize {
    opaque(index) & (N - 1)
}

#[inline(always)]
pub fn at_most(value: usize, limit: usize) -> usize {
    opaque(value).min(limit)
}

/// The numbers under both `count` and `LIMIT`. An older verifier sees a loop end only by a constant of its own.
#[inline(always)]
pub fn up_to<const LIMIT: u32>(count: u32) -> impl Iterator<Item = u32> {
    (0..LIMIT).take_while(move |&number| (number as usize) < opaque(count as usize))
}

/// Hides what the optimiser knows of a value. It would drop a bound that it can prove, and the
/// verifier can't always repeat the proof.
#[inline(always)]
fn opaque(value: usize) -> usize {
    #[cfg(target_arch = "bpf")]
    // SAFETY: it reads a local variable.
    return unsafe { core::ptr::read_volatile(&value) };
    #[cfg(not(target_arch = "bpf"))]
    value
}
