//! Folded stacks, `root;caller;leaf COUNT`, as Excimer and the stackcollapse scripts write them.

use std::io::BufRead;

use foldhash::HashMap;

use super::{Error, Import, check_depth, frame, lines};
use crate::profile::{Event, FrameId, Loss, Metric, Request, Sample, Sink, StackId, Time};

/// Most of the lines must be stacks, since prose and logs can end in a number too.
pub fn recognises(head: &[u8]) -> bool {
    let data = || lines::of(head).filter(|line| !is_comment(line) && !is_message(line)).take(100);
    let stacks = data().filter_map(split).filter(|(stack, _)| !is_only_numbers(stack)).count();
    stacks > 0 && 2 * stacks >= data().count() && !data().any(|line| line.starts_with(b"fn="))
}

pub fn read(input: impl BufRead, import: &mut Import<'_, impl Sink>) -> Result<(), Error> {
    import.start(Time(0))?;
    let thread = import.thread(0);
    let mut frames = HashMap::<Box<[u8]>, FrameId>::default();
    let (mut skipped, mut stacks, mut with_two_counts) = (0, 0, 0);
    lines::for_each(input, |line| {
        if is_comment(line.text) {
            return Ok(());
        }
        let is_message = is_message(line.text);
        let Some((path, count)) = split(line.text).filter(|_| !is_message) else {
            skipped += 1;
            return if is_message || !line.is_whole { Ok(()) } else { Err(line.refuse("a stack has no count")) };
        };
        let value = whole_number(count).ok_or_else(|| line.refuse("a count is not a whole number below 2^64"))?;
        stacks += 1;
        with_two_counts += u64::from(split(path).is_some());
        let mut stack = StackId::EMPTY;
        // Excimer can begin a stack with an empty frame.
        for (depth, name) in path.split(|&byte| byte == b';').filter(|name| !name.is_empty()).enumerate() {
            check_depth(depth + 1).map_err(|cause| line.refuse(cause))?;
            let id = frames.get(name).copied().unwrap_or_else(|| {
                let id = import.names.frames.intern(frame(name, b""));
                frames.insert(name.into(), id);
                id
            });
            stack = import.names.stacks.push(stack, id.into());
        }
        let (time, request, metric) = (Time(0), Request::default(), Metric::Samples);
        if value == 0 {
            Ok(())
        } else {
            import.emit(Event::Sample(Sample { time, thread, request, stack, metric, value, count: 1 }))
        }
    })?;
    if stacks > 1 && with_two_counts == stacks {
        return Err(Error::Line(1, "each stack has two counts; give `phpbpf diff` a file for each".to_owned()));
    }
    import.emit(Event::Lost(Loss::SkippedLine, skipped))?;
    import.emit(Event::End { time: Time(0), cut: false })
}

fn is_comment(line: &[u8]) -> bool {
    matches!(line, [] | [b'#'] | [b'#', b' ' | b'#', ..])
}

/// A root frame can look like the start of a message, as in `php-fpm: pool www;main 3`.
fn is_message(line: &[u8]) -> bool {
    let is_stack = line.contains(&b';') && split(line).is_some_and(|(path, _)| !path.ends_with(b" line"));
    !is_stack && lines::is_message(line)
}

/// A line of nothing but numbers belongs to some other format.
fn is_only_numbers(stack: &[u8]) -> bool {
    stack.iter().all(|byte| byte.is_ascii_digit() || b" \t.,;:+-".contains(byte))
}

/// The stack, and what looks like its count.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr::memrchr2(b' ', b'\t', line)?;
    let count = &line[at + 1..];
    let is_numeric = count.last()?.is_ascii_digit() && count.iter().all(|b| b.is_ascii_digit() || b".,-".contains(b));
    is_numeric.then(|| (line[..at].trim_ascii_end(), count))
}

/// `12.0` is twelve, but `12.000` could be twelve thousand.
fn whole_number(count: &[u8]) -> Option<u64> {
    let (whole, fraction) = lines::split_first(count, b'.').unwrap_or((count, b""));
    lines::number(whole).filter(|_| fraction.len() != 3 && fraction.iter().all(|&digit| digit == b'0'))
}
