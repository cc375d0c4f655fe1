//! Finds in a checkout the files that ran from another directory, or on another host.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::check::Ran;
use super::file::SourceFile;
use crate::usage::UsageError;

const LARGEST_FILE: u64 = 4 << 20;
/// A checkout is placed by this many of the costliest files that it may have.
const WITNESSES: usize = 200;

#[derive(Debug)]
pub struct Checkout(PathBuf);

/// A checkout, and the directory that it stands for.
pub struct Files<'a> {
    checkout: &'a Checkout,
    directory: &'a str,
}

impl Checkout {
    pub fn open(path: &Path) -> Result<Self, UsageError> {
        let refusal = |cause| UsageError(format!("--source {}: {cause}; name a checkout of the code", path.display()));
        let root = path.canonicalize().map_err(|error| refusal(error.to_string()))?;
        fs::read_dir(&root).map_err(|error| refusal(error.to_string()))?;
        Ok(Self(root))
    }

    /// It stands for the directory under which most functions are where they were declared, and then most files.
    pub(super) fn locate<'a>(&'a self, ran: &IndexMap<&'a str, Vec<&Ran<'_>>>) -> Option<Files<'a>> {
        let mut scores = BTreeMap::<&str, (usize, usize)>::new();
        let candidates = ran.iter().flat_map(|(&path, functions)| {
            let cuts = path.match_indices('/').map(|(slash, _)| slash + 1);
            let cuts = (!path.starts_with('/')).then_some(0).into_iter().chain(cuts);
            cuts.filter_map(move |cut| Some((&path[..cut], self.read(&path[cut..]).ok()?, functions)))
        });
        for (directory, file, functions) in candidates.take(WITNESSES) {
            let (declared, files) = scores.entry(directory).or_default();
            *declared += functions.iter().filter(|one| one.declared_in(&file).is_some()).count();
            *files += 1;
        }
        let best = scores.into_iter().max_by_key(|&(directory, score)| (score, Reverse(directory.len())));
        if best.is_none() && !ran.is_empty() {
            log::warn!("--source {} has none of the files that ran; name a checkout of the code", self.0.display());
        }
        best.map(|(directory, _)| Files { checkout: self, directory })
    }

    /// The path is the target's word, so it must not lead out of the checkout, or to anything but PHP.
    fn read(&self, relative: &str) -> Result<SourceFile, String> {
        let path = self.0.join(relative).canonicalize().map_err(|_| NOT_FOUND)?;
        if !path.starts_with(&self.0) {
            return Err("This file is a link that leads out of the checkout.".to_owned());
        }
        let unreadable = |error| format!("This file can't be read in the checkout: {error}.");
        let metadata = fs::metadata(&path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(NOT_FOUND.to_owned());
        }
        if metadata.len() > LARGEST_FILE {
            return Err(format!("This file has over {} MiB, and is left out.", LARGEST_FILE >> 20));
        }
        SourceFile::new(fs::read(&path).map_err(unreadable)?)
            .ok_or_else(|| "This file in the checkout has no PHP code.".to_owned())
    }
}

const NOT_FOUND: &str = "This file isn't in the checkout.";

impl Files<'_> {
    /// From the checkout that stands for the nearest directory, with its path there. The error is a sentence for the reader.
    pub(super) fn read_any<'p>(all: &[Self], path: &'p str) -> Result<(SourceFile, &'p str), String> {
        let holders = all.iter().filter_map(|files| Some((files.checkout, path.strip_prefix(files.directory)?)));
        let mut holders: Vec<_> = holders.collect();
        holders.sort_by_key(|(_, relative)| relative.len());
        let mut tries = holders.into_iter().map(|(checkout, relative)| Ok((checkout.read(relative)?, relative)));
        let first = tries.next().unwrap_or_else(|| Err(NOT_FOUND.to_owned()));
        first.or_else(|cause| tries.find_map(Result::ok).ok_or(cause))
    }
}
