//! What a server's requests hold and allocate, summed within bounds however long it is traced.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::model::words::count;
use crate::model::{Frame, FrameKind, Metric, Profile, Site, StackId, Weight};

/// What is in use is the mean of this many requests, the latest.
const LATEST: usize = 10;
/// The call paths that a sum keeps apart. Each may gain one more, for the callees that there was no room for.
const MAX_PATHS: usize = 100_000;

/// It is cheap to clone.
#[derive(Clone, Debug)]
pub struct HeapSums {
    sample_bytes: u64,
    latest: VecDeque<Arc<Profile>>,
    allocated: Option<Arc<Profile>>,
    pub requests: u64,
    /// Those of them whose trace stopped before they ended, and those with calls missing.
    pub cut: u64,
    inexact: u64,
}

/// The two halves of a heap profile. The tables of `live` serve for both.
pub struct HeapProfile {
    pub live: Profile,
    pub allocated: Option<Profile>,
    pub sample_bytes: u64,
    /// What the figures are, in words.
    pub basis: String,
    pub warnings: Vec<String>,
}

impl HeapSums {
    pub fn new(sample_bytes: u64, accumulates: bool) -> Self {
        let allocated = accumulates.then(|| Arc::new(Profile::new(Metric::Allocated)));
        Self { sample_bytes, latest: VecDeque::new(), allocated, requests: 0, cut: 0, inexact: 0 }
    }

    /// Takes one request.
    pub fn add(&mut self, live: &Profile, allocated: &Profile) {
        self.requests += 1;
        self.cut += u64::from(live.summary.cut);
        self.inexact += u64::from(live.summary.is_inexact());
        let mut bounded = Profile::new(Metric::Live);
        absorb(&mut bounded, live, MAX_PATHS, |weight| weight);
        self.latest.truncate(LATEST - 1);
        self.latest.push_front(Arc::new(bounded));
        if let Some(sum) = &mut self.allocated {
            absorb(Arc::make_mut(sum), allocated, MAX_PATHS, |weight| weight);
        }
    }

    pub fn profile(&self) -> HeapProfile {
        let mut sum = Profile::new(Metric::Live);
        self.latest.iter().for_each(|request| absorb(&mut sum, request, 2 * MAX_PATHS, |weight| weight));
        let mut live = Profile::new(Metric::Live);
        let allocated = self.allocated.as_deref().cloned();
        if let Some(allocated) = &allocated {
            live.frames = allocated.frames.clone();
            live.stacks = allocated.stacks.clone();
        }
        // Remainders are carried, so that many small fractions still reach the total.
        let n = self.latest.len().max(1) as u64;
        let mut rest = Weight::default();
        absorb(&mut live, &sum, usize::MAX, |weight| {
            rest += weight;
            let mean = Weight { value: rest.value / n, count: rest.count / n };
            rest = Weight { value: rest.value % n, count: rest.count % n };
            mean
        });

        let mut basis = format!("In use: the mean of {} just before teardown", count(n, "request"));
        if allocated.is_some() {
            basis += &format!(". Allocated: the sum of {}", count(self.requests, "request"));
        }
        let flaws = [
            (self.cut, "cut short, as a rule by --alloc-budget; the rest of each is missing"),
            (self.inexact, "with allocator calls missing, so the result is inexact"),
        ];
        let flaws = flaws.into_iter().filter(|&(n, _)| n > 0);
        let warnings = flaws.map(|(n, flaw)| format!("{n} of {} {flaw}", count(self.requests, "trace"))).collect();
        HeapProfile { live, allocated, sample_bytes: self.sample_bytes, basis, warnings }
    }
}

impl HeapProfile {
    /// What each stack holds, and what it has allocated.
    pub fn rows(&self) -> impl Iterator<Item = (StackId, [Weight; 2])> {
        let allocated = |stack| self.allocated.as_ref().map(|profile| profile.own(stack)).unwrap_or_default();
        let rows = self.live.stacks.iter().map(move |(stack, ..)| (stack, [self.live.own(stack), allocated(stack)]));
        rows.filter(|(_, weights)| !weights.iter().all(|weight| weight.is_zero()))
    }
}

/// Once `sum` has `room` paths, a new one is charged to `[other]` under the innermost of its callers that is known.
fn absorb(sum: &mut Profile, part: &Profile, room: usize, mut weigh: impl FnMut(Weight) -> Weight) {
    let other = Frame::bare(FrameKind::Label, "[other]");
    // What has become of each stack, and whether that is the end of it.
    let mut copies = vec![(StackId::EMPTY, false); part.stacks.len()];
    for (stack, caller, site) in part.stacks.iter() {
        let (caller, is_over) = copies[caller.index()];
        let frame = &part.frames[site.frame];
        let known = sum.frames.find(frame).and_then(|frame| sum.stacks.find(caller, Site { frame, ..site }));
        copies[stack.index()] = match known {
            _ if is_over => (caller, true),
            Some(known) => (known, *frame == other),
            None if sum.stacks.len() < room => {
                (sum.stacks.push(caller, Site { frame: sum.frames.intern(frame.clone()), ..site }), *frame == other)
            }
            None => (sum.stacks.push(caller, sum.frames.intern(other.clone()).into()), true),
        };
        sum.add(copies[stack.index()].0, weigh(part.own(stack)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(paths: impl IntoIterator<Item = Vec<String>>, value: u64) -> Profile {
        let mut profile = Profile::new(Metric::Live);
        for path in paths {
            let frames = path.iter().map(|name| profile.frames.intern(Frame::bare(FrameKind::Function, name)).into());
            let stack = profile.stacks.intern(frames);
            profile.add(stack, Weight { value, count: 1 });
        }
        profile
    }

    #[test]
    fn a_full_sum_stops_growing_and_loses_no_byte() {
        let mut sum = Profile::new(Metric::Allocated);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let mut path =
                || ["main".to_owned()].into_iter().chain((0..4).map(|_| random.u8(..).to_string())).collect();
            absorb(&mut sum, &request((0..50).map(|_| path()), 8), 300, |weight| weight);
        }
        assert!(sum.stacks.len() <= 600 && sum.frames.len() <= 300, "{}", sum.stacks.len());
        assert_eq!(sum.total(), Weight { value: 40_000, count: 5000 });
        let root = |stack| sum.stacks.leaf_first(stack).last().map(|site| sum.frames[site.frame].name.to_string());
        assert!(sum.weighted().all(|(stack, _)| root(stack).unwrap() == "main"));
    }

    #[test]
    fn what_is_in_use_is_a_mean_of_the_latest_and_what_was_allocated_a_sum_of_all() {
        let mut sums = HeapSums::new(0, true);
        for n in 1..=30 {
            sums.add(&request([vec![format!("keep{n}")]], n), &request([vec!["churn".to_owned()]], 100));
        }
        let heap = sums.profile();
        assert_eq!(heap.live.total(), Weight { value: 25, count: 1 });
        let churn: Vec<_> = heap.rows().filter(|(_, [_, allocated])| !allocated.is_zero()).collect();
        let leaf = heap.live.stacks.pop(churn[0].0).unwrap().1.frame;
        assert_eq!((churn.len(), churn[0].1[1].value, &*heap.live.frames[leaf].name), (1, 3000, "churn"));
    }
}
