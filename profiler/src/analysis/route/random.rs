//! Tells random text, such as `Xk3vQpLm9zTrWb7Y`, from a name, such as `getOauth2AccessTokenV2`.
//!
//! A name has few words for its length, and their letters follow each other as they do in speech. Each sign of that
//! earns points. The tests hold the names that must be kept, and the share of random tokens that may be missed.

/// Shorter text has too few letters to judge by.
const SHORTEST: usize = 15;
/// This many hexadecimal digits are a hash.
const SHORTEST_HEX: usize = 12;
/// What five letters score when each often follows the one before.
const CLEAR_WORD: i64 = 17;

/// For each of `a` to `z`, the letters that often follow it.
const FOLLOWERS: [&str; 26] = [
    "bcdgiklmnprstuvy",
    "abeilorsuy",
    "acehiklortuz",
    "adeilorsu",
    "acdefgiklmnprstvwx",
    "aefilorstuy",
    "aeghilnorsu",
    "aeilorstuy",
    "acdefgklmnoprstvz",
    "aeiosu",
    "aeilnorstu",
    "adeilostuy",
    "abeilmopsu",
    "acdefgiknostuy",
    "bcdfgiklmnoprstuvw",
    "aehiloprstu",
    "lu",
    "acdegimnorstuyz",
    "acehiklopstuyz",
    "aehiorstuy",
    "abcdegilmnprst",
    "aeioy",
    "aehinoprsy",
    "aceipt",
    "acelmnopst",
    "aeinouy",
];

/// Words of the web that aren't spoken as they are written.
const ACRONYMS: [&str; 36] = [
    "acl", "api", "aws", "cdn", "cms", "crm", "css", "csv", "dns", "faq", "ftp", "html", "http", "https", "iso", "jpg",
    "json", "jwt", "pdf", "php", "png", "sdk", "seo", "sha", "sku", "sms", "smtp", "sql", "ssl", "sso", "svg", "url",
    "utf", "vat", "xlsx", "xml",
];

/// Of letters and digits alone.
pub fn is_random_part(part: &[u8]) -> bool {
    if part.iter().all(u8::is_ascii_digit) {
        return false;
    }
    if part.len() >= SHORTEST_HEX && part.iter().all(u8::is_ascii_hexdigit) {
        return true;
    }
    if part.len() < SHORTEST || has_both_cases(part) {
        return is_random_base64(part);
    }
    // With one case, random letters make longer words, so these count for less and each number counts against.
    let numbers = part.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).filter(|run| run[0].is_ascii_digit());
    let points = score(&part.to_ascii_lowercase()) - 3 * part.len() as i64 / 2;
    match numbers.count() as i64 {
        0 => points < -20,
        numbers => points - 5 * numbers * numbers < -20,
    }
}

/// Of letters and digits with punctuation between them. With one case only, that is a slug or a model's number.
pub fn is_random_base64(text: &[u8]) -> bool {
    text.len() >= SHORTEST && has_both_cases(text) && score(text) < 0
}

/// Whether it is so like a name that it is no piece of a token beside it.
pub fn is_clear_word(part: &[u8]) -> bool {
    score(part) >= CLEAR_WORD && !is_random_part(part)
}

/// Whether letters are likelier a name than a short token. Three are too few to tell.
pub fn is_word(letters: &[u8]) -> bool {
    letters.len() <= 3 || score(letters) >= 0 && !is_random_part(letters)
}

pub fn has_both_cases(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_lowercase) && text.iter().any(u8::is_ascii_uppercase)
}

/// Above zero for a name, and below for random text.
fn score(mut text: &[u8]) -> i64 {
    let mut points = 0;
    while !text.is_empty() {
        let (word, rest) = text.split_at(first_word(text));
        points += match word[0] {
            b'0'..=b'9' => 4 * word.len() as i64 - 7,
            letter if letter.is_ascii_alphabetic() => score_letters(word) - 7,
            _ => 5,
        };
        text = rest;
    }
    points
}

fn score_letters(word: &[u8]) -> i64 {
    let is_acronym = ACRONYMS.iter().any(|acronym| acronym.as_bytes().eq_ignore_ascii_case(word));
    // Capitals are often an acronym that isn't listed.
    let (usual, unusual) = if word.iter().all(u8::is_ascii_uppercase) && !is_acronym { (3, -2) } else { (6, -6) };
    let is_usual = |pair: &[u8]| {
        let followers = FOLLOWERS[usize::from(pair[0].to_ascii_lowercase() - b'a')];
        followers.as_bytes().contains(&pair[1].to_ascii_lowercase())
    };
    word.windows(2).map(|pair| if is_acronym || is_usual(pair) { usual } else { unusual }).sum()
}

/// The length of the first word, number or mark: `get`, `XML`, `Http`, `2` and `-` in `getXMLHttp2-`.
fn first_word(text: &[u8]) -> usize {
    let run = |from: usize, is_in: fn(&u8) -> bool| text[from..].iter().take_while(|byte| is_in(byte)).count();
    let capitals = run(0, u8::is_ascii_uppercase);
    match (capitals, run(capitals, u8::is_ascii_lowercase)) {
        (0, 0) => run(0, u8::is_ascii_digit).max(1),
        (0 | 1, small) => capitals + small,
        (_, 0) => capitals,
        _ => capitals - 1,
    }
}
