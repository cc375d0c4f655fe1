//! Opens files whose paths a target has chosen.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// Names a file without opening it: opening a device can act on it, and opening a FIFO blocks.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// How many names one path may lead through, with those in its symbolic links.
const MAX_STEPS: usize = 256;

/// Opens a path as the process sees it. Its symbolic links can't lead out of its root.
pub fn open_inside(pid: u32, path: &Path) -> io::Result<File> {
    open_under(format!("/proc/{pid}/root").as_ref(), path)
}

/// `openat2` would do this, but systemd denies that to any service with a temporary user.
fn open_under(root: &Path, path: &Path) -> io::Result<File> {
    let root = File::from(rustix::fs::open(root, HANDLE, Mode::empty())?);
    // `..` goes back along these, so a directory that is moved meanwhile can't lead out.
    let mut walked: Vec<File> = Vec::new();
    let mut pending: Vec<OsString> = path.iter().rev().map(OsString::from).collect();
    for _ in 0..MAX_STEPS {
        let Some(name) = pending.pop() else { return reopen(walked.pop().unwrap_or(root)) };
        match name.as_encoded_bytes() {
            b"/" => walked.clear(),
            b"." => {}
            b".." => drop(walked.pop()),
            _ => {
                let flags = HANDLE | OFlags::NOFOLLOW;
                let next = File::from(rustix::fs::openat(walked.last().unwrap_or(&root), name, flags, Mode::empty())?);
                if next.metadata()?.is_symlink() {
                    let target = OsString::from_vec(rustix::fs::readlinkat(next, "", Vec::new())?.into_bytes());
                    pending.extend(PathBuf::from(target).iter().rev().map(OsString::from));
                } else {
                    walked.push(next);
                }
            }
        }
    }
    Err(Errno::LOOP.into())
}

pub fn open_regular(path: &Path) -> io::Result<File> {
    reopen(rustix::fs::open(path, HANDLE, Mode::empty())?.into())
}

fn reopen(handle: File) -> io::Result<File> {
    if !handle.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::{fs, io};

    #[test]
    fn no_path_leads_out_of_the_root() {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().join("root");
        fs::create_dir_all(root.join("lib")).unwrap();
        fs::write(outside.path().join("file"), "outside").unwrap();
        fs::write(root.join("file"), "inside").unwrap();
        for (link, target) in [("lib/absolute", "/file"), ("lib/up", "../../../file"), ("usr", "."), ("loop", "loop")] {
            symlink(target, root.join(link)).unwrap();
        }
        symlink(outside.path().join("file"), root.join("host")).unwrap();
        let read = |path: &str| super::open_under(&root, path.as_ref()).and_then(io::read_to_string).ok();
        for path in ["/file", "file", "/../file", "/lib/absolute", "/lib/up", "/usr/usr/lib/../file"] {
            assert_eq!(read(path).as_deref(), Some("inside"), "{path}");
        }
        assert_eq!(["/host", "/loop", "/lib", "/"].map(read), [None, None, None, None]);
    }
}
