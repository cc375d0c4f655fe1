//! The root frames of `--group-by`.

use strum::{Display, EnumString, VariantNames};

use crate::model::{Dictionary, Frame, FrameId, FrameKind, Thread};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Group {
    Pid,
    Thread,
    /// The process's name, such as `php-fpm`.
    Process,
    /// The outermost script on the stack.
    Script,
    Pool,
    /// The route: the path, with its ids folded.
    Url,
    Container,
    Pod,
}

impl Group {
    /// `[pool www]`, or `[no pool]`.
    pub(super) fn frame(
        self,
        names: &Dictionary,
        thread: Thread,
        route: Option<&str>,
        script: Option<FrameId>,
    ) -> Frame {
        let process = &names.processes[thread.process];
        let id = |id: u32| if id == 0 { String::new() } else { id.to_string() };
        let value = match self {
            Self::Pid => id(process.pid),
            Self::Thread => id(thread.tid),
            Self::Process => process.name.to_string(),
            Self::Script => script.map(|script| names.frames[script].name.to_string()).unwrap_or_default(),
            Self::Pool => process.pool.to_string(),
            Self::Url => route.unwrap_or_default().to_owned(),
            Self::Container => process.container.to_string(),
            Self::Pod => process.pod.to_string(),
        };
        let name = if value.is_empty() { format!("[no {self}]") } else { format!("[{self} {value}]") };
        Frame::bare(FrameKind::Label, name)
    }
}
