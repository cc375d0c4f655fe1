//! The HTTP endpoints.

mod exchange;
mod go;
mod guard;
mod hhprof;
mod jeprof;
mod listener;
mod page;
mod peer;
mod routes;
mod server;
mod state;
mod symbols;

pub use self::guard::Token;
pub use self::listener::{Address, Listener};
pub use self::state::ServerState;
