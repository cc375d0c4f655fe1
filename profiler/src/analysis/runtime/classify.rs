//! Decides which part of the runtime a stack was in.
//!
//! The innermost C frame that belongs to a part decides. A general helper, such as a hash table's,
//! works for whoever called it. The search ends at the first PHP frame: a destructor that the
//! collector calls is PHP code like any other.

use super::part::RuntimePart;
use super::{extensions, symbols};
use crate::model::{CodeLocation, Frame, FrameKind, Pseudo};

const CUT: RuntimePart<'_> = RuntimePart::Unattributed("the C stack is cut or missing");
const UNNAMED: RuntimePart<'_> = RuntimePart::Unattributed("unnamed code that the VM calls");

/// The part, and whether only a caller vouches for it.
pub fn classify<'a>(leaf_first: impl Iterator<Item = &'a Frame> + Clone) -> (RuntimePart<'a>, bool) {
    let stack = leaf_first.filter(|frame| frame.kind != FrameKind::Opcode);
    let is_gap = |frame: &Frame| *frame.name == *Pseudo::NativeGap.name();
    let calls = stack.clone().take_while(|frame| frame.kind == FrameKind::Native);
    let is_cut = stack.clone().find(|frame| frame.kind != FrameKind::Native).is_some_and(is_gap);
    let caller = stack.clone().find(|frame| frame.kind != FrameKind::Native && !is_gap(frame));
    let Some(leaf) = calls.clone().next() else {
        // The PHP frames that follow `execute_ex` are the leaf when it is running itself.
        let has_c_frames = stack.clone().any(|frame| frame.home().is_some());
        return (if has_c_frames && !is_cut { RuntimePart::Vm } else { CUT }, false);
    };
    let is_inferred = match leaf.home() {
        Some((CodeLocation::Kernel, _)) => return (RuntimePart::Kernel, false),
        Some((CodeLocation::Library, file)) => return (RuntimePart::Library(file), false),
        Some((CodeLocation::Php | CodeLocation::Extension, _)) => leaf.is_unnamed(),
        Some((CodeLocation::Generated, _)) => true,
        None => return (CUT, false),
    };

    // A tail call hides its caller, so what the VM seems to call can be the allocator's slow path or a
    // destructor. Only a name on the way there rules that out.
    let mut is_blind = true;
    let vm = |is_blind| if is_blind { (UNNAMED, false) } else { (RuntimePart::Vm, is_inferred) };
    for (depth, frame) in calls.enumerate() {
        match frame.home() {
            Some((CodeLocation::Extension, file)) => {
                let extension = RuntimePart::Extension(file.strip_suffix(".so").unwrap_or(file));
                return (extension, is_inferred && depth > 0);
            }
            Some((CodeLocation::Php, _)) if !frame.is_unnamed() => match symbols::part_of(&frame.name) {
                Some(RuntimePart::Vm) => return vm(is_blind && depth > 0),
                Some(part) => return (part, is_inferred),
                None => is_blind = false,
            },
            _ => {}
        }
    }
    match caller.map(|caller| (caller.kind, &*caller.name)) {
        Some((FrameKind::Internal, name)) => (RuntimePart::Extension(extensions::of(name)), is_inferred),
        _ if is_cut => (CUT, false),
        Some((FrameKind::Function | FrameKind::Script, _)) => vm(is_blind),
        _ => (RuntimePart::Lifecycle, is_inferred),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Root first. `$` marks PHP code, `*` an internal function, `?` an unnamed function and `!` a gap.
    fn judged(stack: &str) -> String {
        let frame = |name: &str| match (name.split_at(1), name.split_once(':')) {
            (("$", name), _) => Frame::bare(FrameKind::Function, name),
            (("*", name), _) => Frame::bare(FrameKind::Internal, name),
            (("?", _), _) => Frame::unnamed(CodeLocation::Php, "/bin/php", 16),
            (("!", _), _) => Pseudo::NativeGap.into(),
            (_, Some((home, file))) => Frame::native(home.parse().unwrap(), file, "f"),
            _ => Frame::native(CodeLocation::Php, "/bin/php", name),
        };
        let frames: Vec<_> = stack.split(' ').map(frame).collect();
        let (part, is_inferred) = classify(frames.iter().rev());
        format!("{part:?}{}", if is_inferred { "~" } else { "" })
    }

    #[test]
    fn the_innermost_part_decides() {
        for (stack, part) in [
            ("execute_ex $f", "Vm"),
            ("execute_ex $f zend_hash_find", "Vm"),
            ("execute_ex $f zend_array_destroy _efree", "Allocator"),
            ("execute_ex $f compile_filename zend_hash_add", "Compiler"),
            ("zend_gc_collect_cycles zend_call_function execute_ex $destruct", "Vm"),
            ("execute_ex $f *json_encode smart_str_append_double", "Extension(\"json\")"),
            ("execute_ex $f *foo extension:/x/foo.so zend_hash_find", "Extension(\"foo\")"),
            ("execute_ex $f *md5 library:/lib/libc.so.6", "Library(\"libc.so.6\")"),
            ("execute_ex $f *fread library:/lib/libc.so.6 kernel:", "Kernel"),
            ("main php_request_startup", "Lifecycle"),
        ] {
            assert_eq!(judged(stack), part, "{stack}");
        }
    }

    #[test]
    fn unnamed_code_needs_a_caller_that_vouches_for_it() {
        assert_eq!(judged("execute_ex $f ? zend_gc_collect_cycles ? ?"), "Collector~");
        assert_eq!(judged("execute_ex $f *preg_match ! generated:"), "Extension(\"pcre\")~");
        assert_eq!(judged("execute_ex $f ? ?"), format!("{UNNAMED:?}"));
        assert_eq!(judged("$f ! zend_hash_find"), format!("{CUT:?}"));
        assert_eq!(judged("$f"), format!("{CUT:?}"));
    }
}
