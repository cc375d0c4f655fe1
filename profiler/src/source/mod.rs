//! The code of profiled functions, from checkouts that the user has named.
//!
//! A recording has no copy of what ran, and no checksum of it. It does say where each function was declared, and which
//! lines ran and called what, so a file is shown only if it agrees with all of that.

mod check;
mod checkout;
mod file;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

pub use self::check::{Callee, Ran};
pub use self::checkout::Checkout;
use self::checkout::Files;
use self::file::SourceFile;
use crate::analysis::origin::CodeOrigin;
use crate::model::words::count;
use crate::model::{FrameKind, Text};

/// Of a longer function, and of a file's top-level code, only the lines that ran are shown, with this many around them.
const LONGEST_FUNCTION: u32 = 300;
const CONTEXT: u32 = 3;
/// In bytes, over all functions.
const MOST_CODE: usize = 8 << 20;

/// Files that tend to hold passwords and keys, by their paths in a checkout.
static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"(?:^|/)(?:(?:wp-|local[._-]?)?config|(?:local)?settings|\.?env|secrets?|credentials|parameters)(?:[._-][^/]*)?$";
    Regex::new(&format!(r"(?i){names}|(?:^|/)(?:(?:config|etc|secrets)/|configuration\.php$)"))
        .expect("the pattern is fixed")
});

/// The numbers of some lines of a function and their text, or a sentence on why they can't be shown.
pub type Excerpt = Result<Vec<(u32, Text)>, String>;

/// One for each of `ran`. Where there is too much code, the files of the first ones are kept.
pub fn excerpts(checkouts: &[Checkout], ran: &[Ran<'_>]) -> Vec<Excerpt> {
    let mut by_file = IndexMap::<&str, Vec<&Ran<'_>>>::new();
    for one in ran {
        by_file.entry(&one.frame.file).or_default().push(one);
    }
    let places: Vec<_> = checkouts.iter().filter_map(|checkout| checkout.locate(&by_file)).collect();
    let mut room = MOST_CODE;
    let mut stale = Vec::new();
    let mut found = BTreeMap::new();
    for (&path, functions) in &by_file {
        let file = if room == 0 {
            Err(format!("The page has room for {} MiB of code, and this file is left out.", MOST_CODE >> 20))
        } else {
            Files::read_any(&places, path)
        };
        let file = file.and_then(|(file, relative)| match functions.iter().find_map(|one| one.mismatch(&file)) {
            None => Ok((file, SETTINGS.is_match(relative))),
            Some(cause) => {
                stale.push(path);
                Err(format!("This file in the checkout doesn't match what ran: {cause}."))
            }
        });
        let mut of_file = Vec::new();
        for one in functions {
            let excerpt =
                file.as_ref().map_err(String::clone).and_then(|(file, is_settings)| excerpt(one, file, *is_settings));
            room = room.saturating_sub(excerpt.iter().flatten().map(|(_, text)| text.len() + 8).sum());
            of_file.push(excerpt);
        }
        found.insert(path, of_file.into_iter());
    }
    if let [first, ..] = stale[..] {
        let files = count(stale.len() as u64, "file");
        log::warn!(
            "--source differs from what ran in {files}, such as {first}; check out the commit that was recorded"
        );
    }
    let embedded = found.values().filter(|excerpts| excerpts.as_slice().iter().any(Result::is_ok)).count();
    if embedded > 0 {
        log::info!("The page has code from {}; share it as you would those.", count(embedded as u64, "file"));
    }
    ran.iter().filter_map(|one| found.get_mut(&*one.frame.file)?.next()).collect()
}

fn excerpt(ran: &Ran<'_>, file: &SourceFile, is_settings: bool) -> Excerpt {
    let is_of_package = matches!(ran.frame.origin(), CodeOrigin::Package(_));
    if is_settings && !is_of_package {
        return Err("This file may hold passwords, so its code is left out.".to_owned());
    }
    let around = |line: u32, bounds: &RangeInclusive<u32>| {
        line.saturating_sub(CONTEXT).max(*bounds.start())..=line.saturating_add(CONTEXT).min(*bounds.end())
    };
    let numbers: BTreeSet<_> = match ran.declared_in(file) {
        Some(lines) if lines.end() - lines.start() < LONGEST_FUNCTION => lines.collect(),
        Some(lines) => ran.lines.keys().chain([lines.start()]).flat_map(|&line| around(line, &lines)).collect(),
        None => ran.lines.keys().flat_map(|&line| around(line, &(1..=u32::MAX))).collect(),
    };
    if numbers.is_empty() {
        return Err("The profile doesn't say which of its lines ran.".to_owned());
    }
    // Where a function's bounds aren't known, the lines around one that ran can be top-level code.
    let is_in_function = |number| file.functions.iter().any(|function| function.lines.contains(&number));
    let is_top_level = |number| ran.frame.kind == FrameKind::Script || !is_in_function(number);
    let text = |number| if is_top_level(number) { file.outline(number) } else { file.line(number) };
    Ok(numbers.into_iter().filter_map(|number| Some((number, text(number)?))).collect())
}
