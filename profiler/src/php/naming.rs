//! Gives a function the name that reports show, the same on every PHP version.

use profiler_common::wire::{MAX_STRING, Name, NameKind};

use crate::analysis::masking::key_shape;
use crate::model::{Frame, FrameKind, Text, class_name, closure_name};

/// From a [`Name`] record and the strings that follow it.
pub fn frame(name: &Name, mut strings: &[u8]) -> Option<Frame> {
    let [function, class, file] = [(); 3].map(|()| take_string(&mut strings));
    let function = function?;
    let class = class?;
    let file = Text::new(file?);
    let is = |kind: NameKind| name.kind == kind;
    // In older versions, Closure::call runs a copy that only its name shows to be a closure.
    let is_closure = is(NameKind::Closure) || is(NameKind::Function) && function.ends_with(b"{closure}");
    let (kind, shown) = if is(NameKind::Script) {
        (FrameKind::Script, file.clone())
    } else if is(NameKind::Thrown) {
        (FrameKind::Label, Text::new([b"[throw ", &class_name(&class, name.class_line)[..], b"]"].concat()))
    } else if is_closure {
        (FrameKind::Function, closure_name(&file, name.line))
    } else {
        let kind = if is(NameKind::Internal) { FrameKind::Internal } else { FrameKind::Function };
        let separator: &[u8] = if class.is_empty() { b"" } else { b"::" };
        (kind, Text::new([&class_name(&class, name.class_line), separator, &function].concat()))
    };
    Some(Frame { kind, name: shown, file, line: name.line })
}

/// `do_action(init)`, from a [`NameKind::Hook`]'s strings. A hook's name can have an id or a key in it.
pub fn hook_call(function: &Frame, mut strings: &[u8]) -> Option<Frame> {
    Some(with_hook(function, &take_string(&mut strings)?))
}

pub fn with_hook(function: &Frame, hook: &[u8]) -> Frame {
    Frame { name: Text::new(format!("{}({})", function.name, key_shape(hook))), ..function.clone() }
}

/// A string that was cut ends in an ellipsis and its true length, which keeps most such names apart.
fn take_string(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let (length, after) = rest.split_first_chunk()?;
    let length = u64::from_ne_bytes(*length);
    let kept = length.min(MAX_STRING as u64) as usize;
    let mut string = after.get(..kept)?.to_vec();
    *rest = after.get(kept.next_multiple_of(8)..)?;
    if length > kept as u64 {
        string.extend(format!("…[{length} bytes]").bytes());
    }
    Some(string)
}
