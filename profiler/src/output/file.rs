//! Output files: checked early, replaced atomically, and given to the user behind `sudo`.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{Access, AtFlags, CWD, linkat};
use tempfile::TempPath;

use crate::linux::user;
use crate::usage::UsageError;

/// For a file that holds the whole paths of requests, which can have secrets in them.
pub const PRIVATE: u32 = 0o600;
/// Less the umask.
pub const PUBLIC: u32 = 0o666;

pub fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether the path is stdout, a device or a pipe, which is written to and never replaced.
pub fn is_stream(path: &Path) -> bool {
    Way::to(path).is_ok_and(|way| !matches!(way, Way::Replace(_)))
}

enum Way {
    Stdout,
    /// One of this process's descriptors, by name.
    Descriptor,
    /// A character device or a FIFO.
    Special(PathBuf),
    Replace(PathBuf),
}

impl Way {
    fn to(path: &Path) -> io::Result<Self> {
        if is_stdout(path) {
            return Ok(Self::Stdout);
        }
        if ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name)) {
            return Ok(Self::Descriptor);
        }
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // Anyone can leave a link in /tmp, so root replaces a link and never writes through it.
        let follow = !rustix::process::geteuid().is_root();
        let path = follow.then(|| fs::canonicalize(path).ok()).flatten().unwrap_or_else(|| path.to_owned());
        match fs::symlink_metadata(&path).map(|metadata| metadata.file_type()) {
            Ok(kind) if kind.is_char_device() || kind.is_fifo() => Ok(Self::Special(path)),
            Ok(kind) if kind.is_file() || kind.is_symlink() => Ok(Self::Replace(path)),
            Ok(kind) if kind.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(_) => Err(io::Error::other("it is neither a file nor a pipe")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::Replace(path)),
            Err(error) => Err(error),
        }
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that is being written.
enum Draft {
    /// It goes when it is closed, so a phpbpf that is killed leaves no part of a snapshot behind.
    Nameless(File),
    /// Where the file system has no `O_TMPFILE`.
    Named(TempPath),
}

impl Draft {
    fn beside(path: &Path, mode: u32) -> io::Result<(File, Self)> {
        let directory = directory_of(path);
        let nameless = File::options().read(true).write(true).mode(mode).custom_flags(libc::O_TMPFILE).open(directory);
        let (file, draft) = match nameless.ok().filter(|file| link_to(file).exists()) {
            Some(file) => (file.try_clone()?, Self::Nameless(file)),
            None => {
                let named = hidden().permissions(Permissions::from_mode(mode)).tempfile_in(directory);
                let (file, name) = named.map_err(without_name)?.into_parts();
                (file, Self::Named(name))
            }
        };
        if let Some((uid, gid)) = user::invoking()
            && let Err(error) = fchown(&file, Some(uid), Some(gid))
        {
            log::debug!("cannot give {} to uid {uid}: {error}", path.display());
        }
        Ok((file, draft))
    }

    fn replace(self, path: &Path) -> io::Result<()> {
        let name = match self {
            Self::Named(name) => name,
            // A link can't replace a file, as a rename can.
            Self::Nameless(file) => {
                let link = |name: &Path| Ok(linkat(CWD, link_to(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                hidden().make_in(directory_of(path), link).map_err(without_name)?.into_temp_path()
            }
        };
        name.persist(path).map_err(|failure| failure.error)
    }
}

fn hidden() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".phpbpf-");
    builder
}

fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// tempfile's message names the temporary file, which means nothing to the user.
fn without_name(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its directory does not exist"),
        kind => kind.into(),
    }
}

/// Fails now if writing would fail later, and leaves nothing behind.
pub fn check(path: &Path) -> Result<(), UsageError> {
    let checked = Way::to(path).and_then(|way| match way {
        Way::Stdout => Ok(()),
        Way::Descriptor | Way::Special(_) => Ok(rustix::fs::access(path, Access::WRITE_OK)?),
        Way::Replace(path) => Draft::beside(&path, PRIVATE).map(drop),
    });
    checked.map_err(|error| UsageError(format!("{}: {error}; choose another path with -o", cannot_write(path))))
}

pub fn cannot_write(path: &Path) -> String {
    if is_stdout(path) { "cannot write to stdout".to_owned() } else { format!("cannot write {}", path.display()) }
}

/// Puts a finished file in its place. Dropping this instead leaves what was there.
pub struct Commit(Option<(Draft, PathBuf)>);

impl Commit {
    pub fn finish(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(draft, path)| draft.replace(&path))
    }
}

pub fn begin(path: &Path, mode: u32) -> io::Result<(File, Commit)> {
    let file = match Way::to(path)? {
        Way::Stdout => io::stdout().as_fd().try_clone_to_owned()?.into(),
        Way::Descriptor => OpenOptions::new().append(true).open(path)?,
        Way::Special(path) => {
            let file = OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NOCTTY).open(path)?;
            if file.metadata()?.is_file() {
                return Err(io::Error::other("it was swapped for a file while it was being opened"));
            }
            file
        }
        Way::Replace(path) => {
            // A file that has been made private stays so.
            let earlier = fs::metadata(&path).map_or(PUBLIC, |metadata| metadata.permissions().mode());
            let (file, draft) = Draft::beside(&path, mode & (earlier | PRIVATE))?;
            return Ok((file, Commit(Some((draft, path)))));
        }
    };
    Ok((file, Commit(None)))
}

/// Writes a whole report.
pub fn write(path: &Path, mode: u32, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let written = begin(path, mode).and_then(|(file, commit)| {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        fill(&mut out)?;
        out.flush()?;
        commit.finish()
    });
    written.with_context(|| cannot_write(path))
}

/// The place of a private file that grows during a capture. The file takes it early, so that a crash keeps what was
/// appended. Until then, dropping this leaves what was there.
pub struct GrowingFile {
    commit: Option<Commit>,
    /// An earlier file is in the place.
    replaces: bool,
    is_placed: bool,
}

impl GrowingFile {
    /// The file can be read back too, unless the path [is a stream](is_stream).
    pub fn begin(path: &Path) -> anyhow::Result<(File, Self)> {
        let (file, commit) = begin(path, PRIVATE).with_context(|| cannot_write(path))?;
        Ok((file, Self { commit: Some(commit), replaces: fs::symlink_metadata(path).is_ok(), is_placed: false }))
    }

    /// Takes a free place once there is PHP to capture, and an earlier file's only once there is something to show.
    pub fn review(&mut self, has_seen_php: bool, has_data: bool) -> io::Result<()> {
        if has_data || has_seen_php && !self.replaces { self.place() } else { Ok(()) }
    }

    pub fn place(&mut self) -> io::Result<()> {
        let Some(commit) = self.commit.take() else { return Ok(()) };
        commit.finish()?;
        self.is_placed = true;
        Ok(())
    }

    pub fn is_placed(&self) -> bool {
        self.is_placed
    }
}
