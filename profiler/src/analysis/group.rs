//! The root frames of `--group-by`.

use strum::{Display, EnumString, VariantNames};

use super::owners::{OwnerId, Owners};
use crate::model::{Dictionary, Frame, FrameId, FrameKind, RouteId, Thread};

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
    /// The request's route.
    Url,
    /// The plugin, theme, module or package that pays for the stack.
    Owner,
    Container,
    Pod,
}

/// All that a stack's root frames depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Roots {
    pub thread: Thread,
    pub route: Option<RouteId>,
    pub script: Option<FrameId>,
    pub owner: Option<OwnerId>,
}

impl Group {
    /// `[pool www]`, or `[no pool]`.
    pub(super) fn frame(self, names: &Dictionary, roots: Roots, owners: &Owners) -> Frame {
        let Roots { thread, route, script, owner } = roots;
        let process = &names.processes[thread.process];
        let id = |id: u32| if id == 0 { String::new() } else { id.to_string() };
        let value = match self {
            Self::Pid => id(process.pid),
            Self::Thread => id(thread.tid),
            Self::Process => process.name.to_string(),
            Self::Script => script.map(|script| names.frames[script].name.to_string()).unwrap_or_default(),
            Self::Pool => process.pool.to_string(),
            Self::Url => route.map(|route| names.routes[route].to_string()).unwrap_or_default(),
            Self::Owner => {
                let owner = owner.map(|owner| owners.table[owner].to_string());
                return Frame::bare(FrameKind::Label, format!("[{}]", owner.unwrap_or_default()));
            }
            Self::Container => process.container_label().to_string(),
            Self::Pod => process.pod.to_string(),
        };
        let name = if value.is_empty() { format!("[no {self}]") } else { format!("[{self} {value}]") };
        Frame::bare(FrameKind::Label, name)
    }
}
