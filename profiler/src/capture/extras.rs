//! Gathers the [`SampleExtras`] of each sample: from the programs, or for a thread that has slept since
//! before they were attached, from outside.

use foldhash::HashMap;
use profiler_common::extras::{self, Extra, MAX_PEEKED, PEEK_FRAMES, wanted};
use profiler_common::key::Key;
use profiler_common::layout::TYPE_OBJECT;
use profiler_common::values::*;

use crate::bpf::programs::BpfConfig;
use crate::linux::memory::Memory;
use crate::linux::process;
use crate::model::{PeekedVariable, SampleExtras, Text};
use crate::php::remote::ThreadState;
use crate::php::request::Private;
use crate::php::values::Value;
use crate::php::versions::Version;

/// What is asked for, beyond the heap's size and the script's path.
#[derive(Clone, Debug, Default)]
pub struct ExtrasOptions {
    pub private: Private,
    /// The names of variables, without the `$`.
    pub peeks: Vec<String>,
}

impl ExtrasOptions {
    pub(super) fn require(&self, config: &mut BpfConfig) {
        let bit = |bit, set: bool| if set { bit } else { 0 };
        config.settings.extras |= wanted::BASICS
            | bit(wanted::QUERY, self.private.query)
            | bit(wanted::COOKIE, self.private.cookie)
            | bit(wanted::PEEKS, !self.peeks.is_empty());
        config.peeks.extend(self.peeks.iter().map(|name| Key::new(name.as_bytes())));
    }
}

pub struct ExtrasReader {
    asked: Option<ExtrasOptions>,
    /// Each thread's latest, and their time.
    threads: HashMap<u32, (u64, SampleExtras)>,
}

impl ExtrasReader {
    pub fn new(asked: Option<ExtrasOptions>) -> Self {
        Self { asked, threads: HashMap::default() }
    }

    /// Those that were taken at exactly that time.
    pub fn at(&self, tid: u32, time: u64) -> Option<SampleExtras> {
        self.threads.get(&tid).filter(|(taken, _)| *taken == time).map(|(_, extras)| extras.clone())
    }

    pub fn forget_ended(&mut self) {
        self.threads.retain(|&tid, _| process::exists(tid));
    }

    pub fn learn(&mut self, extra: &Extra, text: &[u8]) {
        let (time, extras) = self.threads.entry(extra.tid).or_default();
        if *time != extra.time {
            *time = extra.time;
            *extras = SampleExtras::default();
        }
        match extra.kind {
            Extra::HEAP => extras.heap = Some(extra.numbers.into()),
            Extra::SCRIPT => extras.script = Some(Text::new(text)),
            Extra::QUERY => extras.query = Some(Text::new(text)),
            Extra::COOKIE => extras.cookie = Some(Text::new(text)),
            kind => {
                let name = self.asked.as_ref().and_then(|asked| asked.peeks.get((kind - Extra::PEEK) as usize));
                let place = (extra.line != 0).then_some((extra.above, extra.line));
                extras.variables.extend(name.map(|name| PeekedVariable {
                    name: Text::new(name),
                    value: value_text(extra, text),
                    place,
                }));
            }
        }
    }

    /// What the programs would have sent of a thread in this state, for [`Self::learn`] if the thread proves not to have run since.
    pub fn read(&self, pid: u32, version: Version, thread_state: &ThreadState) -> Vec<(Extra, Vec<u8>)> {
        let Some((asked, memory)) = self.asked.as_ref().and_then(|asked| Some((asked, Memory::open(pid).ok()?))) else {
            return Vec::new();
        };
        let layout = version.value_layout();
        let (executor, sapi) = thread_state.globals;
        let word = |address| memory.word(address);
        let extra = |kind| Extra { kind, ..Extra::default() };
        let heap = layout.heap_usage(executor, word);
        let mut all = Vec::from_iter(heap.map(|usage| (Extra { numbers: usage.into(), ..extra(Extra::HEAP) }, vec![])));
        for (kind, offset, is_asked) in [
            (Extra::SCRIPT, SG_SCRIPT, true),
            (Extra::QUERY, SG_QUERY, asked.private.query),
            (Extra::COOKIE, SG_COOKIE, asked.private.cookie),
        ] {
            let text = (is_asked && thread_state.method.is_some())
                .then(|| memory.c_string(word(at(sapi, offset)), MAX_PRIVATE));
            all.extend(text.flatten().filter(|text| !text.is_empty()).map(|text| (extra(kind), text)));
        }

        let globals = at(executor, layout.eg_symbols);
        let calls = thread_state.frames.iter().zip(&thread_state.addresses).rev().take(PEEK_FRAMES as usize);
        let calls = calls.filter(|&((frame, _), &address)| address != 0 && !frame.file.is_empty());
        let scopes = calls.map(|((frame, _), &address)| (address, layout.symbols_of(address, word), frame.line));
        let scopes: Vec<_> = scopes.chain([(0, globals, 0)]).collect();
        for (kind, name) in (Extra::PEEK..).zip(&asked.peeks) {
            let peek = Key::new(name.as_bytes());
            all.extend((0..).zip(&scopes).find_map(|(above, &(frame, table, line))| {
                let zval = if table == 0 { peek.in_slots(&layout, frame, word) } else { peek.in_table(table, word) };
                let mut extra = Extra { above, line: if table == globals { 0 } else { line }, ..extra(kind) };
                let (address, length) = extras::describe(&mut extra, layout.resolve(zval, word), word)?;
                let mut text = vec![0; length.min(MAX_PEEKED)];
                memory.read(address, &mut text).map(|()| (extra, text))
            }));
        }
        all
    }
}

/// A string goes without quotes, as phpspy has it.
fn value_text(&Extra { value_type, numbers: [number, length], .. }: &Extra, text: &[u8]) -> Text {
    let value = match value_type {
        TYPE_STRING if length == text.len() as u64 => return Text::new(text),
        TYPE_STRING => return Text::new(format!("{}…({length} bytes)", Text::new(text))),
        TYPE_OBJECT => return Text::new(format!("{}#{number}", Value::class_name(text))),
        TYPE_ARRAY => Value::Array { count: number as u32, entries: Vec::new() },
        TYPE_RESOURCE => Value::Resource { id: number as u32 },
        kind => Value::scalar(kind, number).unwrap_or(Value::Unreadable),
    };
    Text::new(value.to_string())
}
