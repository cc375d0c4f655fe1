//! From files to reports: open the inputs, select and shape their events, and write each format.

mod compare;
pub mod directory;
mod explain;
mod input;
pub mod keep;
mod plan;
mod query;
mod run;

use std::path::Path;

pub use input::Input;
pub use plan::Plan;
pub use query::Query;

use crate::model::Profile;
use crate::output::file;
use crate::render::RenderOptions;
use crate::render::formats::flamegraph;

/// `phpbpf-<time>`, for files that the user hasn't named; numbered if this second has one already.
pub fn default_stem() -> String {
    let stem = jiff::ZonedDateTime::now().strftime("phpbpf-%Y%m%d-%H%M%S").to_string();
    let is_free =
        |stem: &String| ["pbpf", "svg", "phpsnap"].iter().all(|kind| !Path::new(&format!("{stem}.{kind}")).exists());
    let numbered = (2..100).map(|n| format!("{stem}-{n}"));
    std::iter::once(stem.clone()).chain(numbered).find(is_free).unwrap_or(stem)
}

pub fn save_flamegraph(profile: &Profile, path: &Path) -> anyhow::Result<()> {
    file::write(path, file::PUBLIC, |out| flamegraph::write(profile, &RenderOptions::default(), out))
}
