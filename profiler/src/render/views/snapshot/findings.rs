//! What matters most about a heap, in plain words.

use profiler_common::values::CHUNK;

use super::cells::{bytes, place, share};
use super::retainers::values;
use super::{cycles, figures};
use crate::model::words::percent;
use crate::snapshot::file::Cause;
use crate::snapshot::retention::{Bulk, Digest, Holder, NodeGroup};

const HOLDERS: usize = 5;
/// Less than this is not worth a sentence, whatever its share.
const LEAST: u64 = 256 << 10;

pub fn sentences(digest: &Digest) -> Vec<String> {
    let totals = &digest.totals;
    let whole = digest.whole();
    let (recursing, others): (Vec<_>, Vec<_>) = digest.holders().into_iter().partition(Holder::is_recursion);
    let mut found: Vec<_> =
        others.iter().take(HOLDERS).map(|holder| (holder.at.total, holding(holder, whole))).collect();
    found.extend(recursion(&recursing, digest));
    // Each is said if it is at least one part in so many of the heap.
    for (size, part, what) in [
        (digest.bytes_under(NodeGroup::Code), 5, "is compiled code, which opcache would keep out of the heap"),
        (
            digest.bytes_under(NodeGroup::Unowned),
            20,
            "is in values that no variable leads to, so an extension holds them",
        ),
        (totals.unreached, 20, "is in blocks that no value owns, such as an extension's buffers"),
    ] {
        if size >= LEAST.max(whole / part) {
            found.push((size, format!("{} ({}) {what}.", bytes(size), share(size, whole))));
        }
    }
    let garbage = cycles::garbage(digest);
    found.extend(cycles::sentence(digest).filter(|_| garbage >= whole / 100).map(|sentence| (garbage, sentence)));
    if let Cause::Limit { limit, asked } = digest.taken.cause
        && asked > CHUNK.max(limit / 4)
    {
        let sentence = format!(
            "The block that was asked for is itself {:.0}% of the limit. A growing array or string can need its old \
             and new block at once.",
            percent(asked, limit)
        );
        // Unless no heap could have had room for it, what fills the heap comes first.
        found.push((if asked >= limit { asked } else { 0 }, sentence));
    }
    found.sort_by_key(|&(size, _)| std::cmp::Reverse(size));
    let mut found: Vec<_> = found.into_iter().map(|(_, sentence)| sentence).collect();
    if found.is_empty() {
        found.push("No one path holds 5% of the heap.".to_owned());
    }
    found.extend(waste(digest));
    found
}

/// What cuts across the holders.
fn waste(digest: &Digest) -> Vec<String> {
    let totals = &digest.totals;
    let whole = digest.whole();
    let mut found = Vec::new();
    if totals.array_overhead >= LEAST.max(whole / 4) {
        found.push(format!(
            "{} ({}) is empty room in arrays, which start with room for 8 elements, double, and never shrink.",
            bytes(totals.array_overhead),
            share(totals.array_overhead, whole)
        ));
    }
    let free = figures::free(totals);
    if free >= (4 << 20).max(totals.real_usage / 4) {
        let sentence = format!(
            "{} is free but can't be given back, since the blocks in use are scattered over it. It counts towards \
             memory_limit.",
            bytes(free)
        );
        found.push(sentence);
    }
    found
}

/// Functions that call each other make one finding. It comes with its size.
fn recursion(functions: &[Holder<'_>], digest: &Digest) -> Option<(u64, String)> {
    let details = details(functions.first()?);
    let (size, calls) = functions.iter().fold((0, 0), |(size, calls), it| (size + it.at.total, calls + it.at.count));
    let names: Vec<_> = functions.iter().map(|function| &*function.at.path).collect();
    let sort = if matches!(digest.taken.cause, Cause::Limit { .. }) { "Runaway" } else { "Deep" };
    let names = names.join(", ");
    let share = share(size, digest.whole());
    Some((size, format!("{sort} recursion: {calls} calls of {names} hold {} ({share}){details}.", bytes(size))))
}

fn holding(holder: &Holder<'_>, whole: u64) -> String {
    let at = holder.at;
    let counted = holder.items.or(Some(at).filter(|at| at.count > 1 || at.example.is_some()));
    // A tree or a web has more of them under its other properties.
    let bound = if counted.is_some_and(|items| items.is_recursive) { "at least " } else { "" };
    let counted = counted.map(|items| format!(": {bound}{}", values(items, false))).unwrap_or_default();
    format!("{} holds {} ({}){counted}{}.", at.path, bytes(at.total), share(at.total, whole), details(holder))
}

/// The end of a holder's sentence, and any that follow.
fn details(holder: &Holder<'_>) -> String {
    let at = holder.at;
    let mut sentence = match holder.bulk {
        Some(Bulk::At(path, size)) => format!(", with {} in {path}", bytes(size)),
        Some(Bulk::Spread(step, size)) => format!(", with at least {} in …{step} at several depths", bytes(size)),
        None => String::new(),
    };
    if let Some(other) = [Some(at), holder.items].into_iter().flatten().find_map(|part| part.also.as_ref()) {
        sentence += &format!(". It is also held by {other}");
    }
    if let Some((call, size)) = at.lines.first() {
        sentence += &format!(". {} of it was allocated by {}", bytes(*size), place(call));
    }
    sentence
}
