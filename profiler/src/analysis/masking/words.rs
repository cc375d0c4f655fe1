//! Lists of keywords and names, each written as one string.

/// `words` has a space between each two. Case doesn't matter.
pub fn is_among(word: &[u8], words: &str) -> bool {
    word.len() <= words.len()
        && words.as_bytes().split(|&byte| byte == b' ').any(|listed| listed.eq_ignore_ascii_case(word))
}
