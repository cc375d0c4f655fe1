//! A 64-bit hash that BPF can compute: no tables, no 128-bit products.

/// Folds `word` into `state`. For a given state it is a bijection, and each input bit reaches all output bits.
#[inline(always)]
pub const fn mix(state: u64, word: u64) -> u64 {
    let mut x = (state.rotate_left(23) ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    x = (x ^ (x >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    x ^ (x >> 32)
}

/// A cheaper [`mix`], for a `state` that is a hash already. A change to `word` reaches fewer bits.
#[inline(always)]
pub const fn fold(state: u64, word: u64) -> u64 {
    let x = (state ^ word).wrapping_mul(0xd6e8_feb8_6659_fd93);
    x ^ (x >> 32)
}
