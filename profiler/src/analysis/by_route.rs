//! Sorts events by route and method. A request's method is known only at its end, so what it does waits until then.

use indexmap::IndexMap;

use super::route::OTHER_ROUTES;
use crate::model::{CompletedRequest, CountedRun, Dictionary, Event, Method, Metric, Request, RouteId, Sample, Thread};

/// The requests that share a row of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RouteKey {
    /// `None` outside requests.
    pub route: Option<RouteId>,
    pub method: Method,
    /// They weren't seen from start to end, and so have no method.
    pub is_partial: bool,
}

impl RouteKey {
    /// That of a sample which no end of a request will follow.
    pub fn at_once(sample: &Sample) -> Option<Self> {
        let Sample { request, metric, .. } = *sample;
        let is_untimed = metric.needs_alloc_trace() || metric == Metric::Accesses;
        let is_partial = request.url.is_some() && !is_untimed;
        let has_no_end = !is_partial || request.start.0 == 0;
        has_no_end.then_some(Self { route: request.route, method: Method::default(), is_partial })
    }

    fn partial(request: Request) -> Self {
        Self { route: request.route, method: Method::default(), is_partial: true }
    }

    fn whole(names: &Dictionary, request: Request, method: Method) -> Self {
        let is_several = request.route.is_some_and(|route| &*names.routes[route].name == OTHER_ROUTES);
        Self { route: request.route, method: if is_several { Method::default() } else { method }, is_partial: false }
    }
}

/// What has been gathered of each request that is under way.
#[derive(Default)]
pub struct OpenRequests<T>(IndexMap<Thread, (Request, T), foldhash::fast::RandomState>);

impl<T: Default> OpenRequests<T> {
    /// Lets `gather` add an event to its request, if it has one. Then `take` is given each request that has ended.
    pub fn add(
        &mut self,
        names: &Dictionary,
        event: Event,
        gather: impl FnOnce(&mut T),
        mut take: impl FnMut(RouteKey, T),
    ) {
        let method = match event {
            Event::Sample(_) | Event::Responded(_) => None,
            Event::Completed(CompletedRequest { method, .. }) | Event::Counted(CountedRun { method, .. }) => {
                Some(method)
            }
            Event::End { .. } => {
                return self.0.drain(..).for_each(|(_, (request, left))| take(RouteKey::partial(request), left));
            }
            _ => return,
        };
        let Some((thread, request)) = event.owner().filter(|(_, request)| request.url.is_some()) else { return };
        let open = self.0.entry(thread).or_insert_with(|| (request, T::default()));
        if open.0 != request {
            let (earlier, left) = std::mem::replace(open, (request, T::default()));
            take(RouteKey::partial(earlier), left);
        }
        gather(&mut open.1);
        if let Some(method) = method
            && let Some((_, ended)) = self.0.swap_remove(&thread)
        {
            take(RouteKey::whole(names, request, method), ended);
        }
    }
}
