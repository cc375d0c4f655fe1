//! A change in cost, in words and as data.

use serde_json::{Value, json};

use crate::analysis::noise::Difference;
use crate::model::Unit;

pub fn amount(unit: Unit, cost: f64) -> String {
    if unit == Unit::Count && cost.fract() != 0.0 { format!("{cost:.2}") } else { unit.human(cost.round() as u64) }
}

pub fn signed(unit: Unit, change: Difference) -> String {
    format!("{}{}", if change.delta() < 0.0 { '-' } else { '+' }, amount(unit, change.delta().abs()))
}

pub fn relative(change: Difference) -> String {
    change.percent().map_or_else(|| "new".to_owned(), |percent| format!("{percent:+.1}%"))
}

pub fn relative_or_gone(change: Difference) -> String {
    if change.after == 0.0 && change.before > 0.0 { "gone".to_owned() } else { relative(change) }
}

pub fn change_data(unit: Unit, change: Difference) -> Value {
    let printed = |cost: f64| if unit == Unit::Nanoseconds { cost / 1000.0 } else { cost };
    let before = printed(change.before);
    let after = printed(change.after);
    json!({ "before": before, "after": after, "percent": change.percent(), "significant": change.significant })
}
