//! Reads a request's route from its framework's own variables. Each framework is one file, and an entry in [`ALL`].

mod framework;
mod laravel;
mod mediawiki;
mod slim;
mod symfony;
mod wordpress;

use self::framework::Framework;
use super::lookups::{Facts, Path, Scope};
use crate::model::RouteName;

/// The first that gives a route wins. One that can be loaded inside another comes after it.
const ALL: [Framework; 6] =
    [wordpress::FRAMEWORK, mediawiki::FRAMEWORK, laravel::FRAMEWORK, symfony::FRAMEWORK, slim::SLIM_3, slim::SLIM_4];

/// For a server that keeps these headers nowhere else.
pub const HOST: &str = "$_SERVER['HTTP_HOST']";
pub const TRACE_PARENT: &str = "$_SERVER['HTTP_TRACEPARENT']";
/// The route of every request that a framework has no route for.
pub const NOT_FOUND: &str = framework::NOT_FOUND;

pub fn paths() -> impl Iterator<Item = Path> {
    let of_frameworks = ALL.iter().flat_map(|framework| {
        let gate = Path::fixed(framework.gate, Scope::Global);
        let paths: Vec<_> = framework.paths.iter().map(|path| Path::fixed(path, Scope::Global).behind(&gate)).collect();
        [gate].into_iter().chain(paths)
    });
    of_frameworks.chain([Path::fixed(HOST, Scope::Global)])
}

/// Whether any is loaded.
pub fn is_present(facts: &Facts) -> bool {
    ALL.iter().any(|framework| facts.has(framework.gate))
}

/// It has no host. `path` is the request's, as it was sent.
pub fn route(facts: &Facts, path: &str) -> Option<RouteName> {
    ALL.iter().filter(|framework| facts.has(framework.gate)).find_map(|framework| (framework.route)(facts, path))
}
