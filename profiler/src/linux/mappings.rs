//! A process's memory map, and the files in it. Paths are the target's to choose, and needn't be UTF-8.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::files::{open_inside, open_regular};

#[derive(Debug, Default)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    /// 0 for private memory with no file.
    pub inode: u64,
    pub path: PathBuf,
}

pub fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    Ok(fs::read(format!("/proc/{pid}/maps"))?.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let permissions = text()?;
    let offset = text()?;
    let _device = text()?;
    let inode = text()?;
    Some(Mapping {
        addresses: hex(start)?..hex(end)?,
        readable: permissions.contains('r'),
        writable: permissions.contains('w'),
        executable: permissions.contains('x'),
        shared: permissions.contains('s'),
        offset: hex(offset)?,
        inode: inode.parse().ok()?,
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}

impl Mapping {
    /// Opens the very file that is mapped, even if it has been deleted or replaced. That takes
    /// `CAP_SYS_ADMIN`; without it, the file is looked up by its path.
    pub fn open(&self, pid: u32) -> io::Result<File> {
        let Range { start, end } = self.addresses;
        open_regular(format!("/proc/{pid}/map_files/{start:x}-{end:x}").as_ref()).or_else(|error| {
            let file = open_inside(pid, &self.path)?;
            if file.metadata()?.ino() == self.inode { Ok(file) } else { Err(error) }
        })
    }
}
