//! Folded stacks, `root;caller;leaf COUNT`, as Excimer and the stackcollapse scripts write them.

use std::io::BufRead;

use foldhash::HashMap;

use super::builder::{Import, ImportError, check_depth, frame};
use super::counts::{Count, ImportedCounts};
use super::lines::{self, Line};
use crate::model::{Event, FrameId, Loss, StackId, Time};

/// Most of the lines must be stacks, since prose and logs can end in a number too.
pub fn recognises(head: &[u8]) -> bool {
    let data = || lines::of(head).filter(|line| !is_comment(line) && !is_message(line)).take(100);
    let stacks = data().filter_map(split).filter(|(stack, _)| !is_only_numbers(stack)).count();
    stacks > 0 && 2 * stacks >= data().count()
}

/// Nothing is emitted before the last line has been read, so a refusal costs only the table of stacks.
pub fn read(input: impl BufRead, import: &mut Import<'_>) -> Result<(), ImportError> {
    let mut reader = Reader::default();
    lines::for_each(input, |line| reader.line(&line, import))?;
    if reader.stacks > 1 && reader.with_two_counts == reader.stacks {
        return Err(ImportError::Line(1, "each stack has two counts; give `phpbpf diff` a file for each".to_owned()));
    }
    reader.points.check()?;
    reader.counts.start_and_emit(import)?;
    import.emit(Event::Lost(Loss::SkippedLine, reader.skipped))?;
    import.emit(Event::End { time: Time(0), cut: false })
}

#[derive(Default)]
struct Reader {
    frames: HashMap<Box<[u8]>, FrameId>,
    counts: ImportedCounts,
    points: Points,
    skipped: u64,
    stacks: u64,
    with_two_counts: u64,
}

impl Reader {
    fn line(&mut self, line: &Line<'_>, import: &mut Import<'_>) -> Result<(), ImportError> {
        if is_comment(line.text) {
            return Ok(());
        }
        let is_message = is_message(line.text);
        let Some((path, digits)) = split(line.text).filter(|_| !is_message) else {
            self.skipped += 1;
            return if is_message || !line.is_whole { Ok(()) } else { Err(line.refuse("a stack has no count")) };
        };
        let count =
            count(digits).ok_or_else(|| line.refuse("a count is not a number like 12 or 1520.5, from 0 to 2^64"))?;
        self.points.note(digits, line);
        self.stacks += 1;
        self.with_two_counts += u64::from(split(path).is_some());
        let mut stack = StackId::EMPTY;
        // Excimer can begin a stack with an empty frame.
        for (depth, name) in path.split(|&byte| byte == b';').filter(|name| !name.is_empty()).enumerate() {
            check_depth(depth + 1).map_err(|cause| line.refuse(cause))?;
            let id = match self.frames.get(name) {
                Some(&id) => id,
                None => {
                    let id = import.frame(frame(name, b""))?;
                    self.frames.insert(name.into(), id);
                    id
                }
            };
            stack = import.call(stack, id.into())?;
        }
        self.counts.add(stack, count);
        Ok(())
    }
}

/// Among counts such as `310`, `1.520` may be one and a half or fifteen hundred. Any other use of a point settles it.
#[derive(Default)]
struct Points {
    doubt: Option<ImportError>,
    has_bare: bool,
    are_decimal: bool,
}

impl Points {
    fn note(&mut self, digits: &[u8], line: &Line<'_>) {
        match lines::split_first(digits, b'.') {
            None => self.has_bare = true,
            Some(([b'1'..=b'9'] | [b'1'..=b'9', _] | [b'1'..=b'9', _, _], [_, b'0'..=b'9', _])) => {
                let cause = "a count's point could mark thousands, or a fraction, which a fourth decimal would show";
                self.doubt.get_or_insert_with(|| line.refuse(cause));
            }
            Some(_) => self.are_decimal = true,
        }
    }

    fn check(self) -> Result<(), ImportError> {
        self.doubt.filter(|_| self.has_bare && !self.are_decimal).map_or(Ok(()), Err)
    }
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
    let is_numeric = count.last()?.is_ascii_digit()
        && !count[0].is_ascii_alphabetic()
        && count.iter().all(|b| b.is_ascii_digit() || b".,-+eE".contains(b));
    is_numeric.then(|| (line[..at].trim_ascii_end(), count))
}

/// A float has too few digits for the largest whole numbers.
fn count(digits: &[u8]) -> Option<Count> {
    lines::number::<u64>(digits).map(Count::from).or_else(|| Count::new(str::from_utf8(digits).ok()?.parse().ok()?))
}
