//! Decides from a file's content whether it holds PHP, and which.
//!
//! Files are read, never mapped: their owner could truncate them and kill us with SIGBUS.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::versions::Version;
use crate::linux::elf::{DynamicSymbols, Elf};

/// The smallest PHP is several times this.
const MIN_SIZE: u64 = 512 << 10;
/// How much of a file is searched for PHP's strings.
const MAX_READ: u64 = 256 << 20;

/// What `--php-version` and `--php-regex` say.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub version: Option<Version>,
    /// Only files whose path matches can be PHP.
    pub path: Option<Regex>,
}

/// An executable or library that holds PHP. Addresses are those in the file.
#[derive(Debug)]
pub struct Binary {
    pub path: PathBuf,
    /// "8.2.37"
    pub release: String,
    /// `None` if it isn't supported.
    pub version: Option<Version>,
    /// The version is `--php-version`'s, and not the one that the file gives.
    pub forced: bool,
    pub threaded: bool,
    pub sapi: &'static str,
    pub vm: Vm,
    /// The page at which the file's first byte is loaded.
    pub base: u64,
    /// What the kernel keeps as `mm->start_code`.
    pub start_code: u64,
    /// Data and bss.
    pub writable: Vec<Range<u64>>,
    symbols: HashMap<&'static str, Range<u64>>,
}

/// How the interpreter keeps its place, which depends on the compiler that built it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vm {
    /// In a register that is set aside for it. Or, before 8.5, in the running frame.
    Pinned,
    /// From 8.5 on, under clang 19 or later: handlers pass it to one another in one register.
    TailCalls,
    /// From 8.5 on, under other compilers that can't set a register aside.
    Calls,
}

const SYMBOLS: [&str; 18] = [
    "executor_globals",
    "executor_globals_id",
    "sapi_globals",
    "sapi_globals_id",
    "core_globals",
    "core_globals_id",
    "zend_flf_functions",
    "execute_ex",
    "zend_execute_ex",
    "php_request_startup",
    "zend_mm_shutdown",
    "sapi_activate",
    "sapi_deactivate",
    "sapi_send_headers",
    "zend_execute",
    "zend_destroy_file_handle",
    "zend_throw_exception_internal",
    "gc_enabled",
];

/// A string that only that SAPI holds. The first that is found wins.
const SAPIS: [(&str, &str); 7] = [
    // Not its short name, which opcache has too.
    ("FPM/FastCGI\0", "fpm"),
    // Not its title, which every build has in its credits.
    ("apache2hook_post_config\0", "apache"),
    ("PHP Embedded Library\0", "embed"),
    ("LiteSpeed V", "litespeed"),
    ("FrankenPHP\0", "frankenphp"),
    ("Command Line Interface\0", "cli"),
    ("CGI/FastCGI\0", "cgi"),
];

impl Binary {
    /// `None` for anything but PHP for this machine. A library must export PHP's globals to be of use
    /// to its host; an executable needn't, so it is searched.
    pub fn examine(file: &File, path: &Path, is_executable: bool, overrides: &Overrides) -> Option<Self> {
        let allowed = overrides.path.as_ref().is_none_or(|pattern| pattern.is_match(&path.to_string_lossy()));
        if !allowed || file.metadata().ok()?.len() < MIN_SIZE {
            return None;
        }
        let elf = Elf::of(file).filter(Elf::is_for_this_machine)?;
        let Exports { symbols, may_hide_php } = exports(&elf);
        let has_globals = symbols.contains_key("executor_globals") || symbols.contains_key("executor_globals_id");
        // A program that is linked to libphp can hold the globals, but not the code.
        let exported = has_globals && symbols.contains_key("execute_ex");
        if !(exported || is_executable && may_hide_php) {
            return None;
        }

        // Constants are in a read-only segment, which older linkers share with the code.
        let segments = elf.segments();
        let mut constant: Vec<_> = segments.iter().filter(|segment| segment.readable && !segment.writable).collect();
        constant.sort_by_key(|segment| segment.executable);
        let mut strings = Strings::default();
        for segment in constant {
            if strings.build.is_none() {
                strings.search(file, segment.offset, segment.size);
            }
        }
        let forced = overrides.version.filter(|_| exported || overrides.path.is_some());
        if !(strings.build.is_some() && strings.release.is_some() || exported || forced.is_some()) {
            return None;
        }

        let stated = strings.build.and_then(|(api, _)| Version::of_api(api));
        let version = overrides.version.or(stated);
        let (base, start_code) = elf.base_and_start_code()?;
        let writable = segments.iter().filter(|segment| segment.writable);
        Some(Self {
            path: path.to_owned(),
            release: strings.release.or(version.map(|v| v.to_string())).unwrap_or_else(|| "of unknown version".into()),
            version,
            forced: version != stated,
            threaded: strings.build.map_or(symbols.contains_key("executor_globals_id"), |(_, threaded)| threaded),
            sapi: SAPIS.get(strings.sapi.unwrap_or(usize::MAX)).map_or("other", |&(_, name)| name),
            vm: strings.vm.unwrap_or(Vm::Pinned),
            base,
            start_code,
            writable: writable
                .map(|segment| segment.address..segment.address.saturating_add(segment.memory_size))
                .collect(),
            symbols,
        })
    }

