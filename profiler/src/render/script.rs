//! The scripts in `html/js`, as a page embeds them.

/// Joins modules into one, since an inline script can import no other. So each import takes one line, and top-level
/// names are unique across files.
pub fn join(modules: &[&str]) -> String {
    let lines = modules.iter().flat_map(|module| module.lines());
    let lines = lines.filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}
