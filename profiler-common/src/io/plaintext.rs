//! Knows the plain text of a TLS record by its first bytes and its length.
//!
//! While a TLS library sends, its callers still hold a pointer to what it has encrypted, so that pointer is among the
//! words of the C stack. This tells it from the others.

/// What a record adds to its plain text: under ChaCha20 in TLS 1.2, in TLS 1.3, and under AES-GCM in TLS 1.2.
pub const USUAL_OVERHEADS: [u32; 3] = [21, 22, 29];
/// A longer message is sent in several records. PHP before 7.4 writes to a stream in pieces of this size.
pub const LONG_MESSAGE: u32 = 8192;

/// How much of a request's first line is searched for its version.
const LINE_BYTES: u64 = 256;

/// Whether the bytes at `address` can be what was encrypted into `sent` bytes. `word` reads eight bytes.
///
/// An HTTP request doesn't give its own length, so only `may_be_http` keeps a stale one out.
#[inline(always)]
pub fn is_message(address: u64, sent: u32, may_be_http: bool, word: impl Fn(u64) -> u64) -> bool {
    let head = word(address).to_le_bytes();
    let is_long = sent >= LONG_MESSAGE;
    // `end` is the last bytes, and `mask` picks them from the last word.
    let ends_with = |end: u64, mask: u64| {
        let last_word = |overhead: u32| word(address.wrapping_add(sent.into()).wrapping_sub((overhead + 8).into()));
        USUAL_OVERHEADS.into_iter().any(|overhead| last_word(overhead) & mask == end)
    };
    let postgresql_length = u32::from_be_bytes([head[1], head[2], head[3], head[4]]);
    match head {
        _ if is_mysql(head, sent) => true,
        [b'*', b'1'..=b'9', b'\r' | b'0'..=b'9', ..] => is_long || ends_with(0x0a0d << 48, 0xffff << 48),
        // The end of a long one is unknown. A text follows its length, which tells it from a pointer or random bytes.
        [b'Q' | b'P', 0, .., 1..=0x7f] | [b'B', 0, _, _, _, 0, ..] if is_long => postgresql_length >= 8,
        [b'Q' | b'X', 0, ..] => fills(postgresql_length + 1, sent),
        // A Parse, a Bind or a Close has other messages behind it, of which the last is a Sync.
        [b'P' | b'B' | b'C', 0, ..] => ends_with(u64::from_le_bytes(*b"\0\0\0S\0\0\0\x04"), u64::MAX << 24),
        _ => may_be_http && is_http(head),
    }
}

/// Three bytes of length, a sequence number of 0, and a command. Two small numbers, as in the header of a PHP value,
/// look the same. So does a small number that has been stored over half of a pointer. So a text or the number of a
/// statement must follow, within the length, which leaves out a ping.
#[inline(always)]
fn is_mysql(head: [u8; 8], sent: u32) -> bool {
    let length = u32::from_le_bytes([head[0], head[1], head[2], head[3]]);
    let has_number = head[5] | head[6] | head[7] != 0;
    let is_sound = match head[4] {
        0x02 | 0x03 | 0x16 => head[7] != 0 && length >= 4,
        0x11 | 0x17 => has_number && length >= 10,
        0x18 => has_number && length >= 7,
        0x19 | 0x1a => has_number && length == 5,
        0x1c => has_number && length == 9,
        _ => false,
    };
    is_sound && (fills(length.wrapping_add(4), sent) || sent >= LONG_MESSAGE && (sent / 2..1 << 24).contains(&length))
}

/// Whether these first bytes are of a request as HTTP/2 packs it, or of the greeting that goes before the first.
#[inline(always)]
pub fn is_http2_frame(head: [u8; 8], sent: u32) -> bool {
    const HEADERS: u8 = 1;
    let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
    // The flags are END_HEADERS, and perhaps END_STREAM and PRIORITY.
    let is_headers = head[3] == HEADERS && head[4] & !0x21 == 4 && head[5] == 0 && (3..sent).contains(&length);
    is_headers || &head == b"PRI * HT"
}

