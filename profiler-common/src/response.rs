//! How a request turned out: the status that its client was sent, and whether PHP died.
//!
//! The functions take `word`, which reads the process's memory and gives 0 where it can't.

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use crate::layout::*;
use crate::values::*;

fixed! {
    HEADERS_FIRST = 0, "offsetof(sapi_headers_struct, headers.head)";
    HEADERS_CODE = 56, "offsetof(sapi_headers_struct, http_response_code)";
    HEADERS_STATUS_LINE = 72, "offsetof(sapi_headers_struct, http_status_line)";
    LIST_NEXT = 0, "offsetof(zend_llist_element, next)";
    LIST_HEADER = 16, "offsetof(zend_llist_element, data) + offsetof(sapi_header_struct, header)";
    CONNECTION_TIMEOUT = 2, "PHP_CONNECTION_TIMEOUT";
    FATAL_ERRORS = 4437, "E_ERROR | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR | E_RECOVERABLE_ERROR | E_PARSE";
}

const MAX_HEADERS: u32 = 64;
/// What a fatal error makes of `EG(exit_status)`.
const FAILED: u32 = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u8)]
pub enum Death {
    #[default]
    None = 0,
    /// An uncaught exception is one too.
    FatalError,
    /// `max_execution_time`
    Timeout,
    /// A signal ended the process.
    Killed,
    /// The process ended itself.
    Exited,
}

impl Death {
    /// Of a request whose process has ended. `code` is as `wait` gives it.
    #[inline(always)]
    pub fn of_exit(code: u32) -> Self {
        match (code >> 8, code & 0xff) {
            (FAILED, 0) => Self::FatalError,
            (_, 0) => Self::Exited,
            _ => Self::Killed,
        }
    }
}

/// Whether `EG(exit_status)` is that of a fatal error.
#[inline(always)]
pub fn has_failed(layout: &ValueLayout, executor: u64, word: impl Fn(u64) -> u64) -> bool {
    half(at(executor, layout.eg_exit_status), word) == FAILED
}

/// Whether an object in `EG(exception)` is one, and not how PHP 8 unwinds for `exit` or for a Fiber that is dropped.
#[inline(always)]
pub fn is_thrown(object: u64, word: impl Fn(u64) -> u64) -> bool {
    let name = word(at(word(at(object, OBJECT_CLASS)), CLASS_NAME));
    let is = |length: u64, start: &[u8; 8]| {
        word(at(name, STRING_LENGTH)) == length && word(at(name, STRING_BYTES)) == u64::from_le_bytes(*start)
    };
    !is(10, b"UnwindEx") && !is(12, b"Graceful")
}

/// What `http_response_code()` would give. `headers` is the address of `SG(sapi_headers)`.
#[inline(always)]
pub fn response_code(headers: u64, word: impl Fn(u64) -> u64) -> u16 {
    half(at(headers, HEADERS_CODE), word) as u16
}

/// The address of the text from which a FastCGI server takes the status in place of the code, or 0.
#[inline(always)]
pub fn fastcgi_status_text(headers: u64, word: impl Fn(u64) -> u64 + Copy) -> u64 {
    let line = word(at(headers, HEADERS_STATUS_LINE));
    if line != 0 && response_code(headers, word) != 200 {
        return line;
    }
    let mut element = word(at(headers, HEADERS_FIRST));
    for _ in 0..MAX_HEADERS {
        if element == 0 {
            break;
        }
        let header = word(at(element, LIST_HEADER));
        if (word(header) | 0x2020_2020_2020) << 8 == u64::from_le_bytes(*b"\0status:") {
            return header;
        }
        element = word(at(element, LIST_NEXT));
    }
    0
}

/// The status in "HTTP/1.1 404 Not Found" or "Status: 404", or 0.
#[inline(always)]
pub fn status_in(text: u64, word: impl Fn(u64) -> u64) -> u16 {
    for start in 6..12 {
        let [before, digits @ ..] = (word(at(text, start)) as u32).to_le_bytes();
        let [hundreds, tens, ones] = digits.map(|digit| u16::from(digit.wrapping_sub(b'0')));
        if matches!(before, b' ' | b':') && hundreds < 10 && tens < 10 && ones < 10 {
            return hundreds * 100 + tens * 10 + ones;
        }
    }
    0
}

/// Whether the running function is `fastcgi_finish_request()`, or its like under LiteSpeed or FrankenPHP.
#[inline(always)]
pub fn is_finishing(frame: u64, word: impl Fn(u64) -> u64) -> bool {
    let function = word(at(frame, FRAME_FUNCTION));
    let name = word(at(function, FUNCTION_NAME));
    let end = at(name, STRING_BYTES).wrapping_add(word(at(name, STRING_LENGTH)));
    word(at(function, FUNCTION_TYPE)) as u32 & 0xff == INTERNAL_FUNCTION
        && word(end.wrapping_sub(15)) == u64::from_le_bytes(*b"_finish_")
        && word(end.wrapping_sub(8)) == u64::from_le_bytes(*b"_request")
}

/// What PHP has noted of errors. Only php-fpm clears any of it between requests, and then only the exit status.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Errors {
    has_failed: bool,
    has_timed_out: bool,
    is_last_fatal: bool,
    /// The last error is this request's. That is forgotten before the request ends.
    has_message: bool,
    last_line: u32,
}

impl Errors {
    /// `core` is the address of `core_globals`, or 0.
    #[inline(always)]
    pub fn read(layout: &ValueLayout, executor: u64, core: u64, word: impl Fn(u64) -> u64 + Copy) -> Self {
        let has_failed = has_failed(layout, executor, word);
        if core == 0 || layout.pg_connection == 0 {
            return Self { has_failed, ..Self::default() };
        }
        Self {
            has_failed,
            has_timed_out: word(at(core, layout.pg_connection)) as u32 & CONNECTION_TIMEOUT != 0,
            is_last_fatal: half(at(core, layout.pg_error_type), word) & FATAL_ERRORS != 0,
            has_message: word(at(core, layout.pg_error_message)) != 0,
            last_line: half(at(core, layout.pg_error_line), word),
        }
    }

    /// Of a request that began with `before`. `clears_status` is true of php-fpm.
    #[inline(always)]
    pub fn death_since(&self, before: &Self, clears_status: bool) -> Death {
        let is_new_error = self.has_message || !before.is_last_fatal || self.last_line != before.last_line;
        if self.has_timed_out {
            Death::Timeout
        } else if self.has_failed && (clears_status || !before.has_failed || self.is_last_fatal && is_new_error) {
            Death::FatalError
        } else {
            Death::None
        }
    }
}
