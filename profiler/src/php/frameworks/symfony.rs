//! Symfony, and so Drupal: the name of the main request's route.

use super::framework::{Framework, named};
use crate::model::RouteName;
use crate::php::lookups::Facts;

const ROUTE: &str = r"Symfony\Component\HttpFoundation\Request->attributes->parameters['_route']";
const PATH_INFO: &str = r"Symfony\Component\HttpFoundation\Request->pathInfo";

pub const FRAMEWORK: Framework =
    Framework { gate: r"Symfony\Component\HttpKernel\HttpKernel", paths: &[ROUTE, PATH_INFO], route };

fn route(facts: &Facts, path: &str) -> Option<RouteName> {
    // The first `Request` could be a sub-request, or one that a worker has kept from earlier.
    let own_path = facts.text(PATH_INFO)?;
    let is_this_request = path.ends_with(own_path) || own_path == "/" && path.ends_with(".php");
    Some(RouteName { follows_path: true, ..named(facts.text(ROUTE).filter(|_| is_this_request)?) })
}
