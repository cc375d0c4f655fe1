//! Laravel: the pattern of the router's current route.

use super::framework::{Framework, pattern};

const URI: &str = r"Illuminate\Routing\Router->current->uri";

pub const FRAMEWORK: Framework = Framework {
    gate: r"Illuminate\Routing\Router",
    paths: &[URI],
    route: |facts, path| pattern(facts.text(URI)?, path),
};
