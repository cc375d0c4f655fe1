//! Who pays for a stack: its innermost code that isn't the framework's.
//!
//! So a plugin pays for the core functions that it calls, and not for another plugin that it sets off. It pays for the
//! libraries that it calls too. Nobody pays for what the framework goes on to do once a request has been passed back to it.

use foldhash::HashMap;

use super::classify::{self, Owner, OwnerKind, Platform};
use crate::analysis::origin::is_dispatcher;
use crate::model::{Dictionary, FrameId, Id, Site, StackId, TableOf};

pub type OwnerId = Id<Owner>;

/// What one frame is, in one platform.
#[derive(Clone, Copy)]
struct Verdict {
    platform: Option<Platform>,
    owner: OwnerId,
    is_entry: bool,
    is_dispatcher: bool,
}

#[derive(Clone, Copy)]
struct State {
    platform: Option<Platform>,
    /// The outermost. Laravel is made of Symfony's parts, but they count as Laravel there.
    framework: Option<OwnerId>,
    owner: OwnerId,
    /// The owner has only started the framework, or there is none yet.
    is_weak: bool,
    /// The leaf is code of the application's or of an add-on's.
    is_own: bool,
}

/// Those of one dictionary's stacks. Each stack takes one step from its caller's.
pub struct Owners {
    pub table: TableOf<Owner>,
    verdicts: HashMap<(FrameId, Option<Platform>), Verdict>,
    stacks: Vec<State>,
}

impl Default for Owners {
    fn default() -> Self {
        let mut table = TableOf::default();
        let owner = table.intern(Owner::new(OwnerKind::Php, "PHP itself"));
        let empty = State { platform: None, framework: None, owner, is_weak: true, is_own: false };
        Self { table, verdicts: HashMap::default(), stacks: vec![empty] }
    }
}

impl Owners {
    pub fn of(&mut self, names: &Dictionary, stack: StackId) -> OwnerId {
        self.state(names, stack).owner
    }

    /// Whether a stack's leaf is the user's own code: the application's, a plugin's or a theme's.
    pub fn is_own(&mut self, names: &Dictionary, stack: StackId) -> bool {
        self.state(names, stack).is_own
    }

    /// Whether WordPress, Drupal or MediaWiki does this of its own accord.
    pub fn is_core(&mut self, names: &Dictionary, stack: StackId) -> bool {
        let State { platform, owner, .. } = self.state(names, stack);
        platform.is_some() && self.table[owner].kind == OwnerKind::Framework
    }

    /// The innermost line of an application's or an add-on's, if that is the stack's owner.
    pub fn own_site(&mut self, names: &Dictionary, whole: StackId) -> Option<Site> {
        let owner = self.of(names, whole);
        let mut stack = whole;
        while self.of(names, stack) == owner
            && let Some((caller, site)) = names.stacks.pop(stack)
        {
            if self.is_own(names, stack) {
                return Some(site);
            }
            stack = caller;
        }
        names.source_of(whole).filter(|_| self.table[owner].kind == OwnerKind::Application)
    }

    fn state(&mut self, names: &Dictionary, stack: StackId) -> State {
        while self.stacks.len() <= stack.index()
            && let Some((caller, site)) = names.stacks.at(self.stacks.len())
        {
            let state = State { is_own: false, ..self.stacks[caller.index()] };
            let state = match &names.frames[site.frame] {
                frame if frame.has_source() => self.after(state, site.frame, names),
                frame if frame.is_thinned() => {
                    State { owner: self.table.intern(Owner::new(OwnerKind::Thinned, "thinned requests")), ..state }
                }
                _ => state,
            };
            self.stacks.push(state);
        }
        self.stacks[stack.index()]
    }

    fn after(&mut self, caller: State, frame: FrameId, names: &Dictionary) -> State {
        let Verdict { platform, owner, is_entry, is_dispatcher } = self.verdict(frame, caller.platform, names);
        let state = State { platform, ..caller };
        match self.table[owner].kind {
            OwnerKind::Framework => {
                let framework = caller.framework.filter(|_| platform.is_none()).unwrap_or(owner);
                let owner = if caller.is_weak || is_dispatcher { framework } else { caller.owner };
                State { framework: Some(framework), owner, is_weak: owner == framework, ..state }
            }
            OwnerKind::Package if self.table[caller.owner].kind.is_add_on() => state,
            // What a package asks of the framework is its own doing, but an autoloader only loads it.
            OwnerKind::Package => {
                State { owner, is_weak: &*self.table[owner].name == "composer/autoload" && caller.is_weak, ..state }
            }
            _ => State { owner, is_weak: is_entry, is_own: !is_entry, ..state },
        }
    }

    fn verdict(&mut self, id: FrameId, platform: Option<Platform>, names: &Dictionary) -> Verdict {
        *self.verdicts.entry((id, platform)).or_insert_with(|| {
            let frame = &names.frames[id];
            let platform = platform.or_else(|| classify::platform_of(frame));
            let owner = classify::owner_of(frame, platform);
            let is_entry = owner.kind == OwnerKind::Application && classify::is_entry(frame);
            Verdict { platform, owner: self.table.intern(owner), is_entry, is_dispatcher: is_dispatcher(frame) }
        })
    }
}
