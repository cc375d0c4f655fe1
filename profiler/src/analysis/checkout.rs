//! Lines up two profiles of one application that ran from different directories.

use super::functions::function_costs;
use crate::model::{Frame, FrameKind, Profile, Text};

/// The directories that stand for each other, if the costliest scripts differ in nothing else.
pub fn moved_directory(before: &Profile, after: &Profile) -> Option<(String, String)> {
    let old = main_script(before)?;
    let new = main_script(after)?;
    let has = |profile: &Profile, path| profile.frames.iter().any(|(_, frame)| &*frame.file == path);
    if has(after, old) || has(before, new) {
        return None;
    }
    let shared = old.rsplit('/').zip(new.rsplit('/')).take_while(|(old, new)| old == new);
    let tail = shared.map(|(part, _)| part.len() + 1).sum::<usize>().checked_sub(1)?;
    let directory = |path: &str| Some(path.get(..path.len().checked_sub(tail)?)?.to_owned());
    Some((directory(old)?, directory(new)?)).filter(|(old, new)| old.len() > 1 && new.len() > 1)
}

fn main_script(profile: &Profile) -> Option<&str> {
    let scripts =
        function_costs(profile).into_iter().filter(|cost| profile.frames[cost.frame].kind == FrameKind::Script);
    Some(&profile.frames[scripts.max_by_key(|cost| cost.total.value)?.frame].file)
}

/// Paths appear in the names of scripts, closures and anonymous classes too.
pub fn relocated(frame: &Frame, (old, new): &(String, String)) -> Frame {
    let relocate = |text: &Text| Text::new(text.replace(old, new));
    Frame { name: relocate(&frame.name), file: relocate(&frame.file), ..*frame }
}
