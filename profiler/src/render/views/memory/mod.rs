//! The views of an allocator's behaviour, and of accesses to objects. Each is a sheet of text, a chart and data.

mod access;
mod chart;
mod leaks;
mod lifetimes;
mod timeline;
mod view;

pub use view::MemoryView;

use crate::render::View;

pub const VIEWS: [MemoryView; 4] = [leaks::VIEW, timeline::VIEW, lifetimes::VIEW, access::VIEW];

impl MemoryView {
    pub fn of(view: View) -> Option<Self> {
        VIEWS.into_iter().find(|known| known.view == view)
    }
}
