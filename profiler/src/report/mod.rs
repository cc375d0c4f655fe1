//! From files to reports: open the inputs, select and shape their events, and write each format.

mod compare;
mod counts;
pub mod directory;
mod explain;
mod input;
pub mod keep;
mod meters;
mod plan;
mod query;
mod reported;
mod run;

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};

pub use input::Input;
pub use plan::Plan;
pub use query::{NoSuchRoute, Query};
pub use reported::{OVER_LIMIT, Reported};

use crate::model::Profile;
use crate::output::file;
use crate::render::formats::flamegraph;
use crate::render::{Format, HistoryView, RenderOptions};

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

/// One report, in memory. Only an HTML report shows `history`.
pub fn to_bytes(
    inputs: Vec<Input>,
    query: Query,
    format: Format,
    history: Option<HistoryView>,
) -> anyhow::Result<Vec<u8>> {
    let mut file = File::from(memfd_create("report", MemfdFlags::CLOEXEC)?);
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Plan { history, ..Plan::unchecked(vec![(path.into(), format)], query, RenderOptions::default()) }.run(inputs)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
