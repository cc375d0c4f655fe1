//! What is gathered for each route, and the menu of those that the page lists.

use foldhash::{HashMap, HashSet};

use super::choices::{ChoiceSlot, Choices, Menu};
use crate::analysis::by_route::RouteKey;
use crate::analysis::calls::CallMeter;
use crate::model::{Dictionary, Event};

#[derive(Default)]
pub struct RouteMeters {
    keys: Choices<RouteKey>,
    calls: HashMap<ChoiceSlot, CallMeter>,
}

pub struct RouteMenu {
    /// The costliest first.
    pub routes: Vec<ListedRoute>,
    pub menu: Menu,
}

pub struct ListedRoute {
    pub key: RouteKey,
    pub slot: ChoiceSlot,
    /// As in a table of routes: "GET /cart".
    pub row_name: String,
    /// The same, told apart from the route's other rows. Links and the address have this.
    pub name: String,
    /// With the path first, since typing in a menu finds what a label begins with: "/cart (GET)".
    pub label: String,
}

impl RouteMeters {
    /// Takes the events of one request, or a sample that is of none, and returns their route's slot.
    pub fn add(&mut self, names: &Dictionary, key: RouteKey, events: &[Event]) -> ChoiceSlot {
        let slot = self.keys.slot(key);
        let calls = self.calls.entry(slot).or_default();
        events.iter().for_each(|&event| calls.add(names, event));
        slot
    }

    pub fn take_calls(&mut self, slot: ChoiceSlot) -> CallMeter {
        self.calls.remove(&slot).unwrap_or_default()
    }
}

impl RouteMenu {
    pub fn new(
        meters: &RouteMeters,
        costs: impl Iterator<Item = (ChoiceSlot, f64)>,
        limit: usize,
        names: &Dictionary,
    ) -> Self {
        let seen_whole: HashSet<_> = meters.keys.keys().filter(|key| !key.is_partial).map(|key| key.route).collect();
        let listed = |(slot, key): (ChoiceSlot, RouteKey)| {
            let route = key.route.map_or("[outside requests]".to_owned(), |route| names.routes[route].to_string());
            let method = key.method.text();
            let row_name = if method.is_empty() { route.clone() } else { format!("{method} {route}") };
            let name = match key.is_partial && seen_whole.contains(&key.route) {
                true => format!("{route} (not seen whole)"),
                false => row_name.clone(),
            };
            let label = if method.is_empty() { name.clone() } else { format!("{route} ({method})") };
            ListedRoute { key, slot, row_name, name, label }
        };
        let routes: Vec<_> = meters.keys.costliest(costs, limit).into_iter().map(listed).collect();
        let menu = meters.keys.menu(routes.iter().map(|route| (route.slot, route.name.clone())), "route");
        Self { routes, menu }
    }

    /// The name of the entry that the unlisted routes share.
    pub fn rest(&self) -> Option<String> {
        self.menu.labels.get(self.routes.len()).cloned()
    }

    /// If all the requests are to one.
    pub fn only_route(&self) -> Option<&str> {
        let mut routes = self.routes.iter().filter(|route| route.key.route.is_some());
        let first = routes.next()?;
        routes.all(|other| other.key.route == first.key.route && other.key.is_partial).then_some(&first.row_name)
    }

    pub fn of_row(&self, row_name: &str, is_partial: bool) -> Option<&ListedRoute> {
        self.routes.iter().find(|route| route.key.is_partial == is_partial && route.row_name == row_name)
    }
}
