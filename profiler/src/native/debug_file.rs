//! Finds the separate file that holds a stripped binary's symbols.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::SHT_SYMTAB;

use crate::linux::elf::Elf;
use crate::linux::files::{open_inside, open_regular};

const DIRECTORY: &str = "/usr/lib/debug";

/// `path` is the binary's, as the process sees it. The host may hold the symbols of a container's
/// binary, but only the build id, and no path that the target chose, is looked up there.
pub fn find(binary: &Elf, pid: u32, path: &Path) -> Option<Elf> {
    if binary.of_type(SHT_SYMTAB).is_some() {
        return None;
    }
    let id = binary.build_id();
    let by_id = id.as_deref().and_then(path_by_id);
    let inside = by_id.iter().cloned().chain(paths_by_link(binary, path).into_iter().flatten());
    let files = inside.map(|path| open_inside(pid, &path)).chain(by_id.iter().map(|path| open_regular(path)));
    // Where neither has an id, the code's place and size tell most other builds apart.
    let text = |elf: &Elf| elf.named(".text").map(|text| (text.sh_addr, text.sh_size));
    files
        .filter_map(|file| Elf::new(file.ok()?))
        .find(|found| found.of_type(SHT_SYMTAB).is_some() && found.build_id() == id && text(found) == text(binary))
}

fn path_by_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DIRECTORY}/.build-id/{first:02x}/{rest}.debug").into())
}

/// The places in which gdb looks for the file that `.gnu_debuglink` names.
fn paths_by_link(binary: &Elf, path: &Path) -> Option<[PathBuf; 3]> {
    let link = binary.data_within(binary.named(".gnu_debuglink")?, 4096)?;
    let name = Path::new(OsStr::from_bytes(&link[..memchr::memchr(0, &link)?])).file_name()?;
    let beside = path.parent()?;
    let mirrored = Path::new(DIRECTORY).join(beside.strip_prefix("/").ok()?);
    Some([beside.join(name), beside.join(".debug").join(name), mirrored.join(name)])
}
