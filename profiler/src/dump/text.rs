//! A dump for people.

use std::fmt::{self, Display, Formatter};

use super::Dump;
use super::descriptor::{FileKind, OpenFile, PeerProcess};
use super::thread::{DumpedCall, DumpedRequest, DumpedStatement, DumpedThread, HeapUsage, Variable};
use crate::model::Unit;
use crate::model::words::count;

impl Display for Dump {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.threads.iter().try_for_each(|thread| writeln!(f, "{thread}"))?;
        writeln!(f, "{} busy, {}", self.threads.len(), count(self.idle, "idle worker"))
    }
}

impl Display for DumpedThread {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tid = if self.tid == self.pid { String::new() } else { format!(", thread {}", self.tid) };
        let container = self.container_name.as_ref().or(self.container.as_ref());
        let container = container.map(|name| format!(", container {name}")).unwrap_or_default();
        writeln!(f, "Process {}{tid}: {} (PHP {}{container})", self.pid, self.command, self.version)?;

        let age = self.age_seconds.map(|seconds| Unit::Nanoseconds.human((seconds * 1e9) as u64));
        if let Some(DumpedRequest { method, path, query, cookie }) = &self.request {
            let age = age.map(|age| format!(", for {age}")).unwrap_or_default();
            writeln!(f, "  request  {method} {path}{age}")?;
            if let Some(query) = &query {
                writeln!(f, "  query    {query}")?;
            }
            if let Some(cookie) = &cookie {
                writeln!(f, "  cookie   {cookie}")?;
            }
        } else if let Some(age) = age {
            writeln!(f, "  started  {age} ago")?;
        }
        if let Some(HeapUsage { size, peak }) = self.heap {
            writeln!(f, "  heap     {}, peak {}", Unit::Bytes.human(size), Unit::Bytes.human(peak))?;
        }
        write!(f, "  state    {}", self.state)?;
        if let Some(blocker) = &self.blocked_on {
            write!(f, " in {}", blocker.syscall)?;
            for (index, object) in blocker.objects.iter().enumerate() {
                write!(f, "{} {object}", if index == 0 { " on" } else { "," })?;
            }
        }
        writeln!(f)?;
        if let Some(DumpedStatement { kind, text }) = &self.statement {
            writeln!(f, "  {kind:<8} {text}")?;
        }
        self.stack.iter().enumerate().try_for_each(|(depth, call)| write!(f, "  {:<4} {call}", format!("#{depth}")))
    }
}

impl Display for DumpedCall {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => writeln!(f, "{} ({file}:{line})", self.function)?,
            (Some(file), None) => writeln!(f, "{} ({file})", self.function)?,
            (None, _) => writeln!(f, "{}", self.function)?,
        }
        self.locals.iter().flatten().try_for_each(|Variable { name, value }| writeln!(f, "         {name} = {value}"))
    }
}

impl Display for OpenFile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if let Some(name) = &self.name {
            write!(f, " {name}")?;
        }
        let Some(PeerProcess { pid, name }) = &self.process else { return Ok(()) };
        match self.kind {
            FileKind::Child => write!(f, " {pid} ({name})"),
            FileKind::Lock => write!(f, " held by {pid} ({name})"),
            _ => write!(f, " to {pid} ({name})"),
        }
    }
}
