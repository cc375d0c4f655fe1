//! `--view cycles`

use serde_json::{Value, json};

use super::cells::{bytes, share, table};
use crate::model::words::count;
use crate::render::sheet::Sheet;
use crate::snapshot::retention::{Cycle, Digest};

pub fn sheet(digest: &Digest, rows: usize) -> Sheet {
    let row = |cycle: &Cycle| {
        let example = cycle.example.map(|id| format!("#{id}")).unwrap_or_default();
        vec![bytes(cycle.bytes), cycle.count.to_string(), cycle.objects.to_string(), example, cycle.path.clone()]
    };
    Sheet {
        notes: vec![sentence(digest).unwrap_or_else(|| "No garbage is waiting for the cycle collector.".to_owned())],
        tables: vec![table(&["Size", "Cycles", "Objects", "Such as", "The way round"], &digest.cycles, rows, row)],
    }
}

pub fn garbage(digest: &Digest) -> u64 {
    digest.cycles.iter().map(|cycle| cycle.bytes).sum()
}

pub fn sentence(digest: &Digest) -> Option<String> {
    let largest = digest.cycles.first()?;
    let garbage = garbage(digest);
    Some(format!(
        "{} ({}) is garbage in {}, such as {}. Only the collector can free it: break the cycle, or call \
         gc_collect_cycles().",
        bytes(garbage),
        share(garbage, digest.whole()),
        count(digest.cycles.iter().map(|cycle| cycle.count).sum(), "cycle"),
        largest.path,
    ))
}

pub fn data(cycle: &Cycle) -> Value {
    let Cycle { path, count, objects, bytes, example } = cycle;
    json!({ "path": path, "count": count, "objects": objects, "bytes": bytes, "object_id": example })
}
