//! Which line of a stack is to answer for a call that is made many times.

use foldhash::HashSet;

use super::caller::{caller_of, is_library};
use crate::analysis::origin::{is_dispatcher, is_hook_runner};
use crate::model::{Dictionary, Event, Frame, FrameKind, Site, StackId};

/// The lines that a capture has seen to be inside a loop.
#[derive(Default)]
pub struct Loops(HashSet<Site>);

impl Loops {
    pub fn add(&mut self, event: Event) {
        if let Event::InLoop(site) = event {
            self.0.insert(site);
        }
    }

    /// The first of [`Self::lines`], or else the line that made the call.
    pub fn line(&self, stack: StackId, names: &Dictionary) -> Option<Site> {
        self.lines(stack, names).first().copied().or_else(|| caller_of(stack, names))
    }

    /// Those of the application's that are in a loop, or that have a library loop for them, the innermost first.
    pub fn lines(&self, stack: StackId, names: &Dictionary) -> Vec<Site> {
        let mut lines = Vec::new();
        let Some(caller) = caller_of(stack, names) else { return lines };
        let is_in_framework = is_library(&names.frames[caller.frame]);
        let mut is_looped_for = false;
        for site in names.stacks.leaf_first(stack).skip_while(|&site| site != caller) {
            let frame = &names.frames[site.frame];
            let is_loop = self.0.contains(&site) || iterates(frame);
            if is_dispatcher(frame) || is_hook_runner(frame) && is_in_framework {
                break;
            }
            if frame.has_source() && (is_in_framework || !is_library(frame)) && (is_loop || is_looped_for) {
                lines.push(site);
                is_looped_for = false;
            } else {
                // A line that runs a hook, or includes a framework, hasn't asked for the loops in there.
                is_looped_for = (is_looped_for || is_loop) && !is_hook_runner(frame) && frame.kind != FrameKind::Script;
            }
        }
        lines
    }
}

/// Whether it is a built-in that calls back for each element.
fn iterates(frame: &Frame) -> bool {
    let name = &*frame.name;
    frame.kind == FrameKind::Internal
        && (name.starts_with("array_")
            || name.starts_with("iterator_")
            || name.ends_with("sort")
            || name.contains("_callback"))
}

#[cfg(test)]
mod tests {
    use super::Loops;
    use crate::model::{Dictionary, Event, Frame, Site};

    #[test]
    fn a_librarys_loop_is_its_callers_unless_it_is_running_the_tests() {
        for (library, expected) in
            [(r"Lib\Set::each", "/app/run.php"), (r"PHPUnit\Framework\TestCase::runTest", "load")]
        {
            let mut names = Dictionary::default();
            let frames = ["/app/run.php", &format!("{library} /app/vendor/a/b/c.php"), "load /app/load.php"];
            let sites = frames.map(|text| Site::from(names.frames.intern(Frame::written(text))));
            let stack = names.stacks.intern(sites);
            let mut loops = Loops::default();
            loops.add(Event::InLoop(sites[1]));
            assert_eq!(&*names.frames[loops.line(stack, &names).unwrap().frame].name, expected);
        }
    }

    #[test]
    fn a_line_that_starts_the_framework_or_runs_a_hook_is_no_loop() {
        for between in ["/www/wp-blog-header.php", "WP_Hook::apply_filters /www/wp-includes/class-wp-hook.php"] {
            let mut names = Dictionary::default();
            let frames = ["/www/index.php", between, "render /www/wp-includes/blocks.php", "load /www/load.php"];
            let sites = frames.map(|text| Site::from(names.frames.intern(Frame::written(text))));
            let stack = names.stacks.intern(sites);
            let loops = Loops(sites[2..].iter().copied().collect());
            assert_eq!(loops.lines(stack, &names), [sites[3]], "{between}");
        }
    }
}
