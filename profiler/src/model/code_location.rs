//! Where a C frame's code lives. It is kept in the frame's `file`, as `library:/usr/lib/libc.so.6`.

use strum::{Display, EnumString};

use super::{Frame, FrameKind, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum CodeLocation {
    /// PHP's own binary, with the extensions that are built into it, and its JIT's code.
    Php,
    /// A shared extension.
    Extension,
    /// Any other file, a server that embeds PHP included.
    #[default]
    Library,
    /// Code that was made at run time.
    Generated,
    Kernel,
}

impl Frame {
    pub fn native(home: CodeLocation, path: &str, name: &str) -> Self {
        let file = if path.is_empty() { home.to_string() } else { format!("{home}:{path}") };
        Self { file: Text::new(file), ..Self::bare(FrameKind::Native, name) }
    }

    /// A function with no symbol, by its address in the file: `php8.2+0x2f1a40`.
    pub fn unnamed(home: CodeLocation, path: &str, address: u64) -> Self {
        Self::native(home, path, &format!("{}+{address:#x}", base_name(path)))
    }

    /// For a C frame that phpbpf has recorded: its home, and the name of its file.
    pub fn home(&self) -> Option<(CodeLocation, &str)> {
        let (home, path) = self.file.split_once(':').unwrap_or((&self.file, ""));
        Some((home.parse().ok().filter(|_| self.kind == FrameKind::Native)?, base_name(path)))
    }

    pub fn is_unnamed(&self) -> bool {
        self.home().and_then(|(_, file)| self.name.strip_prefix(file)).is_some_and(|rest| rest.starts_with("+0x"))
    }

    /// Whether `file` is a source file, in which lines have a meaning.
    pub fn has_source(&self) -> bool {
        !self.file.is_empty() && !matches!(self.kind, FrameKind::Native | FrameKind::Statement(_))
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
