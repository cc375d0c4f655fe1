//! Finds the URL that the client asked for. Behind a front controller PHP's own `request_uri` is
//! just `/index.php`, and `$_SERVER` may never be built.

use crate::maps::Engine;

/// In a `fcgi_request`: the slot of its environment's hash table that `REQUEST_URI` falls in.
const FCGI_SLOT: u64 = 8576;
/// The first word of that variable's `fcgi_hash_bucket`: its name's length above its hash.
const FCGI_KEY: u64 = 11 << 32 | 1955;
const FCGI_NAME: u64 = 8;
const FCGI_VALUE: u64 = 24;
const FCGI_NEXT: u64 = 32;
const FCGI_CHAIN: u32 = 8;

/// In mod_php's `php_struct`.
const APACHE_REQUEST: u64 = 8;
/// In a `request_rec`: `the_request`, which a rewrite leaves as it was.
const APACHE_REQUEST_LINE: u64 = 48;

/// The address of a C string that holds the URL; under Apache, the whole request line.
///
/// `context` and `uri` are `SG(server_context)` and `SG(request_info).request_uri`, and `word` reads
/// the process's memory, giving 0 where it can't.
#[inline(always)]
pub fn url_address(engine_flags: u32, context: u64, uri: u64, word: impl Fn(u64) -> u64) -> u64 {
    let field = |base: u64, offset| word(base.wrapping_add(offset));
    let mut found = 0;
    if engine_flags & Engine::APACHE != 0 {
        found = field(field(context, APACHE_REQUEST), APACHE_REQUEST_LINE);
    // Plain CGI sets the context to 1.
    } else if engine_flags & Engine::FASTCGI != 0 && context > 1 {
        let mut bucket = field(context, FCGI_SLOT);
        for _ in 0..FCGI_CHAIN {
            if bucket == 0 {
                break;
            }
            if word(bucket) == FCGI_KEY && word(field(bucket, FCGI_NAME)) == u64::from_le_bytes(*b"REQUEST_") {
                found = field(bucket, FCGI_VALUE);
                break;
            }
            bucket = field(bucket, FCGI_NEXT);
        }
    }
    if found == 0 { uri } else { found }
}
