use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Dialect, key_shape, mask_sql, request_shape, url_shape};

const DIALECTS: [Dialect; 4] = [Dialect::MySql, Dialect::PostgreSql, Dialect::Sqlite, Dialect::Unknown];
/// It is in every value that the property tests make, and in no statement.
const SECRET: &str = "zq";

fn masked(text: &str, dialect: Dialect) -> String {
    String::from_utf8(mask_sql(text.as_bytes(), dialect, false)).unwrap()
}

#[test]
fn values_and_comments_go_and_names_stay() {
    let mysql = [
        (
            "SELECT * FROM `wp_2_posts`\n  WHERE id = 7 /* by ann */ AND a = 'x';",
            "SELECT * FROM `wp_2_posts` WHERE id = ? AND a = ?",
        ),
        (r#"select "it's", 'a\'b', 'c''d', _utf8mb4'e', x'ff', 0xFF, -1.5e-3"#, "select ?, ?, ?, ?, ?, ?, ?"),
        ("UPDATE t SET a = a-1, b = NULL WHERE c IS NOT NULL # why", "UPDATE t SET a = a-?, b = ? WHERE c IS NOT NULL"),
        (
            "SELECT 1 FROM t WHERE a IN ( 1,2, -3 ) ORDER BY FIELD(a,1,2) LIMIT 0, 10",
            "SELECT ? FROM t WHERE a IN (...) ORDER BY FIELD(a,?) LIMIT ?, ?",
        ),
        ("INSERT INTO t (a, b) VALUES (1, NOW()), (2, NOW())", "INSERT INTO t (a, b) VALUES (?, NOW())"),
        (
            "INSERT INTO t VALUES (1,'a'),(2,NULL) ON DUPLICATE KEY UPDATE a=VALUES(a)",
            "INSERT INTO t VALUES (...) ON DUPLICATE KEY UPDATE a=VALUES(a)",
        ),
        (
            "DELETE FROM t WHERE (a, b) IN ((1, 2), (3, 4)) OR c IN (:c0, :c1)",
            "DELETE FROM t WHERE (a, b) IN ((...)) OR c IN (...)",
        ),
        ("SELECT a FROM t WHERE b IN (UNHEX('aa'), UNHEX('bb'))", "SELECT a FROM t WHERE b IN (UNHEX(?))"),
        (r"INSERT INTO t VALUES ('url(\'#a\')') RETURNING b", "INSERT INTO t VALUES (...) RETURNING b"),
        ("INSERT INTO t VALUES (1, 2), (3, NOW())", "INSERT INTO t VALUES (...)"),
        (
            "DELETE FROM t WHERE (a = 1 AND b = 2) OR (a = 3 AND b = 4) OR c = 5 OR c = 6 OR c = 7 + d",
            "DELETE FROM t WHERE (a = ? AND b = ?) OR c = ? OR c = ? + d",
        ),
        ("UPDATE t SET a = CASE id WHEN 1 THEN 'x' WHEN 2 THEN 'y' END", "UPDATE t SET a = CASE id WHEN ? THEN ? END"),
        ("SAVEPOINT sp_65f1c2a9b3d4e", "SAVEPOINT sp_{id}"),
        ("hunter2", "[unreadable SQL]"),
    ];
    for (text, expected) in mysql {
        assert_eq!(masked(text, Dialect::MySql), expected);
    }
    let postgresql =
        r#"SELECT "a"::text, 'c:\', E'd\'e', $t$f'g$t$, ARRAY[1,2] /* h /* i */ j */ FROM "t" WHERE k #> $1"#;
    assert_eq!(
        masked(postgresql, Dialect::PostgreSql),
        r#"SELECT "a"::text, ?, ?, ?, ARRAY[...] FROM "t" WHERE k #> ?"#
    );
}

#[test]
fn double_quotes_are_a_value_unless_they_must_be_a_name() {
    let text = r#"select TRIM(x FROM "s") from "users" where "id" = ? and "users"."a" = "b""#;
    let expected = r#"select TRIM(x FROM ?) from "users" where "id" = ? and "users"."a" = ?"#;
    assert_eq!(masked(text, Dialect::Sqlite), expected);
    assert_eq!(masked(text, Dialect::Unknown), expected);
    assert_eq!(masked(r#"SELECT "a", TRIM(x FROM "b") FROM t"#, Dialect::MySql), "SELECT ?, TRIM(x FROM ?) FROM t");
}

#[test]
fn a_statement_that_quotes_its_table_keeps_its_other_names() {
    for (text, expected) in [
        (
            r#"SELECT "n"."id" AS "id", "b", LOWER("v") FROM "node" "n" WHERE ("c" IN ("v", "v")) AND "d" BETWEEN "v" AND "v" ORDER BY "e""#,
            r#"SELECT "n"."id" AS "id", "b", LOWER(?) FROM "node" "n" WHERE ("c" IN (...)) AND "d" BETWEEN ? AND ? ORDER BY "e""#,
        ),
        (r#"INSERT INTO "t" ("a", "b") VALUES ("v", "v")"#, r#"INSERT INTO "t" ("a", "b") VALUES (...)"#),
        (
            r#"UPDATE "t" SET "a" = "v", "b" = "v" WHERE c IS DISTINCT FROM "v""#,
            r#"UPDATE "t" SET "a" = ?, "b" = ? WHERE c IS DISTINCT FROM ?"#,
        ),
    ] {
        assert_eq!(masked(text, Dialect::MySql), expected);
        assert_eq!(masked(text, Dialect::Sqlite), expected);
    }
}

#[test]
fn a_comment_that_the_server_may_read_as_sql_hides_no_quote() {
    for (text, dialect) in [
        ("SELECT 1 -- c\r, 'a\nsecret -- '", Dialect::PostgreSql),
        ("SELECT 1--id, 'a\nsecret -- ' FROM t", Dialect::MySql),
        ("SELECT 1 /*!50000 , 'a*/ secret /*' */", Dialect::MySql),
        ("SELECT 1 # 2, 'a\nsecret -- '", Dialect::Unknown),
    ] {
        assert_eq!(masked(text, dialect), "SELECT ? [cut]");
    }
    assert_eq!(masked("SELECT a -- it's\r\nFROM t", Dialect::Unknown), "SELECT a FROM t");
}

#[test]
fn malformed_text_ends_at_its_first_literal() {
    for text in ["'O'Brien' AND b = 2", "'a' AND b = 'open", r"'a\' AND b = 'secret' AND c = 'd\'", "'a' b' c"] {
        assert_eq!(
            masked(&format!("SELECT a FROM t WHERE a = {text}"), Dialect::MySql),
            "SELECT a FROM t WHERE a = ? [cut]"
        );
    }
}

#[test]
fn a_long_list_has_one_text_wherever_it_is_cut() {
    let rows = format!("INSERT INTO t VALUES {}", "(12, 'ab'), ".repeat(9));
    let list = format!("SELECT a FROM t WHERE b IN ({}", "12, 'ab', ".repeat(9));
    for (text, expected) in
        [(rows, "INSERT INTO t VALUES (...) [cut]"), (list, "SELECT a FROM t WHERE b IN (...) [cut]")]
    {
        for end in 50..text.len() {
            let masked = mask_sql(&text.as_bytes()[..end], Dialect::MySql, true);
            assert_eq!(String::from_utf8_lossy(&masked), expected, "{}", &text[..end]);
        }
    }
}

#[test]
fn a_key_keeps_its_words() {
    for (key, shape) in [
        ("user:42:profile", "user:{n}:profile"),
        ("PHPREDIS_SESSION:k3j2h4g5f6d7s8a9q0w1e2r3t4", "PHPREDIS_SESSION:{id}"),
        ("laravel_cache:v2:order17:a1b2c3d4_items", "laravel_cache:v2:order{n}:{id}_items"),
        ("throttle:ann@example.com|10.0.0.1", "throttle:{email}|{n}.{n}.{n}.{n}"),
        ("reset:xKqZpT", "reset:{id}"),
        ("search:my private words", "search:{text}"),
        ("page:https://ann:pass/word@shop.example/reset?user=ann", "page:https://shop.example/reset?{text}"),
        ("login:user=ann&code=word:tries", "login:user={text}&code={text}:tries"),
        ("search:private+words", "search:{id}"),
        ("token:q3Zx/WeamUaP/9kLr+Tz8vBn1XcQw7Yp", "token:{id}"),
        ("rate:2001:db8:3a:0:ffab:c:ad:1", "rate:{id}"),
        ("memc:mysql:s3:v1beta1:_bulk", "memc:mysql:s3:v1beta1:_bulk"),
        ("wp:options:alloptions", "wp:options:alloptions"),
    ] {
        assert_eq!(key_shape(key.as_bytes()), shape);
    }
}

#[test]
fn a_url_loses_its_credentials_and_its_query() {
    let shape = |url: &str| url_shape(url.as_bytes());
    assert_eq!(
        shape("https://ann:p@ss@API.example.com:8443/v1/users/7?key=x#y").unwrap(),
        "api.example.com:8443/v1/users/{n}"
    );
    assert_eq!(shape("http://ann:pass/word@example.com/").unwrap(), "{host}/{email}/");
    assert_eq!(shape("/etc/passwd"), None);
    assert_eq!(request_shape(b"example.com", b"/bot123456:AAE4x-Zk9/send;jsessionid=1"), "example.com/{id}:{id}/send");
}

/// Text with quotes, backslashes and the marks of comments in it.
fn value() -> impl Strategy<Value = String> {
    let parts =
        prop::sample::select(&["'", "\"", "\\", " ", "--", "/*", "*/", "#", "$$", "`", "\n", ",", ")", "é", SECRET]);
    vec(parts, 0..8).prop_map(|parts| parts.concat() + SECRET)
}

/// As that dialect's own function quotes it.
fn quote(value: &str, dialect: Dialect) -> String {
    match dialect {
        Dialect::MySql | Dialect::Unknown => format!("'{}'", value.replace('\\', r"\\").replace('\'', r"\'")),
        Dialect::PostgreSql | Dialect::Sqlite => format!("'{}'", value.replace('\'', "''")),
    }
}

fn statement(values: &[String], number: i64, dialect: Dialect) -> String {
    let quoted: Vec<_> = values.iter().map(|value| quote(value, dialect)).collect();
    format!("UPDATE t SET a = {}, n = {number} /* {SECRET} */ WHERE b IN ({}) AND c > 0", quoted[0], quoted.join(", "))
}

fn has_secret(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).contains(SECRET)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn statements_that_differ_in_values_have_one_text(values in vec(value(), 1..5), number: i64, dialect in 0..4usize) {
        let dialect = DIALECTS[dialect];
        // Another kind of quote, or a comment, could hide an escaped quote. Such a text can be read in two ways.
        let marks = ["--", "#", "*/", "$$", "`", "\""];
        let could_hide = |value: &String| marks.iter().any(|mark| value.contains(mark));
        prop_assume!(!(statement(&values, number, dialect).contains(r"\'") && values.iter().any(could_hide)));
        let text = masked(&statement(&values, number, dialect), dialect);
        prop_assert_eq!(text, "UPDATE t SET a = ?, n = ? WHERE b IN (...) AND c > ?");
    }

    #[test]
    fn no_value_survives_a_cut(values in vec(value(), 1..5), dialect in 0..4usize, end: prop::sample::Index) {
        let text = statement(&values, 1, DIALECTS[dialect]).into_bytes();
        prop_assert!(!has_secret(&mask_sql(&text[..end.index(text.len())], DIALECTS[dialect], true)));
    }

    #[test]
    fn no_value_survives_the_wrong_dialect(values in vec(value(), 1..5), written in 0..4usize, read in 0..4usize) {
        let text = statement(&values, 1, DIALECTS[written]);
        let masked = mask_sql(text.as_bytes(), DIALECTS[read], false);
        prop_assert!(!has_secret(&masked), "{text} became {}", String::from_utf8_lossy(&masked));
    }

    #[test]
    fn no_number_or_token_survives_in_a_key(number in 10..u64::MAX, token in "[a-zA-Z0-9]{20,40}") {
        let key = format!("cart:{number}:session:{token}");
        prop_assert_eq!(key_shape(key.as_bytes()), "cart:{n}:session:{id}");
    }
}
