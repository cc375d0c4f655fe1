//! Finds the URL and the host that the client asked for. Behind a front controller PHP's own `request_uri` is
//! just `/index.php`, and `$_SERVER` may never be built.

use crate::maps::Engine;

/// In a `fcgi_request`: the slots of its environment's hash table.
const FCGI_SLOTS: u64 = 8296;
const FCGI_SLOT_COUNT: u64 = 128;
/// And `ended`, which is set once the whole response has been sent.
const FCGI_ENDED: u64 = 24;
const FCGI_NAME: u64 = 8;
const FCGI_VALUE: u64 = 24;
const FCGI_NEXT: u64 = 32;
const FCGI_CHAIN: u32 = 8;

/// In mod_php's `php_struct`.
const APACHE_REQUEST: u64 = 8;
/// In a `request_rec`: `the_request`, which a rewrite leaves as it was.
const APACHE_REQUEST_LINE: u64 = 48;
const APACHE_HOST: u64 = 80;

/// The first bytes of an `lsapi_req_header`: "LS", and the type that begins a request.
const LSAPI_MAGIC: u32 = u32::from_le_bytes(*b"LS\x01\0");
/// In that header: `m_scriptNameOff`, and its end, where the variables begin.
const LSAPI_SCRIPT_NAME: u64 = 20;
const LSAPI_VARIABLES: u64 = 44;
/// How many of malloc's steps of 16 bytes the header may lie before the script's name.
const LSAPI_REACH: u64 = 512;
const LSAPI_MAX_VARIABLES: u32 = 96;

/// The address of a C string that holds the URL; under Apache, the whole request line.
///
/// `context` and `uri` are `SG(server_context)` and `SG(request_info).request_uri`, and `word` reads
/// the process's memory, giving 0 where it can't. `in_packet` is [`lsapi_url`] of [`lsapi_header`], which BPF has
/// to call as functions of their own.
#[inline(always)]
pub fn url_address(
    engine_flags: u32,
    context: u64,
    uri: u64,
    word: impl Fn(u64) -> u64,
    in_packet: impl Fn(u64) -> u64,
) -> u64 {
    let field = |base: u64, offset| word(base.wrapping_add(offset));
    let mut found = 0;
    if engine_flags & Engine::APACHE != 0 {
        found = field(field(context, APACHE_REQUEST), APACHE_REQUEST_LINE);
    } else if engine_flags & Engine::LITESPEED != 0 {
        found = in_packet(uri);
    } else if engine_flags & Engine::FASTCGI != 0 {
        found = fastcgi_variable(context, const { &FastCgiName::new(b"REQUEST_URI") }, word);
    }
    if found == 0 { uri } else { found }
}

/// The address of a C string that holds the Host header, or 0 where only `$_SERVER` has it.
#[inline(always)]
pub fn host_address(engine_flags: u32, context: u64, word: impl Fn(u64) -> u64) -> u64 {
    if engine_flags & Engine::APACHE != 0 {
        word(word(context.wrapping_add(APACHE_REQUEST)).wrapping_add(APACHE_HOST))
    } else if engine_flags & Engine::FASTCGI != 0 {
        fastcgi_variable(context, const { &FastCgiName::new(b"HTTP_HOST") }, word)
    } else {
        0
    }
}

/// Likewise for the `traceparent` header.
#[inline(always)]
pub fn trace_parent_address(engine_flags: u32, context: u64, word: impl Fn(u64) -> u64) -> u64 {
    if engine_flags & Engine::FASTCGI == 0 {
        return 0;
    }
    fastcgi_variable(context, const { &FastCgiName::new(b"HTTP_TRACEPARENT") }, word)
}

struct FastCgiName {
    /// The first word of its `fcgi_hash_bucket`: its length above its hash.
    key: u64,
    first_word: u64,
}

impl FastCgiName {
    const fn new(name: &[u8]) -> Self {
        let length = name.len();
        let hash = name[3] as u64 * 4 + name[length - 2] as u64 * 16 + name[length - 1] as u64 * 4 + length as u64;
        let first_word = u64::from_le_bytes([name[0], name[1], name[2], name[3], name[4], name[5], name[6], name[7]]);
        Self { key: (length as u64) << 32 | hash, first_word }
    }
}

#[inline(always)]
fn fastcgi_variable(context: u64, name: &FastCgiName, word: impl Fn(u64) -> u64) -> u64 {
    let field = |base: u64, offset| word(base.wrapping_add(offset));
    // Plain CGI sets the context to 1.
    let mut bucket = if context > 1 { field(context, FCGI_SLOTS + name.key % FCGI_SLOT_COUNT * 8) } else { 0 };
    for _ in 0..FCGI_CHAIN {
        if bucket == 0 {
            break;
        }
        if word(bucket) == name.key && word(field(bucket, FCGI_NAME)) == name.first_word {
            return field(bucket, FCGI_VALUE);
        }
        bucket = field(bucket, FCGI_NEXT);
    }
    0
}

/// Whether a FastCGI request has sent its whole response, as by `fastcgi_finish_request()`.
#[inline(always)]
pub fn has_responded(engine_flags: u32, context: u64, word: impl Fn(u64) -> u64) -> bool {
    engine_flags & Engine::FASTCGI != 0 && context > 1 && word(context.wrapping_add(FCGI_ENDED)) as u32 & 0xff == 1
}

/// Under LiteSpeed, PHP's `request_uri` is the value of `SCRIPT_NAME` in the
/// packet that the server sent, and no symbol leads to that packet. Gives 0 if its header isn't found.
#[inline(always)]
pub fn lsapi_header(uri: u64, word: impl Fn(u64) -> u64) -> u64 {
    let mut candidates = (0..LSAPI_REACH).map(|step| (uri & !15).wrapping_sub(step * 16));
    let points_to_uri =
        |header: u64| header.wrapping_add(word(header.wrapping_add(LSAPI_SCRIPT_NAME)) & 0xffff_ffff) == uri;
    let header = candidates.find(|&header| header != uri && points_to_uri(header)).unwrap_or(0);
    if word(header) as u32 & 0xff_ffff == LSAPI_MAGIC { header } else { 0 }
}

/// The value of `REQUEST_URI` in the packet with this header, or 0.
#[inline(always)]
pub fn lsapi_url(header: u64, word: impl Fn(u64) -> u64) -> u64 {
    if header == 0 {
        return 0;
    }
    let mut variable = header.wrapping_add(LSAPI_VARIABLES);
    for _ in 0..LSAPI_MAX_VARIABLES {
        // The lengths of the name and of the value, with their NULs, and then the name.
        let head = word(variable);
        let name_length = (head as u16).swap_bytes();
        let value_length = ((head >> 16) as u16).swap_bytes();
        let name = variable.wrapping_add(4);
        let difference = (head >> 32 ^ u64::from(u32::from_le_bytes(*b"REQU")))
            | (word(name.wrapping_add(4)) ^ u64::from_le_bytes(*b"EST_URI\0"));
        if difference == 0 {
            return name.wrapping_add(name_length.into());
        }
        variable = name.wrapping_add(u64::from(name_length) + u64::from(value_length));
    }
    0
}
