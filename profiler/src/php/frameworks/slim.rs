//! Slim: the pattern of the route that has run. A route takes in its group's middleware as it first runs, and notes that.

use super::framework::{Framework, pattern};

const PATTERN_3: &str = r"Slim\Router->routes[?finalized]->pattern";
const PATTERN_4: &str = r"Slim\Routing\RouteCollector->routes[?groupMiddlewareAppended]->pattern";

pub const SLIM_3: Framework =
    Framework { gate: r"Slim\Router", paths: &[PATTERN_3], route: |facts, path| pattern(facts.text(PATTERN_3)?, path) };

pub const SLIM_4: Framework = Framework {
    gate: r"Slim\Routing\RouteCollector",
    paths: &[PATTERN_4],
    route: |facts, path| pattern(facts.text(PATTERN_4)?, path),
};
