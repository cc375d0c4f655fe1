use super::cache::{MemcachedMessage, memcached, redis};
use super::sql::{SqlCommand, WireSize, WireText, read};
use super::{dns, http};
use crate::analysis::masking::Dialect;

fn resp(commands: &[&[&str]]) -> Vec<u8> {
    let command = |words: &&[&str]| {
        let strings: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
        format!("*{}\r\n{strings}", words.len())
    };
    commands.iter().map(command).collect::<String>().into_bytes()
}

#[test]
fn a_redis_command_has_its_key_and_no_other_argument() {
    let text = |commands: &[&[&str]]| redis(&resp(commands)).unwrap();
    assert_eq!(text(&[&["set", "user:7", "private"]]), "SET user:{n}");
    assert_eq!(text(&[&["AUTH", "password"]]), "AUTH");
    assert_eq!(text(&[&["EVAL", "return 'private'", "1", "lock:7"]]), "EVAL lock:{n}");
    assert_eq!(text(&[&["EVAL", "return ARGV[1]", "0", "private"]]), "EVAL");
    assert_eq!(text(&[&["NEWCOMMAND", "private"]]), "NEWCOMMAND");
    assert_eq!(text(&[&["GET", "user:1"], &["GET", "user:2"], &["INCR", "hits"]]), "pipeline: GET user:{n}; INCR hits");
}

#[test]
fn a_message_that_is_cut_anywhere_shows_no_value() {
    let command = resp(&[&["SET", "user:7", "private"], &["AUTH", "private"]]);
    let request = b"POST /users/7?private HTTP/1.1\r\nCookie: private\r\nHost: example.com\r\n\r\nHost: private\r\n";
    for end in 0..request.len() {
        let texts = [
            redis(&command[..end.min(command.len())]),
            http::request(&request[..end], true, "10.0.0.1:80").map(|request| request.text),
        ];
        assert!(texts.iter().flatten().all(|text| !text.contains("priv") && !text.contains('7')), "{texts:?}");
    }
    assert_eq!(http::request(request, false, "").unwrap().text, "POST example.com/users/{n}");
}

#[test]
fn memcached_has_one_text_in_both_of_its_protocols() {
    let binary = [&[0x80, 0x0d, 0, 6][..], &[0; 20], b"user:7"].concat();
    for message in [&b"get user:7 user:8\r\n"[..], &binary] {
        assert!(matches!(memcached(message), Some(MemcachedMessage::Command(text)) if text == "get user:{n}"));
    }
}

#[test]
fn a_database_is_known_by_its_message_and_a_login_is_none() {
    let query = SqlCommand::Query(WireText { bytes: b"COMMIT".to_vec(), is_cut: false });
    assert_eq!(read(b"\x07\0\0\0\x03COMMIT", WireSize::plain(11)), Some((Dialect::MySql, query.clone())));
    assert_eq!(read(b"Q\0\0\0\x0bCOMMIT\0", WireSize::plain(12)), Some((Dialect::PostgreSql, query)));
    assert_eq!(read(b"\x07\0\0\x01\x03secret", WireSize::plain(11)), None);
    assert_eq!(read(b"p\0\0\0\x0bsecret\0", WireSize::plain(12)), None);
}

#[test]
fn a_lookup_has_its_name_but_nobodys_address() {
    let query = |name: &[u8]| dns::query(&[&[0; 12], name].concat(), true);
    assert_eq!(query(b"\x03api\x07example\x03com\0"), "[DNS] api.example.com");
    assert_eq!(query(b"\x014\x013\x012\x0210\x07in-addr\x04arpa\0"), "[DNS] {address}.in-addr.arpa");
}
