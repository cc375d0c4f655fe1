//! Puts C frames among PHP's.
//!
//! Each `execute_ex` on the C stack runs a stretch of PHP frames, from one that has `ZEND_CALL_TOP` up
//! to the next. The two stacks can differ by one at the leaf: a frame becomes current just before its
//! `execute_ex` starts, and stops being so just before it returns. So they are paired from the root
//! where both reach it. Whatever the C stack holds, every PHP frame is kept, in its order.

use super::roles::{PhpFrame, Role};
use super::unwind::{CallKind, End, NativeCall, Unwound};
use crate::model::{FrameId, Site};

/// The root comes first in `php` and in the result. `gap` gives the frame that marks missing C frames.
pub fn weave(php: &[PhpFrame], is_whole: bool, native: &Unwound, gap: impl FnOnce() -> FrameId) -> Vec<Site> {
    let mut calls = &native.calls[..];
    let vms = calls.iter().filter(|call| call.kind == CallKind::Interpreter).count();
    let entries: Vec<_> = (0..php.len()).filter(|&at| php[at].role == Role::Entry).collect();
    let mut sites = Vec::with_capacity(php.len() + calls.len() + 1);
    let push = |sites: &mut Vec<Site>, php: &[PhpFrame]| sites.extend(php.iter().map(|frame| frame.site));

    // How many PHP frames lie outside the outermost C frame.
    let root = common_root(php, is_whole, native.end, vms);
    let mut done = root.unwrap_or_else(|| {
        let paired = vms.saturating_add_signed(leaf_skew(php, &entries, calls));
        // Where the PHP stack is the shorter, the C frames that would lie among its missing ones go too.
        for _ in entries.len()..paired {
            calls = &calls[..calls.iter().rposition(|call| call.kind == CallKind::Interpreter).unwrap_or(0)];
        }
        entries.get(entries.len().saturating_sub(paired)).copied().unwrap_or(php.len())
    });
    push(&mut sites, &php[..done]);
    if root.is_none() && native.end != End::Root {
        sites.push(gap().into());
    }

    for call in calls.iter().rev() {
        sites.push(call.frame.into());
        if call.kind == CallKind::Interpreter {
            let after = entries.partition_point(|&entry| entry < done) + 1;
            let next = entries.get(after).copied().unwrap_or(php.len());
            push(&mut sites, &php[done..next]);
            done = next;
        }
    }
    push(&mut sites, &php[done..]);
    sites
}

/// Where in `php` the C stack begins, if all of it was unwound: at the root, or inside a Fiber.
fn common_root(php: &[PhpFrame], is_whole: bool, end: End, vms: usize) -> Option<usize> {
    let main = (is_whole && end == End::Root).then_some(0);
    let fibers = (0..php.len()).rev().filter(|&at| end != End::Cut && php[at].role == Role::FiberSwitch).take(2);
    let misfit = |&from: &usize| php[from..].iter().filter(|frame| frame.role == Role::Entry).count().abs_diff(vms);
    let fibers = fibers.map(|at| at + 1).filter(|from| misfit(from) <= 1);
    main.into_iter().chain(fibers).min_by_key(misfit)
}

