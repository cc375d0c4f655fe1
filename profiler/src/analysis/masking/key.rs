//! The shape of a cache key or of a URL: its words, with a placeholder for each id and token.

use std::net::Ipv6Addr;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::words::is_among;
use crate::analysis::route::{is_random_base64, is_word, mask_secrets};

/// The rest of a longer one is left out.
const MAX_KEY: usize = 250;
const ID: &str = "{id}";
/// Common in keys and paths, though they are spelled as a token might be.
const ODD_WORDS: &str = "2fa ajax algo amqp apcu authn authz away body buff bulk calc conv copy csrf ctrl curl dark dbal \
    dbname decade docs docx draw ec2 edge euro facade film freq fuzzy goal graphql grpc gzip h264 half \
    healthz help hmac i18n inbox intl ipv4 ipv6 jpeg jwks k8s kafka keyboard keys l10n lazy ldap leaf \
    libs livez load lyrics mark md5 memc mget mp3 mp4 msearch msgs mysql oauth2 oidc only passwd pgsql \
    pics proxy quiz rbac readyz reqs rhythm s3 safe self sftp sha1 sha256 snap soap stmt subkey suffix \
    swap switch talk taxonomy tmpl totp twig unix urls uuid walk webp work wpdb wpml xmlrpc zlib";

/// A placeholder of [`mask_secrets`], or else a run of letters, digits and escapes.
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\{(?:email|jwt|uuid|hash|text|id)\})|[[:alnum:]%+[^ -~]]+").expect("the pattern is fixed")
});
/// A token has marks among its letters, which would otherwise give each token a shape of its own.
static SPLIT_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let part = r"(?:\{(?:id|hash|n)\}[-_+=]*)";
    Regex::new(&format!(r"{part}*\{{(?:id|hash)\}}[-_+=]*{part}*")).expect("the pattern is fixed")
});

/// `v1`, `v2beta1`
static VERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^v[0-9]((alpha|beta)[0-9]?)?$").expect("the pattern is fixed"));
/// The user and the password of a URL, a value after `=`, and what may be an IPv6 address.
static VALUES: LazyLock<Regex> = LazyLock::new(|| {
    let address = r"(?-u:\b)[[:xdigit:]]{4}(?::[[:xdigit:]]{0,4}){2,7}";
    Regex::new(&format!("://(?:[^/@]*:.*|[^/]*)@|=[^:|/&=]+|{address}")).expect("the pattern is fixed")
});

/// `user:42:profile` becomes `user:{n}:profile`.
pub fn key_shape(key: &[u8]) -> String {
    // Base64 has slashes in it, which would split it into what look like words.
    let is_base64 = |part: &[u8]| {
        let letters = part.strip_suffix(b"==").or(part.strip_suffix(b"=")).unwrap_or(part);
        let is_in_alphabet = letters.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte));
        part.len().is_multiple_of(4) && is_in_alphabet && is_random_base64(letters)
    };
    let parts = key.split(|&byte| byte == b':').map(|part| if is_base64(part) { ID.as_bytes() } else { part });
    shape(&parts.take(MAX_KEY).collect::<Vec<_>>().join(&b':'))
}

fn shape(key: &[u8]) -> String {
    // What follows a space or a quote is free text, such as a search. So is the query of a URL.
    let is_free_text = |byte: &u8| b" \"'?".contains(byte) || byte.is_ascii_control();
    let end = key.iter().take(MAX_KEY).position(is_free_text).unwrap_or(key.len().min(MAX_KEY));
    let (kept, rest) = match key.get(end) {
        None => (key, ""),
        Some(b'?') => (&key[..end], "?{text}"),
        Some(_) => (&key[..key[..end].iter().rposition(|byte| b":/|".contains(byte)).map_or(0, |at| at + 1)], "{text}"),
    };
    let masked = mask_secrets(&VALUES.replace_all(&String::from_utf8_lossy(kept), value_shape));
    let shaped = PARTS.replace_all(&masked, |found: &Captures<'_>| match found.get(1) {
        Some(placeholder) => placeholder.as_str().to_owned(),
        None => part_shape(&found[0]),
    });
    let one_id = |found: &Captures<'_>| {
        // `{id}_name` keeps its separator.
        let mark = found[0].rsplit('}').next().filter(|_| found.get_match().end() < shaped.len());
        format!("{ID}{}", mark.unwrap_or_default())
    };
    SPLIT_TOKEN.replace_all(&shaped, one_id).into_owned() + rest
}

fn value_shape(found: &Captures<'_>) -> String {
    match &found[0] {
        user if user.starts_with("://") => "://",
        value if value.starts_with('=') => "={text}",
        address if address.trim_end_matches(':').parse::<Ipv6Addr>().is_ok() => ID,
        other => other,
    }
    .to_owned()
}

fn part_shape(part: &str) -> String {
    let letters = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let digits = part.len() - letters.len();
    let is_name = letters.bytes().all(|byte| byte.is_ascii_alphabetic()) && is_word(letters.as_bytes());
    let may_be_hex = letters.bytes().all(|byte| byte.is_ascii_hexdigit());
    match (letters.len(), digits) {
        (0, _) => "{n}".to_owned(),
        (_, 0) if is_name && !(may_be_hex && letters.len() > 5) => part.to_owned(),
        _ if is_among(part.as_bytes(), ODD_WORDS) || VERSION.is_match(part) => part.to_owned(),
        (4.., 1..) if is_name && !may_be_hex => format!("{letters}{{n}}"),
        _ => ID.to_owned(),
    }
}

/// A name or an address, with its port if it has one. Anything before an `@` is a user and a password.
pub fn host_shape(authority: &[u8]) -> String {
    let host = authority.rsplit(|&byte| byte == b'@').next().unwrap_or_default();
    let is_host =
        host.len() <= MAX_KEY && host.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(byte));
    // After a colon comes a port. Anything else may be a password that lost its `@`.
    let has_port_only =
        host.starts_with(b"[") || host.iter().skip_while(|&&byte| byte != b':').skip(1).all(u8::is_ascii_digit);
    if is_host && has_port_only {
        mask_secrets(&String::from_utf8_lossy(host).to_lowercase())
    } else {
        "{host}".to_owned()
    }
}

/// `api.example.com/users/{n}`, from a host and the target of a request to it.
pub fn request_shape(host: &[u8], target: &[u8]) -> String {
    // A request to a proxy has the whole URL.
    url_shape(target).unwrap_or_else(|| host_shape(host) + &path_shape(target))
}

/// The same from an HTTP URL; `None` for anything else.
pub fn url_shape(url: &[u8]) -> Option<String> {
    let has_scheme = |scheme: &&[u8]| url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    let scheme = [&b"http://"[..], b"https://"].into_iter().find(has_scheme)?;
    let rest = &url[scheme.len()..];
    let (authority, target) = rest.split_at(rest.iter().position(|byte| b"/?#".contains(byte)).unwrap_or(rest.len()));
    Some(host_shape(authority) + &path_shape(target))
}

fn path_shape(target: &[u8]) -> String {
    let path = target.split(|byte| b"?#;&=".contains(byte)).next().unwrap_or_default();
    if path.starts_with(b"/") { shape(path) } else { "/".to_owned() }
}
