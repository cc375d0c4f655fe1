//! An autoloader that looks for each class's file on the disk.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use crate::analysis::findings::Finding;
use crate::analysis::findings::evidence::Review;
use crate::model::{Frame, FrameKind, StackId};

/// An autoloader's search is within this many frames of it.
const NEAR: usize = 6;

static SEARCHES: LazyLock<Regex> = LazyLock::new(|| {
    let functions = "file_exists|is_file|is_dir|is_readable|stat|realpath|stream_resolve_include_path|glob|scandir";
    Regex::new(&format!("^(?:{functions}|opendir|readdir)$|DirectoryIterator::|^SplFileInfo::")).expect("it is fixed")
});
/// By its own name, or by that of a built-in that sets one off.
static AUTOLOADS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)autoload|load_?class|class_?load|^(?:class|interface|trait|enum)_exists$").expect("it is fixed")
});

pub fn disk_search(review: &mut Review<'_>) -> Vec<Finding> {
    let includers = includers(review);
    let is_search = |stack| {
        let mut frames =
            review.frames(stack).filter(|frame| !matches!(frame.kind, FrameKind::Wait | FrameKind::Native));
        let is_autoloader = |frame: &Frame| AUTOLOADS.is_match(&frame.name) || includers.contains(frame);
        frames.next().is_some_and(|leaf| leaf.kind == FrameKind::Internal && SEARCHES.is_match(&leaf.name))
            && frames.take(NEAR).take_while(|frame| frame.kind != FrameKind::Script).any(is_autoloader)
    };
    let Some(impact) = review.gather_time(is_search) else { return Vec::new() };
    review.explain(&impact);
    let is_composer = |(stack, _)| review.frames(stack).any(|frame| frame.name.starts_with(r"Composer\Autoload\"));
    let fix = match impact.stacks().next().is_some_and(is_composer) {
        true => "Run `composer dump-autoload --optimize` when you deploy, or with --classmap-authoritative.",
        false => "Give the autoloader a map from classes to files, as `composer dump-autoload --optimize` makes.",
    };
    let title = "An autoloader searches the disk for classes".to_owned();
    let evidence = "The cost is that of its calls of file_exists() and the like.".to_owned();
    let place = review.line(&impact, |stack| review.names.source_of(stack));
    vec![impact.finding("autoloader", title, place, evidence, fix)]
}

/// The closures that were seen to include a file. One that is an autoloader has no name to say so.
fn includers<'a>(review: &Review<'a>) -> HashSet<&'a Frame> {
    let stacks = &review.names.stacks;
    let frame = |stack: StackId| review.names.leaf(stack);
    let includes = |frame: &Frame| frame.kind == FrameKind::Script || &*frame.name == "<VM>::ZEND_INCLUDE_OR_EVAL";
    let callers = stacks.iter().filter(|&(stack, ..)| frame(stack).is_some_and(includes));
    callers.filter_map(|(_, caller, _)| frame(caller)).filter(|frame| frame.name.starts_with("{closure")).collect()
}
