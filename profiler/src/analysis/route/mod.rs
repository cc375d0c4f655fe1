//! Gives each request a route, so that `/user/7` and `/user/8` count as one.
//!
//! The user's own patterns come first, then the framework's route, and then the path with what varies folded. That
//! needs all the requests to have been seen: a [`RouteSurvey`] takes them in, and ends in [`Routes`].

mod folding;
mod ids;
mod pattern;
mod random;
mod raw;
mod routes;
mod secrets;
mod segments;
mod survey;
#[cfg(test)]
mod survey_tests;
#[cfg(test)]
mod tests;

pub use self::folding::Folding;
pub use self::ids::{fold_ids, without_secrets};
pub use self::pattern::RoutePattern;
pub use self::random::{is_random_base64, is_word};
pub use self::raw::{RawName, RawRoute};
pub use self::routes::{MAX_ROUTES, OTHER_ROUTES, Routes};
pub use self::secrets::mask_secrets;
pub use self::survey::{RouteSurvey, Unfolded};
