//! The thread that indexes each recording once it has ended, and thins the oldest as the directory fills.

use std::fs::File;
use std::io;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use foldhash::HashSet;

use super::logs::{index_path, indexes, log_of_file};
use super::store::{Store, own_files};
use crate::analysis::thinning::ThinningSurvey;
use crate::linux::host::release_free_memory;
use crate::model::{Dictionary, Time};
use crate::recording::{self, Writer, index};
use crate::report::directory::RecordingFile;
use crate::serve::lock;

/// As parts of `--max-disk`. Thinning keeps the directory under the first, if it can without touching the newest
/// recordings that fit in the second.
const TARGET: f64 = 0.75;
const NEVER_THINNED: f64 = 0.25;

struct Upkeep {
    store: Arc<Mutex<Store>>,
    /// The starts of the recordings that have no more to thin, or can't be thinned.
    thinned: HashSet<Option<Time>>,
}

/// It works each time that it is sent something, and ends with the sender.
pub fn start(store: Arc<Mutex<Store>>) -> io::Result<SyncSender<()>> {
    let (sender, calls) = mpsc::sync_channel(1);
    let mut upkeep = Upkeep { store, thinned: HashSet::default() };
    thread::Builder::new().name("upkeep".into()).spawn(move || {
        for () in calls {
            upkeep.run();
            release_free_memory();
        }
    })?;
    Ok(sender)
}

impl Upkeep {
    fn run(&mut self) {
        let directory = lock(&self.store).directory.clone();
        let max_disk = lock(&self.store).retention.max_disk as f64;
        let mut files = own_files(&directory);
        // If the clock has been set back, the file that is being written isn't the last.
        let current = lock(&self.store).current.clone();
        files.retain(|file| Some(&file.path) != current.as_ref());
        self.thinned = files.iter().map(|file| file.start).filter(|start| self.thinned.contains(start)).collect();

        let mut newer: u64 = files.iter().map(|file| file.size).sum();
        for file in &files {
            if lock(&self.store).size as f64 <= TARGET * max_disk || newer as f64 <= NEVER_THINNED * max_disk {
                break;
            }
            newer -= file.size;
            if self.thinned.insert(file.start)
                && let Err(error) = self.thin(file)
            {
                log::debug!("cannot thin {}: {error:#}", file.path.display());
            }
        }
        let indexes = indexes(&directory);
        for file in files.iter().rev().filter(|file| !indexes.contains_key(&index_path(&file.path))) {
            if let Err(error) = self.index(file) {
                log::debug!("cannot index {}: {error:#}", file.path.display());
            }
        }
    }

    fn index(&self, file: &RecordingFile) -> Result<()> {
        let bytes = index::encode(&log_of_file(file)?)?;
        Ok(lock(&self.store).replace(&index_path(&file.path), &bytes, file)?)
    }

    /// A damaged recording is left as it is.
    fn thin(&self, file: &RecordingFile) -> Result<()> {
        let mut log = log_of_file(file)?;
        if std::mem::replace(&mut log.is_thinned, true) {
            return Ok(());
        }
        let mut names = Dictionary::default();
        let mut survey = ThinningSurvey::new(lock(&self.store).retention.slower_than);
        recording::read(File::open(&file.path)?, &mut names, &mut |names: &Dictionary, event| {
            survey.add_event(names, event);
            Ok(())
        })?;
        let mut writer = Writer::new(Vec::new())?;
        if let Some(mut thinner) = survey.finish(&mut names, &mut writer) {
            recording::read(File::open(&file.path)?, &mut names, &mut thinner)?;
            if (writer.get_mut().len() as u64) < file.size {
                lock(&self.store).replace(&file.path, writer.get_mut(), file)?;
            }
        }
        let bytes = index::encode(&log)?;
        Ok(lock(&self.store).replace(&index_path(&file.path), &bytes, file)?)
    }
}
