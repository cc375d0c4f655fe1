//! The probes in one file, and why a file can have none.

use std::io;

use profiler_common::probes::{MmHeapLayout, Probe};

use crate::linux::user::GET_ACCESS;
use crate::php::image::Image;

/// Why an allocator can't be traced.
#[derive(Debug, thiserror::Error)]
pub enum Untraceable {
    #[error("it doesn't export {0}, as static and debug builds don't; use a build that is linked dynamically")]
    NotExported(String),
    #[error("its {0} isn't compiled in a form that phpbpf knows; please report the build")]
    UnknownCode(String),
    #[error("it has moved its code to huge pages, where probes can't reach; set opcache.huge_code_pages=0")]
    Remapped,
    #[error("its files can't be read ({0}); {GET_ACCESS}")]
    Unreadable(#[from] io::Error),
}

/// The probes in one file, at the file's addresses.
#[derive(Debug)]
pub struct FileProbes {
    pub image: Image,
    pub calls: Vec<(u64, Probe)>,
    /// The functions whose results are needed.
    pub returns: Vec<u64>,
    pub heap: MmHeapLayout,
}

/// For a function on which this or another phpbpf may have a hardware breakpoint. arm64 steps over both that
/// and a uprobe; on one instruction, the kernel sees only the first step end, and the process dies of SIGILL.
pub const PAST_BREAKPOINT: u64 = if cfg!(target_arch = "aarch64") { 4 } else { 0 };

pub fn exported(image: &Image, name: &str) -> Result<u64, Untraceable> {
    image.symbol(name).ok_or_else(|| Untraceable::NotExported(name.to_owned()))
}
