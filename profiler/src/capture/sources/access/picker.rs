//! Chooses the object and the field for each turn.

use std::collections::BTreeSet;

use foldhash::HashMap;
use profiler_common::access::Instance;
use profiler_common::values::at;

use crate::capture::source::Context;
use crate::linux::task::Task;
use crate::model::{Field, Text};
use crate::php::objects::{Classes, ObjectFilter, Store};
use crate::php::remote::ThreadReader;
use crate::php::versions::Version;
use crate::target::survey::TargetProcess;

/// How many names of other classes are kept, to help with one that is misspelt.
const MAX_MET: usize = 4096;
const SUGGESTED: usize = 5;

/// A stay with one object, which lasts while it is in use, until each field has had a turn.
struct Visit {
    task: Task,
    instance: Instance,
    fields: Vec<Field>,
    turns: usize,
}

struct Process {
    reader: ThreadReader,
    version: Version,
    /// Of `objects_store` in the executor's globals.
    store_offset: u32,
}

pub struct ObjectPicker {
    wanted: ObjectFilter,
    processes: HashMap<u32, Process>,
    /// The threads that can run PHP, and the address of their executor's globals.
    threads: Vec<(Task, u64)>,
    stores: HashMap<(u32, u64), Store>,
    visit: Option<Visit>,
    /// For each class, the fields that have yet to have their turn in this round, in random order.
    rounds: HashMap<Text, Vec<Field>>,
    met: BTreeSet<Text>,
    refusal: Option<String>,
}

impl ObjectPicker {
    pub fn new(wanted: ObjectFilter) -> Self {
        Self {
            wanted,
            processes: HashMap::default(),
            threads: Vec::new(),
            stores: HashMap::default(),
            visit: None,
            rounds: HashMap::default(),
            met: BTreeSet::new(),
            refusal: None,
        }
    }

    pub fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Replaces the processes that objects are picked from.
    pub fn add_members(&mut self, members: &[TargetProcess], context: &mut Context) {
        self.processes.clear();
        self.threads.clear();
        for member @ TargetProcess { php, .. } in members {
            let reader = context.tracker.engines.ready(php.pid).and_then(|engine| ThreadReader::new(php, &engine).ok());
            let Some((reader, version)) = reader.zip(php.binary.version) else { continue };
            let Some(store_offset) = version.heap_layout().map(|_| version.value_layout().eg_objects) else {
                self.refusal =
                    Some(format!("can't find the objects of {}; that needs PHP 7.3 or later", php.binary.describe()));
                continue;
            };
            context.decoder.members.add(member, &mut context.decoder.names);
            let tasks = Task::all(php.pid).into_iter().filter(|task| php.binary.threaded || task.tid == task.pid);
            let threads = tasks.map(|task| (task, reader.globals(task.tid).0));
            self.threads.extend(threads.filter(|&(_, executor)| executor != 0));
            self.processes.insert(php.pid, Process { reader, version, store_offset });
        }
        let threads: BTreeSet<_> = self.threads.iter().map(|&(task, executor)| (task.tid, executor)).collect();
        self.stores.retain(|thread, _| threads.contains(thread));
    }

    /// `stay` says that the last turn's object is alive and in use. It must not depend on which field
    /// was watched, or fields would not meet the same objects.
    pub fn next(&mut self, stay: bool) -> Option<(Task, Instance, Field)> {
        self.visit =
            self.visit.take().filter(|visit| stay && visit.turns < visit.fields.len()).or_else(|| self.search());
        let visit = self.visit.as_mut()?;
        visit.turns += 1;
        let round = self.rounds.entry(visit.fields.first()?.class.clone()).or_default();
        // Two classes can have one name.
        round.retain(|field| visit.fields.binary_search_by_key(&field.offset, |own| own.offset).is_ok());
        if round.is_empty() {
            round.clone_from(&visit.fields);
            fastrand::shuffle(round);
        }
        let offset = round.pop()?.offset;
        Some((visit.task, visit.instance, visit.fields.iter().find(|field| field.offset == offset)?.clone()))
    }

    /// Why no object was ever picked, if none was.
    pub fn complaint(&self) -> Option<String> {
        let ObjectFilter { class, size } = &self.wanted;
        let what = [class.as_ref().map(|class| format!("class {class}")), size.map(|size| format!("{size} bytes"))];
        let what = what.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        let short = |name: &str| name.rsplit('\\').next().unwrap_or_default().to_lowercase();
        let mut met: Vec<&str> = self.met.iter().map(|name| &**name).collect();
        let asked = short(class.as_deref().unwrap_or_default());
        met.sort_by_cached_key(|name| strsim::levenshtein(&short(name), &asked));
        let advice = match &met[..met.len().min(SUGGESTED)] {
            [] => "no object at all was found, so PHP may have been idle or have ended too soon".to_owned(),
            met if class.is_none() => {
                format!("an object takes 40 bytes and 16 a property; there were {}", met.join(", "))
            }
            met => format!("give its full name, with the namespace; the nearest that had objects: {}", met.join(", ")),
        };
        let complaint = self.refusal.clone().unwrap_or_else(|| format!("no live object of {what} was found; {advice}"));
        self.rounds.is_empty().then_some(complaint)
    }

    /// Searches one of the threads that are in a request or a script.
    fn search(&mut self) -> Option<Visit> {
        fastrand::shuffle(&mut self.threads);
        let (task, executor, Process { reader, version, store_offset }) =
            self.threads.iter().find_map(|&(task, executor)| {
                let process = self.processes.get(&task.pid)?;
                let active = process.reader.memory.get::<u8>(executor, process.reader.layout.eg_active)?;
                (active != 0).then_some((task, executor, process))
            })?;
        let store = self.stores.entry((task.tid, executor));
        let store = store.or_insert_with(|| Store::at(at(executor, *store_offset)));
        let mut classes = Classes::new(&reader.memory, &self.wanted);
        let instance = store.pick(&mut classes);
        if self.rounds.is_empty() && self.met.len() < MAX_MET {
            self.met.extend(classes.met.values().flatten().map(|(name, _)| name.clone()));
        }
        let instance = instance?;
        let fields = classes.fields(instance.class, version.value_layout())?;
        // A class that was read while its request ended may be garbage.
        instance.is_alive(|address| reader.memory.word(address)).then_some(Visit { task, instance, fields, turns: 0 })
    }
}
