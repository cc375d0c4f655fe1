//! One sample of a live capture, in the templates that reli has.

use std::fmt::{self, Write};

use serde_json::json;
use strum::{Display, EnumString, VariantNames};

use super::phpspy::{name_and_file, seconds};
use crate::model::{Dictionary, Frame, FrameKind, PeekedVariable, Sample, SampleExtras, Text, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Template {
    #[default]
    Phpspy,
    PhpspyWithOpcode,
    JsonLines,
}

/// A sample and its extras, with the leaves that aren't calls set apart.
pub struct LiveTrace<'a> {
    names: &'a Dictionary,
    sample: &'a Sample,
    extras: &'a SampleExtras,
    /// Each with its line, the leaf first.
    calls: Vec<(&'a Frame, u32)>,
    /// "ZEND_ADD"
    opcode: Option<&'a str>,
    /// "network"
    wait: Option<&'a str>,
}

impl<'a> LiveTrace<'a> {
    pub fn new(names: &'a Dictionary, sample: &'a Sample, extras: &'a SampleExtras) -> Self {
        let mut trace = Self { names, sample, extras, calls: Vec::new(), opcode: None, wait: None };
        for site in names.stacks.leaf_first(sample.stack) {
            let frame = &names.frames[site.frame];
            match frame.kind {
                FrameKind::Opcode => trace.opcode = frame.name.strip_prefix("<VM>::"),
                FrameKind::Wait => trace.wait = frame.name.trim_end_matches(']').strip_prefix("[wait: "),
                _ => trace.calls.push((frame, site.line)),
            }
        }
        trace
    }

    pub fn write(&self, template: Template, time: Time, out: &mut String) -> fmt::Result {
        match template {
            Template::Phpspy => self.phpspy(None, time, out),
            Template::PhpspyWithOpcode => self.phpspy(self.opcode, time, out),
            Template::JsonLines => self.json(time, out),
        }
    }

    fn phpspy(&self, opcode: Option<&str>, time: Time, out: &mut String) -> fmt::Result {
        let extras = self.extras;
        let request = self.sample.request;
        if let Some(opcode) = &opcode {
            writeln!(out, "0 <VM>::{opcode} <VM>:-1")?;
        }
        for (index, &(frame, line)) in self.calls.iter().enumerate() {
            let (name, file) = name_and_file(frame);
            let line = if line == 0 { -1 } else { i64::from(line) };
            for peeked in extras.variables.iter().filter(|peeked| self.call_of(peeked) == Some(index)) {
                writeln!(out, "# varpeek {}@{file}:{line} = {}", peeked.name, peeked.value)?;
            }
            write!(out, "{} {name} {file}:{line}", index + usize::from(opcode.is_some()))?;
            writeln!(out, "{}", opcode.filter(|_| index == 0).map(|opcode| format!(":{opcode}")).unwrap_or_default())?;
        }
        // phpspy writes all five of these or none.
        if let Some(url) = request.url {
            writeln!(out, "# uri = {}", self.names.urls[url])?;
            for (key, value) in [("path", &extras.script), ("qstring", &extras.query), ("cookie", &extras.cookie)] {
                writeln!(out, "# {key} = {}", value.as_deref().unwrap_or("-"))?;
            }
            writeln!(out, "# ts = {}", seconds(request.start))?;
        }
        if let Some((size, peak)) = &extras.heap {
            writeln!(out, "# mem {size} {peak}")?;
        }
        for PeekedVariable { name, value, .. } in extras.variables.iter().filter(|peeked| peeked.place.is_none()) {
            writeln!(out, "# glopeek globals.{name} = {value}")?;
        }
        if let Some(kind) = &self.wait {
            writeln!(out, "# wait = {kind}")?;
        }
        writeln!(out, "# trace_ts = {}\n# pid = {}\n", seconds(time), self.pid())
    }

    fn json(&self, time: Time, out: &mut String) -> fmt::Result {
        let extras = self.extras;
        let request = self.sample.request;
        let text = |text: &Option<Text>| text.as_deref().map(str::to_owned);
        let seconds = |Time(micros)| (micros != 0).then(|| micros as f64 / 1e6);
        let calls = self.calls.iter().enumerate().map(|(index, &(frame, line))| {
            let name = if frame.kind == FrameKind::Script { "<main>" } else { &frame.name };
            let (class, function) = name.rsplit_once("::").filter(|_| !name.starts_with('{')).unwrap_or(("", name));
            let opline = (line != 0).then(|| json!({"lineno": line, "opcode": self.opcode.filter(|_| index == 0)}));
            let file = name_and_file(frame).1;
            json!({"class_name": class, "function_name": function, "file_name": file, "opline": opline})
        });
        let peeks = extras.variables.iter().filter(|peeked| peeked.place.is_none() || self.call_of(peeked).is_some());
        let peeks =
            peeks.map(|peeked| json!({"name": &*peeked.name, "value": &*peeked.value, "frame": self.call_of(peeked)}));
        let trace = json!({
            "call_frames": calls.collect::<Vec<_>>(),
            "pid": self.pid(),
            "tid": self.sample.thread.tid,
            "trace_ts": seconds(time),
            "wait": self.wait,
            "uri": request.url.map(|url| &*self.names.urls[url]),
            "path": text(&extras.script),
            "qstring": text(&extras.query),
            "cookie": text(&extras.cookie),
            "ts": seconds(request.start),
            "mem": extras.heap.map(|(size, peak)| json!({"size": size, "peak": peak})),
            "peeks": peeks.collect::<Vec<_>>(),
        });
        writeln!(out, "{trace}")
    }

    /// The index of the call that has a local variable, unless `--depth` has cut it off.
    fn call_of(&self, peeked: &PeekedVariable) -> Option<usize> {
        let (above, line) = peeked.place?;
        let code = self.calls.iter().enumerate().filter(|(_, (frame, _))| frame.line != 0);
        code.skip(above as usize).find(|(_, (frame, _))| frame.line == line).map(|(index, _)| index)
    }

    fn pid(&self) -> u32 {
        self.names.processes[self.sample.thread.process].pid
    }
}
