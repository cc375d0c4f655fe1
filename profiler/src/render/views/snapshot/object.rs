//! `--object ID`

use std::io;

use serde_json::json;

use super::cells::{bytes, table};
use crate::model::words::count;
use crate::render::json::JsonObject;
use crate::render::sheet::Sheet;
use crate::snapshot::retention::{Inspected, Reference, Standing};

pub fn sheet(inspected: &Inspected, rows: usize) -> Sheet {
    let Inspected { id, class, own, retained, references, .. } = inspected;
    let found: u64 = references.iter().filter(|reference| !reference.is_weak).map(|reference| reference.count).sum();
    let counted = inspected.refcount.map(|refcount| format!(", and PHP counts {refcount}")).unwrap_or_default();
    let source = inspected.source.as_ref().map(|source| format!(", from {source},")).unwrap_or_default();
    let mut notes = vec![
        format!("{class}#{id}{source} takes {} and retains {}.", bytes(*own), bytes(*retained)),
        format!("The snapshot has {} to it{counted}.", count(found, "reference")),
    ];
    notes.extend(match inspected.standing {
        Standing::Held => None,
        Standing::HeldUnseen => Some("No variable leads to it, so C code holds it.".to_owned()),
        Standing::Garbage => Some("It is garbage, which the cycle collector will free.".to_owned()),
    });
    let row = |Reference { path, count, holder, holder_id, is_weak }: &Reference| {
        let id = holder_id.map(|id| format!("#{id}")).unwrap_or_default();
        vec![count.to_string(), format!("{holder}{id}"), format!("{path}{}", if *is_weak { ", weak" } else { "" })]
    };
    Sheet { notes, tables: vec![table(&["References", "From", "Path"], references, rows, row)] }
}

pub fn data(inspected: &Inspected, object: &mut JsonObject<'_>) -> io::Result<()> {
    let Inspected { id, node, class, source, own, retained, refcount, standing, references } = inspected;
    let standing: &str = standing.into();
    let facts = json!({
        "object_id": id, "node": node, "class": class, "own": own, "retained": retained, "refcount": refcount,
        "standing": standing, "closure": source,
    });
    object.field("object", facts)?;
    let rows = references.iter().map(|Reference { path, count, holder, holder_id, is_weak }| {
        json!({ "path": path, "count": count, "from": holder, "from_object_id": holder_id, "weak": is_weak })
    });
    object.rows("references", rows)
}
