//! One step of a path, with what tells like edges apart left out, and how it is written.

use std::fmt::Write;

use super::Contents;
use crate::model::Text;
use crate::snapshot::graph::{Edge, EdgeLabel, NameId, NodeId, NodeKind, Type};

/// Longer keys are cut.
const MAX_KEY: u64 = 60;
/// An array with more edges than this is a collection, whose keys say nothing of its structure.
const MAX_RECORD: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Step<'a> {
    Property(NameId),
    /// `None` where the name may be private.
    Dynamic(Option<&'a [u8]>),
    Element,
    /// Only from [`Step::exact`].
    Index(i64),
    Key(&'a [u8]),
    Keys,
    Variable(NameId),
    /// What a closure has captured.
    Captured(NameId),
    ClosureStatic(NameId),
    Argument(u32),
    /// With the class or function that it belongs to.
    Static(Type, NameId),
    Constant(Type, NameId),
    Internal(NameId),
    /// To a frame, a class, a function or a part of the engine.
    Named(Type),
    /// To any node of a type, from no holder that is known.
    Instance(Type),
    /// No node: it gathers paths.
    Group(NodeGroup),
    /// All further steps.
    #[default]
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum NodeGroup {
    #[strum(to_string = "[code]")]
    Code,
    #[strum(to_string = "[engine]")]
    Engine,
    #[strum(to_string = "[held by C code]")]
    Unowned,
    #[strum(to_string = "[garbage cycles]")]
    Garbage,
    #[strum(to_string = "[unreached]")]
    Unreached,
    /// Nodes that the root holds with no name.
    #[strum(to_string = "[other]")]
    Other,
}

impl<'a> Step<'a> {
    /// `None` for an edge that a path doesn't show.
    pub fn of(contents: Contents<'a>, source: NodeId, edge: Edge) -> Option<Self> {
        let graph = contents.graph;
        let owner = graph.type_of(source);
        Some(match graph.label(edge) {
            EdgeLabel::Through => match graph.type_of(edge.target) {
                target if target.kind.is_counted() || target.name == NameId::NONE => return None,
                target => Self::Named(target),
            },
            EdgeLabel::Property(name) => Self::Property(name),
            EdgeLabel::DynamicProperty(name) => Self::Dynamic(contents.identifier(name, MAX_KEY)),
            EdgeLabel::Key(key) if contents.shows_values && graph.edges(source).len() <= MAX_RECORD => {
                contents.string(key, MAX_KEY).map_or(Self::Element, Self::Key)
            }
            EdgeLabel::Key(_) | EdgeLabel::Index(_) => Self::Element,
            EdgeLabel::KeyItself => Self::Keys,
            EdgeLabel::Variable(name) if contents.type_name(owner) == "Closure" => Self::Captured(name),
            EdgeLabel::Static(name) if contents.type_name(owner) == "Closure" => Self::ClosureStatic(name),
            EdgeLabel::Variable(name) => Self::Variable(name),
            EdgeLabel::Argument(position) => Self::Argument(position),
            EdgeLabel::Static(name) => Self::Static(owner, name),
            EdgeLabel::Constant(name) => Self::Constant(owner, name),
            EdgeLabel::Internal(name) | EdgeLabel::Weak(name) => Self::Internal(name),
        })
    }

    /// With the element's key, unless that may be private.
    pub fn exact(contents: Contents<'a>, source: NodeId, edge: Edge) -> Option<Self> {
        match contents.graph.label(edge) {
            EdgeLabel::Index(index) => Some(contents.index(source, index).map_or(Self::Element, Self::Index)),
            EdgeLabel::Key(key) => Some(contents.string(key, MAX_KEY).map_or(Self::Element, Self::Key)),
            _ => Self::of(contents, source, edge),
        }
    }

    /// Whether PHP code names it with no need of what came before.
    pub fn starts_afresh(self) -> bool {
        matches!(self, Self::Static(..) | Self::Constant(..))
    }

    /// What stands for this step where a path has too many like it.
    pub fn vaguer(self) -> Option<Self> {
        match self {
            Self::Key(_) => Some(Self::Element),
            Self::Dynamic(Some(_)) => Some(Self::Dynamic(None)),
            _ => None,
        }
    }

    pub fn append_to(self, path: &mut String, contents: Contents<'_>) {
        let name = |name| contents.graph.name(name);
        let at_start = path.is_empty();
        // What goes between this step and the path, if there is one.
        let joint = |text| if at_start { "" } else { text };
        let _ = match self {
            Self::Property(property) => write!(path, "->{}", name(property)),
            Self::Dynamic(Some(property)) => write!(path, "->{}", Text::new(property)),
            Self::Dynamic(None) => write!(path, "->{{*}}"),
            Self::Element => write!(path, "[*]"),
            Self::Index(index) => write!(path, "[{index}]"),
            Self::Key(key) => write!(path, "['{}']", Text::new(key).replace('\'', "\\'")),
            Self::Keys => write!(path, " (keys)"),
            Self::Variable(variable) => write!(path, "{}${}", joint(": "), name(variable)),
            Self::Captured(variable) => write!(path, " use (${})", name(variable)),
            Self::ClosureStatic(variable) => write!(path, " static ${}", name(variable)),
            Self::Argument(position) => write!(path, ": argument #{}", u64::from(position) + 1),
            Self::Static(owner, property) => write!(path, "{}::${}", title(owner, contents), name(property)),
            Self::Constant(owner, constant) if owner.kind == NodeKind::Class => {
                write!(path, "{}::{}", name(owner.name), name(constant))
            }
            Self::Constant(_, constant) => write!(path, "{}", name(constant)),
            Self::Named(of) if of.kind == NodeKind::Frame => write!(path, "{}{}", joint(" in "), title(of, contents)),
            Self::Named(of) if of.kind != NodeKind::Internal => write!(path, "{}{}", joint(" "), title(of, contents)),
            Self::Internal(slot) | Self::Named(Type { name: slot, .. }) if at_start => write!(path, "[{}]", name(slot)),
            Self::Internal(slot) | Self::Named(Type { name: slot, .. }) => write!(path, " ({})", name(slot)),
            Self::Instance(of) => write!(path, "{}{}", joint(" "), contents.type_name(of)),
            Self::Group(group) => write!(path, "{group}"),
            Self::Rest => write!(path, "…"),
        };
    }
}

/// A function's name takes parentheses. A script's is its path, and a closure's has braces already.
fn title(of: Type, contents: Contents<'_>) -> String {
    let name = contents.graph.name(of.name);
    let is_call = matches!(of.kind, NodeKind::Frame | NodeKind::Function) && !name.contains(['/', '{', '.']);
    format!("{name}{}", if is_call { "()" } else { "" })
}