/// Whether the request at `address` says that it is of HTTP/1. Under HTTP/2, such a text is only a request's body.
#[inline(always)]
pub fn is_of_http1(address: u64, word: impl Fn(u64) -> u64) -> bool {
    let mut places = (0..LINE_BYTES).map(|offset| word(address.wrapping_add(offset)));
    let line_end = places.find(|&bytes| bytes >> 56 == u64::from(b'\r'));
    line_end.is_some_and(|bytes| bytes << 16 == u64::from_le_bytes(*b"\0\0TTP/1."))
}

/// A method in capitals, and the start of a path.
#[inline(always)]
pub fn is_http(head: [u8; 8]) -> bool {
    let mut is_method = head[0].is_ascii_uppercase() & head[1].is_ascii_uppercase();
    let mut found = (&head == b"OPTIONS ") | (&head == b"PROPFIND");
    for last in 2..6 {
        is_method &= head[last].is_ascii_uppercase();
        found |= is_method & (head[last + 1] == b' ') & (head[last + 2] == b'/');
    }
    found
}

#[inline(always)]
fn fills(length: u32, sent: u32) -> bool {
    let overhead = sent.wrapping_sub(length);
    USUAL_OVERHEADS.into_iter().fold(false, |found, usual| found | (usual == overhead))
}

#[cfg(test)]
mod tests {
    use super::{is_http2_frame, is_message, is_of_http1};

    fn words_of(text: &[u8]) -> impl Fn(u64) -> u64 {
        let byte = |address: u64| text.get(address as usize).copied().unwrap_or(0);
        move |address| u64::from_le_bytes(core::array::from_fn(|index| byte(address + index as u64)))
    }

    fn is_known(text: &[u8], sent: usize, may_be_http: bool) -> bool {
        is_message(0, sent as u32, may_be_http, words_of(text))
    }

    #[test]
    fn a_request_of_http2_is_told_from_a_body_that_looks_like_one() {
        assert!(is_http2_frame(*b"\0\0\x12\x01\x05\0\0\0", 49));
        assert!(!is_http2_frame(*b"\0\0\x12\x01\x05\0\0\0", 17));
        assert!(is_of_http1(0, words_of(b"GET /a HTTP/1.1\r\n")));
        assert!(!is_of_http1(0, words_of(b"GET /a HTTP/2\r\nVia: HTTP/1.1\r\n")));
    }

    #[test]
    fn a_message_is_known_only_at_its_own_length() {
        let messages: [&[u8]; 3] = [b"\x09\0\0\0\x03SELECT 1", b"Q\0\0\0\x0dSELECT 1\0", b"*1\r\n$4\r\nPING\r\n"];
        for message in messages {
            assert!(is_known(message, message.len() + 22, false), "{message:?}");
            assert!(!is_known(message, message.len() + 200, false), "{message:?}");
        }
    }

    #[test]
    fn a_php_string_is_no_mysql_packet() {
        assert!(!is_known(b"\x09\0\0\0\x16\0\0\0", 13 + 22, false));
    }

    /// The rows of `LOAD DATA LOCAL` end with an empty packet, which must not be taken for the statement again.
    #[test]
    fn a_small_number_over_half_of_a_pointer_is_no_mysql_packet() {
        for pointer in (0..256u64).map(|byte| (0x7f00 | byte) << 32) {
            for number in 0..4 {
                let head = (pointer | number).to_le_bytes();
                assert!(!is_known(&head, 4 + 22, false) && !is_known(&head, 5 + 22, false), "{head:?}");
            }
        }
        assert!(is_known(b"\x0a\0\0\0\x17\x7f\0\0\0\0\x01\0\0\0", 14 + 22, false));
    }

    #[test]
    fn a_pointer_is_no_long_message_to_postgresql() {
        assert!(is_known(b"P\0\0\0\x20\0INSERT", 16406, false));
        for pointer in [0x55d3_8a41_1250u64, 0x55d3_8a41_0050, 0x0241_0050] {
            assert!(!is_known(&pointer.to_le_bytes(), 16406, true), "{pointer:x}");
        }
    }

    #[test]
    fn a_request_is_known_only_where_one_is_expected() {
        assert!(is_known(b"DELETE /a HTTP/1.1\r\n", 60, true));
        assert!(!is_known(b"DELETE /a HTTP/1.1\r\n", 60, false));
        assert!(!is_known(b"GETTING", 60, true));
    }
}
