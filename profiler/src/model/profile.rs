//! Weighted stacks: what aggregate formats are drawn from.

use super::{CaptureSummary, Dictionary, Frame, Metric, StackId, Stacks, TableOf, Weight};

#[derive(Clone, Debug)]
pub struct Profile {
    pub summary: CaptureSummary,
    pub metric: Metric,
    pub frames: TableOf<Frame>,
    pub stacks: Stacks,
    /// Each stack's own weight, by index; it can be shorter than `stacks`.
    own: Vec<Weight>,
    /// Where calls were counted too. A profile that is derived from this one has none.
    pub counts: Option<Box<CallCounts>>,
}

#[derive(Clone, Debug)]
pub struct CallCounts {
    /// Of [`Metric::Calls`].
    pub counted: Profile,
    /// Where a profile of time is of the same routes or scripts.
    pub matched: Option<MatchedWork>,
}

/// The routes and scripts that were both timed and counted.
#[derive(Clone, Debug)]
pub struct MatchedWork {
    pub time: Profile,
    /// The calls that were made in that time, going by those that were counted, in [parts](Self::PARTS).
    pub calls: Profile,
}

impl MatchedWork {
    /// Of one call.
    pub const PARTS: u64 = 1000;
}

impl Profile {
    pub fn new(metric: Metric) -> Self {
        Self {
            summary: CaptureSummary::default(),
            metric,
            frames: TableOf::default(),
            stacks: Stacks::default(),
            own: Vec::new(),
            counts: None,
        }
    }

    /// With every stack in `names`, under the same ids.
    pub fn over(names: &Dictionary, metric: Metric) -> Self {
        Self { frames: names.frames.clone(), stacks: names.stacks.clone(), ..Self::new(metric) }
    }

    pub fn add(&mut self, stack: StackId, weight: Weight) {
        if self.own.len() <= stack.index() {
            self.own.resize(stack.index() + 1, Weight::default());
        }
        self.own[stack.index()] += weight;
    }

    pub fn own(&self, stack: StackId) -> Weight {
        self.own.get(stack.index()).copied().unwrap_or_default()
    }

    /// The stacks that have a weight of their own.
    pub fn weighted(&self) -> impl Iterator<Item = (StackId, Weight)> {
        self.stacks.iter().map(|(stack, ..)| (stack, self.own(stack))).filter(|(_, weight)| !weight.is_zero())
    }

    /// Callees at the root, below the first `groups` frames, which stay where they are. Lines are dropped.
    pub fn reversed(&self, groups: usize) -> Self {
        let mut reversed =
            Self { summary: self.summary.clone(), frames: self.frames.clone(), ..Self::new(self.metric) };
        let mut frames = Vec::new();
        for (stack, weight) in self.weighted() {
            frames.extend(self.stacks.leaf_first(stack).map(|site| site.frame));
            frames.reverse();
            frames.get_mut(groups..).unwrap_or_default().reverse();
            let stack = reversed.stacks.intern(frames.drain(..).map(Into::into));
            reversed.add(stack, weight);
        }
        reversed
    }

    /// The same costs, with each frame replaced. Lines are dropped.
    pub fn mapped(&self, mut replace: impl FnMut(&Frame) -> Frame) -> Self {
        let mut mapped = Self { summary: self.summary.clone(), ..Self::new(self.metric) };
        let frames: Vec<_> = self.frames.iter().map(|(_, frame)| mapped.frames.intern(replace(frame))).collect();
        let mut stacks = vec![StackId::EMPTY; self.stacks.len()];
        for (stack, caller, site) in self.stacks.iter() {
            stacks[stack.index()] = mapped.stacks.push(stacks[caller.index()], frames[site.frame.index()].into());
            mapped.add(stacks[stack.index()], self.own(stack));
        }
        mapped
    }

    pub fn total(&self) -> Weight {
        self.own.iter().copied().sum()
    }
}
