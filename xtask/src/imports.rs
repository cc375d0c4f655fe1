//! Checks that imports point down the layers, and that no files import one another in a circle.

mod graph;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

use self::graph::Imports;

/// The modules of `profiler/src`. Each may import only those on later lines. docs/architecture.md describes them.
const LAYERS: &[&[&str]] = &[
    &["fuzzing"],
    &["cli"],
    &["doctor", "dump", "heap", "ps", "record", "serve", "top", "trace"],
    &["report"],
    &["render"],
    &["recording", "source"],
    &["capture"],
    &["snapshot"],
    &["native"],
    &["bpf"],
    &["target"],
    &["php"],
    &["output"],
    &["linux"],
    &["analysis"],
    &["model"],
    &["parallel", "usage"],
];

/// Prints each fault, and says whether there was none.
pub fn check(workspace: &Path) -> Result<bool> {
    let read = |path: &Path| fs::read_to_string(workspace.join(path)).ok();
    let profiler = graph::imports("profiler/src/lib.rs".as_ref(), &read)?;
    let mut faults = upward(&profiler, LAYERS);
    faults.extend(circles(&profiler));
    for root in ["profiler-common/src/lib.rs", "profiler-ebpf/src/main.rs"] {
        faults.extend(circles(&graph::imports(root.as_ref(), &read)?));
    }
    faults.iter().for_each(|fault| eprintln!("{fault}"));
    Ok(faults.is_empty())
}

fn upward(imports: &Imports, layers: &[&[&str]]) -> Vec<String> {
    let top = |module: &str| module.split("::").next().unwrap_or_default().to_owned();
    let layer = |module: &str| layers.iter().position(|layer| layer.contains(&&*top(module)));
    let mut faults = Vec::new();
    for (from, imported) in imports.iter().filter(|(from, _)| !from.is_empty()) {
        if layer(from).is_none() {
            faults.push(format!("{from} is in no layer; add it to LAYERS in xtask/src/imports.rs"));
        }
        let above = imported.iter().filter(|to| top(to) != top(from) && layer(to) <= layer(from));
        faults.extend(
            above.map(|to| format!("{from} imports {to}, which isn't in a lower layer; move what both need down")),
        );
    }
    faults
}

fn circles(imports: &Imports) -> Vec<String> {
    let mut done = BTreeSet::new();
    let mut faults = Vec::new();
    for module in imports.keys() {
        visit(module, imports, &mut Vec::new(), &mut done, &mut faults);
    }
    faults
}

fn visit<'a>(
    module: &'a str,
    imports: &'a Imports,
    path: &mut Vec<&'a str>,
    done: &mut BTreeSet<&'a str>,
    faults: &mut Vec<String>,
) {
    if let Some(start) = path.iter().position(|&earlier| earlier == module) {
        let circle = path[start..].join(" -> ");
        faults.push(format!("{circle} -> {module} is a circle; give what they share a file of its own"));
    } else if done.insert(module) {
        path.push(module);
        for next in &imports[module] {
            visit(next, imports, path, done, faults);
        }
        path.pop();
    }
}
