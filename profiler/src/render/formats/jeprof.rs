//! gperftools' text heap profile with its symbols in front, which jeprof and google-pprof read with no binary.

use std::io::{self, Write};

use crate::analysis::allocations::heap_profile::HeapProfile;
use crate::model::{FrameId, Profile, StackId, Stacks, Weight};
use crate::render::RenderOptions;

pub fn write(profile: &Profile, _: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "--- symbol\nbinary=php")?;
    for (id, frame) in profile.frames.iter() {
        // Readers take a caller's address for a return address, and may look up the byte before it.
        let address = address(id);
        let name = escape(&frame.name);
        writeln!(out, "{:#018x} {name}\n{address:#018x} {name}", address - 1)?;
    }
    writeln!(out, "---")?;
    // The columns for what is in use and for what was allocated both hold the one metric.
    let rows = profile.weighted().map(|(stack, weight)| (stack, [weight; 2]));
    write_rows([profile.total(); 2], rows, &profile.stacks, address, out)
}

/// Without symbols, which jeprof asks a server for.
pub fn write_bare(heap: &HeapProfile, address: impl Fn(FrameId) -> u64, out: &mut dyn Write) -> io::Result<()> {
    heap.warnings.iter().try_for_each(|warning| writeln!(out, "%warn {warning}"))?;
    let totals = [heap.live.total(), heap.allocated.as_ref().map(Profile::total).unwrap_or_default()];
    write_rows(totals, heap.rows(), &heap.live.stacks, address, out)
}

fn write_rows(
    totals: [Weight; 2],
    rows: impl Iterator<Item = (StackId, [Weight; 2])>,
    stacks: &Stacks,
    address: impl Fn(FrameId) -> u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    // Weights are scaled already, and this kind of profile is the one that readers don't scale.
    writeln!(out, "heap profile: {} @ heapprofile", costs(totals))?;
    for (stack, weights) in rows {
        write!(out, "{} @", costs(weights))?;
        stacks.leaf_first(stack).try_for_each(|site| write!(out, " {:#018x}", address(site.frame)))?;
        writeln!(out)?;
    }
    Ok(())
}

fn address(frame: FrameId) -> u64 {
    0x1000 + 16 * frame.index() as u64
}

fn costs([live, allocated]: [Weight; 2]) -> String {
    format!("{}: {} [{}: {}]", live.count, live.value, allocated.count, allocated.value)
}

/// Readers take a name for C++: they strip `(...)`, `<...>` and a word before `Class::`, and split it at `--`.
pub fn escape(name: &str) -> String {
    let name = name.trim().replace(['(', '<'], "[").replace([')', '>'], "]").replace("--", r"-\x2d");
    match name {
        _ if name.is_empty() => "?".to_owned(),
        _ if name.rsplit_once("::").is_some_and(|(class, _)| class.contains(' ')) => name.replace(' ', r"\x20"),
        _ => name,
    }
}
