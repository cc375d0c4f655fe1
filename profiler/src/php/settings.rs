//! The settings that slow a running process down, read from its own table of INI directives.

use profiler_common::key::Key;
use profiler_common::maps::Engine;
use profiler_common::values::{EG_INI_TO_OBJECTS, INI_VALUE, at};

use super::values::string_start;
use super::{PhpProcess, opcache};
use crate::linux::memory::Memory;
use crate::linux::thread_pointers::thread_pointers;
use crate::model::{OpcacheState, Settings};

/// `engine` is from [`PhpProcess::inspect`]. opcache matters only to a process that `serves_requests`.
pub fn read(php: &PhpProcess, engine: &Engine, serves_requests: bool) -> Option<Settings> {
    let memory = Memory::open(php.pid).ok()?;
    let (_, executor) = php.executors(engine, &memory, || thread_pointers(php.pid)).next()?;
    let table = memory.word(at(executor, php.binary.version?.value_layout().eg_objects - EG_INI_TO_OBJECTS));
    let value = |name: &str| directive(&memory, table, name);

    let opcache = match value("opcache.enable") {
        _ if !serves_requests => OpcacheState::Fine,
        None => OpcacheState::NotLoaded,
        Some(value) if !is_on(&value) => OpcacheState::Disabled,
        // An inspection finds it only once a thread is known to have run PHP.
        Some(_) => opcache::state(&memory, &opcache::find(php.pid, &memory, engine.opcache).ok()?.unwrap_or_default()),
    };
    // `XDEBUG_MODE` overrides the directive. In any mode but `off`, Xdebug takes over from the interpreter.
    let executes = php.variable("zend_execute_ex").map(|variable| memory.word(variable));
    let has_taken_over = executes.is_none_or(|function| function != engine.interpreter);
    let has_xdebug = value("xdebug.max_nesting_level").is_some()
        && has_taken_over
        && (executes.is_some() || value("xdebug.mode").is_none_or(|mode| mode != b"off"));

    // Every PHP has this one. It comes last, since in a process that has just ended all the others seem absent.
    value("memory_limit").map(|_| Settings { opcache, has_xdebug })
}

fn directive(memory: &Memory, table: u64, name: &str) -> Option<Vec<u8>> {
    let bucket = Key::new(name.as_bytes()).in_table(table, |address| memory.word(address));
    let entry = Some(bucket).filter(|&bucket| bucket != 0).map(|bucket| memory.word(bucket))?;
    Some(string_start(memory, memory.word(at(entry, INI_VALUE)), 64).unwrap_or_default().0)
}

/// As PHP reads a flag.
fn is_on(value: &[u8]) -> bool {
    let mut digits = value.iter().take_while(|byte| byte.is_ascii_digit());
    ["true", "yes", "on"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
        || digits.any(|&digit| digit != b'0')
}
