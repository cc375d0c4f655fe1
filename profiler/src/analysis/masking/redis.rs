//! Which argument of a Redis command is its key. No other is shown, since it can be a value or a password.

use super::key_shape;
use super::words::is_among;

/// Those whose first argument is a key, a pattern of keys or a channel.
const KEYED: &str = "APPEND BITCOUNT BITFIELD BITPOS BLMOVE BLPOP BRPOP BRPOPLPUSH BZPOPMAX BZPOPMIN COPY DECR DECRBY DEL \
    DUMP EXISTS EXPIRE EXPIREAT EXPIRETIME GET GETBIT GETDEL GETEX GETRANGE GETSET INCR INCRBY INCRBYFLOAT KEYS LINDEX \
    LINSERT LLEN LMOVE LPOP LPOS LPUSH LPUSHX LRANGE LREM LSET LTRIM MGET MOVE MSET MSETNX PERSIST PEXPIRE PEXPIREAT PFADD \
    PFCOUNT PFMERGE PSETEX PSUBSCRIBE PTTL PUBLISH RENAME RENAMENX RESTORE RPOP RPOPLPUSH RPUSH RPUSHX SADD SCARD SDIFF \
    SDIFFSTORE SET SETBIT SETEX SETNX SETRANGE SINTER SINTERSTORE SISMEMBER SMEMBERS SMISMEMBER SMOVE SORT SPOP \
    SRANDMEMBER SREM SSCAN STRLEN SUBSCRIBE SUNION SUNIONSTORE TOUCH TTL TYPE UNLINK WATCH XACK XADD XAUTOCLAIM XCLAIM XDEL \
    XLEN XPENDING XRANGE XREVRANGE XTRIM";
const LONGEST_NAME: usize = 32;

/// `GET user:{n}`, from a command's name and its first arguments. `None` if it has no name.
pub fn redis_command(arguments: &[&[u8]]) -> Option<String> {
    let is_name = |name: &&&[u8]| {
        (1..=LONGEST_NAME).contains(&name.len())
            && name.iter().all(|byte| byte.is_ascii_alphabetic() || b"._".contains(byte))
    };
    let name = String::from_utf8_lossy(arguments.first().filter(is_name)?).to_uppercase();
    let runs_script = name.starts_with("EVAL") || name.starts_with("FCALL");
    // All the commands of hashes, sorted sets, places and documents have a key.
    let is_of_keyed_family = name != "HELLO" && ["H", "Z", "GEO", "JSON."].iter().any(|start| name.starts_with(start));
    let key = match arguments {
        [_, _, count, key, ..] if runs_script && *count != b"0" => key,
        [_, key, ..] if is_of_keyed_family || is_among(name.as_bytes(), KEYED) => key,
        _ => return Some(name),
    };
    Some(format!("{name} {}", key_shape(key)))
}
