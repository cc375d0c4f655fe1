//! Which extension an internal function belongs to. One that is built into PHP's binary has no file
//! to tell it by, so this goes by the function's name.

use super::symbols::first_match;

#[rustfmt::skip]
const EXTENSIONS: &[(&str, &[&str])] = &[
    ("bcmath", &["bc*", "BcMath\\*"]),
    ("calendar", &["cal_*", "easter_*", "jd*"]),
    ("ctype", &["ctype_*"]),
    ("curl", &["curl_*", "CURL*"]),
    ("date", &["date*", "Date*", "time", "timezone_*", "strtotime", "mktime", "gmdate", "gmmktime", "strftime",
        "idate", "getdate", "checkdate", "localtime"]),
    ("dom", &["DOM*", "Dom\\*", "dom_*"]),
    ("exif", &["exif_*"]),
    ("ffi", &["FFI*"]),
    ("fileinfo", &["finfo*", "mime_content_type"]),
    ("filter", &["filter_*"]),
    ("standard", &["image_type_*"]),
    ("gd", &["image*"]),
    ("gmp", &["gmp_*"]),
    ("hash", &["hash*", "Hash*"]),
    ("iconv", &["iconv*"]),
    ("intl", &["intl*", "Intl*", "Collator*", "collator_*", "NumberFormatter*", "numfmt_*", "Normalizer*",
        "normalizer_*", "Locale::*", "locale_*", "MessageFormatter*", "Transliterator*", "transliterator_*",
        "grapheme_*", "idn_*"]),
    ("json", &["json_*"]),
    ("libxml", &["libxml_*"]),
    ("mbstring", &["mb_*"]),
    ("mysqli", &["mysqli*"]),
    ("opcache", &["opcache_*"]),
    ("openssl", &["openssl_*"]),
    ("pcntl", &["pcntl_*"]),
    ("pcre", &["preg_*"]),
    ("pdo", &["PDO*", "Pdo\\*"]),
    ("pgsql", &["pg_*"]),
    ("phar", &["Phar*"]),
    ("posix", &["posix_*"]),
    ("random", &["Random\\*", "random_*", "mt_rand", "mt_srand", "rand", "srand"]),
    ("reflection", &["Reflection*"]),
    ("session", &["session_*", "Session*"]),
    ("simplexml", &["simplexml_*", "SimpleXML*"]),
    ("soap", &["Soap*"]),
    ("sockets", &["socket_*"]),
    ("sodium", &["sodium_*"]),
    ("spl", &["spl_*", "Spl*", "iterator_*", "ArrayObject::*", "ArrayIterator::*", "Recursive*", "IteratorIterator::*",
        "FilterIterator::*", "DirectoryIterator::*", "FilesystemIterator::*", "class_implements", "class_parents"]),
    ("sqlite3", &["SQLite3*"]),
    ("tokenizer", &["token_*", "PhpToken::*"]),
    ("xml", &["xml_*"]),
    ("xmlreader", &["XMLReader::*"]),
    ("xmlwriter", &["XMLWriter::*", "xmlwriter_*"]),
    ("zip", &["ZipArchive::*"]),
    ("zlib", &["gz*", "zlib_*", "deflate_*", "inflate_*"]),
    ("core", &["Closure::*", "Generator::*", "Fiber::*", "Weak*", "Exception::*", "Error::*", "gc_*", "func_*",
        "define", "defined", "strlen", "strcmp", "strncmp", "strcasecmp", "strncasecmp", "class_exists",
        "interface_exists", "function_exists", "method_exists", "property_exists", "is_a", "is_subclass_of",
        "get_class*", "get_object_vars", "debug_backtrace"]),
];

/// `standard` stands for whatever isn't listed.
pub fn of(function: &str) -> &'static str {
    first_match(EXTENSIONS, function).unwrap_or("standard")
}
