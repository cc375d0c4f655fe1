//! Real applications and workers: their routes, single requests, jobs and owners.

mod frameworks;
mod live;
mod single;
pub mod site;
pub mod wordpress;
pub mod workers;