    /// One of [`SYMBOLS`], unless the binary hides it.
    pub fn symbol(&self, name: &str) -> Option<Range<u64>> {
        self.symbols.get(name).cloned()
    }
}

struct Exports {
    symbols: HashMap<&'static str, Range<u64>>,
    /// It is static, or it imports `setjmp`, without which no PHP can bail out.
    may_hide_php: bool,
}

fn exports(elf: &Elf) -> Exports {
    let mut found = Exports { symbols: HashMap::default(), may_hide_php: false };
    let mut imports = 0;
    for symbol in elf.dynamic_symbols().iter().flat_map(DynamicSymbols::iter) {
        if symbol.is_import() {
            imports += usize::from(!symbol.is_weak());
            found.may_hide_php |= ["__sigsetjmp", "sigsetjmp", "_setjmp", "setjmp"].iter().any(|name| symbol.is(name));
        } else if let Some(&name) = SYMBOLS.iter().find(|name| symbol.is(name)) {
            found.symbols.insert(name, symbol.addresses());
        }
    }
    found.may_hide_php |= imports == 0;
    found
}

#[derive(Default)]
struct Strings {
    /// The API's date, and whether it is thread-safe.
    build: Option<(u32, bool)>,
    release: Option<String>,
    /// An index into [`SAPIS`].
    sapi: Option<usize>,
    /// From the value of the constant `ZEND_VM_KIND`, which came with 8.5.
    vm: Option<Vm>,
}

impl Strings {
    fn search(&mut self, file: &File, offset: u64, size: u64) {
        const BLOCK: u64 = 256 << 10;
        const OVERLAP: u64 = 64;
        static MARKS: LazyLock<Option<regex::bytes::Regex>> = LazyLock::new(|| {
            let sapis = SAPIS.map(|(mark, _)| regex::escape(mark)).join("|");
            let pattern = format!(
                r"(?-u)API(2\d{{7}}),(N?)TS[,\x00]|X-Powered-By: PHP/([\w.+~-]{{3,40}})\x00|ZEND_VM_KIND_(TAILCALL|CALL)\x00|{sapis}"
            );
            regex::bytes::Regex::new(&pattern).ok()
        });
        let Some(marks) = &*MARKS else { return };
        let mut block = vec![0; (BLOCK + OVERLAP) as usize];
        for start in (0..size.min(MAX_READ)).step_by(BLOCK as usize) {
            let Ok(length) = file.read_at(&mut block, offset.saturating_add(start)) else { return };
            for found in marks.captures_iter(&block[..length]) {
                let text = |group| found.get(group).map(|part| String::from_utf8_lossy(part.as_bytes()));
                if let (Some(api), Some(not)) = (text(1), text(2)) {
                    self.build = self.build.or(api.parse().ok().map(|api| (api, not.is_empty())));
                } else if let Some(release) = text(3) {
                    self.release.get_or_insert_with(|| release.into_owned());
                } else if let Some(kind) = text(4) {
                    self.vm = Some(if kind == "CALL" { Vm::Calls } else { Vm::TailCalls });
                } else {
                    let sapi = SAPIS.iter().position(|(mark, _)| mark.as_bytes() == &found[0]);
                    self.sapi = self.sapi.into_iter().chain(sapi).min();
                }
            }
        }
    }
}
