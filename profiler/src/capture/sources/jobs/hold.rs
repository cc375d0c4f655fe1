//! Stops a launched worker each time that it has compiled a file, until its jobs have their watchpoints. Without that,
//! its first jobs would be over before phpbpf had heard of their function.

use foldhash::HashMap;

use crate::linux::debug_registers::Condition;
use crate::linux::ptrace::{PtraceHandle, StopTrigger, Trigger};
use crate::php::PhpProcess;

/// It is called once the main script is compiled.
const FIRST: &str = "zend_execute";
/// And this after each file that is included.
const LATER: &str = "zend_destroy_file_handle";

#[derive(Default)]
pub struct Holds(HashMap<u32, (&'static str, StopTrigger)>);

impl Holds {
    /// Of a process that has just exec'd. Says whether it will be held.
    pub fn begin(&mut self, php: &PhpProcess, ptrace: &PtraceHandle) -> bool {
        self.stop_at(FIRST, php, ptrace);
        self.has(php.pid)
    }

    /// Of one that is stopped.
    pub fn go_on(&mut self, php: &PhpProcess, ptrace: &PtraceHandle) {
        if self.0.get(&php.pid).is_some_and(|(function, _)| *function == FIRST) {
            self.stop_at(LATER, php, ptrace);
        }
    }

    /// Its debug register is free when this returns.
    pub fn end(&mut self, pid: u32, ptrace: &PtraceHandle) {
        if self.0.remove(&pid).is_some() {
            // The helper takes orders in turn, so an answer to any shows that it has closed the trigger.
            ptrace.has_no_probes(pid);
        }
    }

    pub fn has(&self, pid: u32) -> bool {
        self.0.contains_key(&pid)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn stop_at(&mut self, function: &'static str, php: &PhpProcess, ptrace: &PtraceHandle) {
        self.0.remove(&php.pid);
        let trigger = php.function(function).map(|address| Trigger::Register(Condition::Execute(address)));
        if let Some(Ok(trigger)) = trigger.map(|trigger| ptrace.stop_at(php.pid, trigger)) {
            self.0.insert(php.pid, (function, trigger));
        }
    }
}
