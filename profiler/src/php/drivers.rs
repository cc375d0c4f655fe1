//! The built-in functions that talk to a database or write to a socket, and where each has its statement.

use std::sync::LazyLock;

use profiler_common::hash::mix;
use profiler_common::io::driver::Driver;
use profiler_common::marks::unmarked;
use profiler_common::wire::NameKind;

const fn driver(argument: i16, flags: u16) -> Driver {
    Driver { argument, flags }
}

const DRIVERS: [(Driver, &[&str]); 18] = [
    (driver(1, 0), &["mysqli::query", "mysqli::real_query", "mysqli::multi_query", "mysqli::execute_query"]),
    (driver(2, 0), &["mysqli_query", "mysqli_real_query", "mysqli_multi_query", "mysqli_execute_query"]),
    (driver(1, Driver::OF_RESULT), &["mysqli::prepare"]),
    (driver(2, Driver::OF_RESULT), &["mysqli_prepare"]),
    (driver(-1, Driver::OF_THIS), &["mysqli_stmt::prepare", "mysqli_stmt::__construct"]),
    (driver(2, Driver::OF_ARGUMENT), &["mysqli_stmt_prepare"]),
    (
        driver(0, Driver::OF_THIS),
        &["mysqli_stmt::execute", "mysqli_stmt::send_long_data", "mysqli_stmt::reset", "mysqli_stmt::fetch"],
    ),
    (
        driver(0, Driver::OF_ARGUMENT),
        &[
            "mysqli_stmt_execute",
            "mysqli_execute",
            "mysqli_stmt_send_long_data",
            "mysqli_stmt_reset",
            "mysqli_stmt_fetch",
        ],
    ),
    (driver(1, Driver::PDO), &["PDO::query", "PDO::exec", "PDO::prepare"]),
    (
        driver(0, Driver::QUERY_STRING | Driver::PDO_STATEMENT | Driver::BINDS),
        &[
            "PDOStatement::execute",
            "PDOStatement::fetch",
            "PDOStatement::fetchAll",
            "PDOStatement::fetchColumn",
            "PDOStatement::fetchObject",
        ],
    ),
    // The connection is an optional first argument.
    (driver(-1, 0), &["pg_query", "pg_exec", "pg_prepare", "pg_send_query", "pg_send_prepare"]),
    (driver(-2, Driver::BINDS), &["pg_query_params", "pg_send_query_params"]),
    (driver(1, Driver::SQLITE), &["SQLite3::query", "SQLite3::exec", "SQLite3::querySingle", "SQLite3::prepare"]),
    (driver(0, Driver::SQLITE_STATEMENT), &["SQLite3Stmt::execute"]),
    (driver(0, Driver::SQLITE_RESULT), &["SQLite3Result::fetchArray", "SQLite3Result::fetchAll"]),
    (driver(2, Driver::WRITES), &["fwrite", "fputs"]),
    (driver(0, Driver::CURL), &["curl_exec"]),
    (driver(0, Driver::CURL | Driver::CURL_MULTI), &["curl_multi_exec"]),
];

/// Each by the id that the BPF programs give to its name.
pub fn by_id() -> impl Iterator<Item = (u64, Driver)> {
    DRIVERS.iter().flat_map(|&(driver, names)| names.iter().map(move |name| (id_of(name), driver)))
}

pub fn named(function: &str) -> Option<Driver> {
    DRIVERS.iter().find(|(_, names)| names.contains(&function)).map(|&(driver, _)| driver)
}

/// Whether the function with this id waits for whatever a server may say, and not for the rest of an answer.
pub fn is_listener(id: u64) -> bool {
    static LISTENERS: LazyLock<[u64; 3]> =
        LazyLock::new(|| ["stream_select", "PDO::pgsqlGetNotify", "Pdo\\Pgsql::getNotify"].map(id_of));
    LISTENERS.contains(&id)
}

/// It follows `identify` in the programs: a hash of the kind, then of the function, the class and the file.
fn id_of(name: &str) -> u64 {
    let (class, function) = name.split_once("::").unwrap_or(("", name));
    let mut id = mix(NameKind::Internal as u64, 0);
    for string in [function, class, ""] {
        id = mix(id, string.len() as u64);
        for piece in string.as_bytes().chunks(8) {
            let mut word = [0; 8];
            word[..piece.len()].copy_from_slice(piece);
            id = mix(id, u64::from_ne_bytes(word));
        }
    }
    unmarked(id)
}

/// What a built-in function is for, as far as that tells what its messages are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It connects to a database, and logs in.
    Connect,
    Prepare,
    /// Any other of a database's extension.
    Database,
    Curl,
    CurlMulti,
    Other,
}

pub fn purpose_of(function: &str) -> Purpose {
    let is_of_database = ["mysqli", "PDO", "Pdo\\", "pg_"].iter().any(|prefix| function.starts_with(prefix));
    match function {
        "curl_exec" => Purpose::Curl,
        "curl_multi_exec" => Purpose::CurlMulti,
        "mysqli_stmt::__construct" => Purpose::Prepare,
        _ if !is_of_database => Purpose::Other,
        _ if function.ends_with("prepare") => Purpose::Prepare,
        _ if function.contains("connect") || function.ends_with("::__construct") => Purpose::Connect,
        _ => Purpose::Database,
    }
}
