//! `--view findings`: each rule on a site that has its fault, and on the same site mended.

mod applications;
mod capacity;
mod rules;
pub mod site;

use serde_json::Value;

pub fn ids(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["id"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn finding<'a>(report: &'a Value, id: &str) -> &'a Value {
    let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["id"] == id);
    found.unwrap_or_else(|| panic!("no {id} in {report:#}"))
}
