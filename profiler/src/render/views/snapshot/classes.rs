//! `--view classes`

use serde_json::{Value, json};

use super::cells::{bytes, share, table};
use crate::render::sheet::Sheet;
use crate::snapshot::retention::{Class, Digest};

pub fn sheet(digest: &Digest, rows: usize) -> Sheet {
    let row = |class: &Class| {
        let Class { name, count, own, retained } = class;
        vec![bytes(*retained), share(*retained, digest.whole()), bytes(*own), count.to_string(), name.to_string()]
    };
    Sheet {
        notes: digest.classes.is_empty().then(|| "There are no objects.".to_owned()).into_iter().collect(),
        tables: vec![table(&["Retained", "Share", "Own", "Objects", "Class"], &digest.classes, rows, row)],
    }
}

pub fn data(class: &Class) -> Value {
    json!({ "name": &*class.name, "count": class.count, "own": class.own, "retained": class.retained })
}
