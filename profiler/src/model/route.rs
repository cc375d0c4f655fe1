//! Routes: the names by which like requests are summed.

use std::fmt;

use super::{Id, Text};

pub type RouteId = Id<Route>;
pub type RouteNameId = Id<RouteName>;

/// What a capture has read of one request's route. Each part may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RouteName {
    /// The Host header.
    pub host: Text,
    /// As the framework has it.
    pub route: Text,
    /// What to call the route if it proves to be one of a great many, as `page` is for `page-contact`.
    pub family: Text,
    /// The path alone decides the route, so other requests for that path have it too.
    pub follows_path: bool,
}

/// A row of a report.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    /// Empty unless the requests are for several.
    pub host: Text,
    pub name: Text,
}

/// "/cart", "shop.example/cart" or "shop.example home"
impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.host.is_empty() || self.name.starts_with('/') { "" } else { " " };
        write!(f, "{}{gap}{}", self.host, self.name)
    }
}