/// For stacks that can only be paired from the leaf: 1 if a callback seems not to have its `execute_ex`
/// yet, and -1 if one seems to have left it.
fn leaf_skew(php: &[PhpFrame], entries: &[usize], calls: &[NativeCall]) -> isize {
    let is_callback = |entry: usize| entry.checked_sub(1).is_some_and(|caller| php[caller].role == Role::Internal);
    let Some(&innermost) = entries.last() else { return 0 };
    let below_vm = calls.iter().position(|call| call.kind == CallKind::Interpreter).unwrap_or(calls.len());
    let is_launching = calls[..below_vm].iter().any(|call| call.kind == CallKind::Launcher);
    if is_launching && is_callback(innermost) && php[innermost + 1..].iter().all(|frame| frame.role == Role::Nested) {
        return 1;
    }
    // An internal function that is running has a C frame of its own.
    let is_in_vm = below_vm == 0 && !calls.is_empty();
    -isize::from(is_in_vm && php.last().is_some_and(|frame| frame.role == Role::Internal))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Frame, FrameKind, TableOf};

    /// Both are written root first. In `php`, `^` marks an entry, `*` an internal function and `~` a switch.
    fn woven(php: &str, is_whole: bool, c: &str, end: End) -> String {
        let mut frames = TableOf::<Frame>::default();
        let mut id = |name: &str| frames.intern(Frame::bare(FrameKind::Label, name));
        let roles = [('^', Role::Entry), ('*', Role::Internal), ('~', Role::FiberSwitch)];
        let role = |name: &str| roles.iter().find(|(mark, _)| name.starts_with(*mark)).map_or(Role::Nested, |r| r.1);
        let php: Vec<_> = php.split_whitespace().map(|n| PhpFrame { site: id(n).into(), role: role(n) }).collect();
        let kind = |name| match name {
            "VM" => CallKind::Interpreter,
            "CALL" => CallKind::Launcher,
            _ => CallKind::Other,
        };
        let calls = c.split_whitespace().rev().map(|name| NativeCall { frame: id(name), kind: kind(name) }).collect();
        let sites = weave(&php, is_whole, &Unwound { calls, end }, || id("?"));
        sites.iter().map(|site| &*frames[site.frame].name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_interpreter_takes_its_own_frames() {
        let whole = |php, c| woven(php, true, c, End::Root);
        assert_eq!(whole("^a b *s ^c *m", "MAIN VM S CALL VM M"), "MAIN VM ^a b *s S CALL VM ^c *m M");
        assert_eq!(whole("^a *s ^c", "MAIN VM S CALL"), "MAIN VM ^a *s S CALL ^c");
        assert_eq!(whole("^a *s", "MAIN VM S CALL VM FREE"), "MAIN VM ^a *s S CALL VM FREE");
        assert_eq!(whole("", "MAIN INIT"), "MAIN INIT");
    }

    #[test]
    fn a_cut_c_stack_is_paired_from_the_leaf() {
        let cut = |php, c| woven(php, true, c, End::Cut);
        assert_eq!(cut("^a *s ^c *m", "CALL VM M"), "^a *s ? CALL VM ^c *m M");
        assert_eq!(cut("^a *s ^c", "VM S CALL"), "? VM ^a *s S CALL ^c");
        assert_eq!(cut("^a *s", "VM S CALL VM"), "? VM ^a *s S CALL VM");
        assert_eq!(cut("^a *m", "JIT"), "^a *m ? JIT");
        assert_eq!(cut("^a b", ""), "^a b ?");
    }

    #[test]
    fn a_fiber_has_a_c_stack_of_its_own() {
        assert_eq!(woven("^a ~go ^f *m", true, "START CALL VM M", End::Assembly), "^a ~go START CALL VM ^f *m M");
        assert_eq!(woven("^a ~go", true, "MAIN VM GO", End::Root), "MAIN VM ^a ~go GO");
    }

    #[test]
    fn c_frames_outside_a_cut_php_stack_are_dropped() {
        assert_eq!(woven("b *s ^c", false, "MAIN VM S CALL VM", End::Root), "b *s S CALL VM ^c");
    }

    proptest! {
        #[test]
        fn php_frames_survive_any_c_stack(
            php in "([~*^]?[a-z] ){0,8}",
            c in "((VM|CALL|X) ){0,8}",
            is_whole: bool,
            end in prop::sample::select(&[End::Root, End::Assembly, End::Cut][..]),
        ) {
            let woven = woven(&php, is_whole, &c, end);
            let kept = woven.split(' ').filter(|name| name.ends_with(|c: char| c.is_ascii_lowercase()));
            prop_assert!(kept.eq(php.split_whitespace()), "{woven}");
        }
    }
}
