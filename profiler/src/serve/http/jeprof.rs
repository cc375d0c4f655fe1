//! `/pprof/`: what jeprof fetches. It gets a profile of addresses, and then asks for their names.

use std::fmt::Write;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;

use super::exchange::{self, HttpReply, HttpResult, Parameters};
use super::symbols::{SPAN, SymbolTable};
use super::{ServerState, hhprof};
use crate::render::formats::jeprof;
use crate::serve::lock;

/// Past this many, those of earlier profiles are forgotten.
const MAX_SYMBOLS: usize = 100_000;
/// jeprof shows an address that has no name, and drops a frame whose name is only a list of arguments.
const NOTHING: &str = "()";

pub async fn heap(State(state): State<Arc<ServerState>>) -> HttpResult {
    let (_, sums) = hhprof::latest(&state).await?;
    let profile = state.render(move |state| {
        let heap = sums.profile();
        let mut bytes = Vec::new();
        let addresses: Vec<_> = {
            let mut symbols = lock(&state.symbols);
            if symbols.0.len() > MAX_SYMBOLS {
                *symbols = SymbolTable::default();
            }
            heap.live.frames.iter().map(|(_, frame)| symbols.address_of(frame)).collect()
        };
        jeprof::write_bare(&heap, |frame| addresses[frame.index()], &mut bytes)?;
        Ok(bytes)
    });
    Ok(HttpReply::text(profile.await?))
}

/// jeprof asks this first, and takes none for a stripped binary.
pub async fn count(State(state): State<Arc<ServerState>>) -> HttpReply {
    HttpReply::text(format!("num_symbols: {}\n", lock(&state.symbols).0.len().max(1)))
}

pub async fn symbols(State(state): State<Arc<ServerState>>, query: Parameters, body: Body) -> HttpResult {
    let retain = query.pattern("retain")?;
    let exclude = query.pattern("exclude")?;
    let body = exchange::read(body).await?;
    let lines = state.render(move |state| {
        let words = String::from_utf8_lossy(&body);
        let mut lines = String::new();
        let words = words.split(['+', ' ', '\n', '\r']);
        let mut addresses: Vec<_> =
            words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
        addresses.sort_unstable();
        addresses.dedup();
        for address in addresses {
            let name = lock(&state.symbols).0.get(&(address / SPAN)).cloned();
            if let Some(name) = name.filter(|name| retain.as_ref().is_none_or(|retain| retain.is_match(name))) {
                let is_excluded = exclude.as_ref().is_some_and(|exclude| exclude.is_match(&name));
                writeln!(lines, "{address:#018x}\t{}", if is_excluded { NOTHING } else { &name })?;
            }
        }
        Ok(lines)
    });
    Ok(HttpReply::text(lines.await?))
}
