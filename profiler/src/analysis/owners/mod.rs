//! Charges each cost to a plugin, a theme, a module, a package, the application or the framework.

mod classify;
mod meter;
mod stacks;
#[cfg(test)]
mod tests;

pub use classify::{Owner, OwnerKind};
pub use meter::{OwnerCosts, OwnerMeter, OwnerRow, RouteOwnerMeter};
pub use stacks::{OwnerId, Owners};
