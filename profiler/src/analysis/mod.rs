//! What is worked out from events: selecting and shaping them, sums, comparisons, routes and allocations.
//! Nothing here does I/O.

pub mod access;
pub mod aggregate;
pub mod allocations;
pub mod breakdown;
pub mod budgets;
pub mod by_route;
pub mod calls;
mod checkout;
pub mod counts;
pub mod diff;
pub mod findings;
pub mod functions;
pub mod group;
mod histogram;
pub mod history;
pub mod joining;
pub mod mark;
pub mod masking;
pub mod noise;
pub mod origin;
pub mod owners;
pub mod path_changes;
pub mod place;
pub mod requests;
pub mod route;
pub mod runs;
pub mod runtime;
pub mod select;
pub mod shape;
pub mod thinning;
pub mod traffic;
pub mod tree;
pub mod waiting;
pub mod waterfall;
