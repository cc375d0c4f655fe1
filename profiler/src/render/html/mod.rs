//! One self-contained page. It holds sums and not samples. The scripts in `js/` add up those that the reader selects for
//! the flamegraph, and every other table is worked out here, for all requests and for each route.

mod choices;
mod code;
mod columns;
mod comparison;
mod data;
mod explorer;
mod findings;
mod header;
mod history;
mod kept;
mod page;
mod report;
mod requests;
mod route_tables;
mod routes;
mod sections;
mod sites;
mod sums;
mod tables;
mod waterfalls;

pub use comparison::write as write_comparison;
pub use page::write_history;
pub use report::stream;
