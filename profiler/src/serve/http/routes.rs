//! Which path leads to which endpoint.

use std::sync::Arc;

use axum::extract::State;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};

use super::exchange::{HttpError, HttpReply, HttpResult};
use super::guard::{self, Access, Guard};
use super::{ServerState, go, hhprof, jeprof, page};
use crate::serve::{lock, metrics};

/// Each request must have its [`Peer`](super::peer::Peer) as an extension.
pub fn router(state: Arc<ServerState>, guard: Guard) -> Router {
    Router::new()
        .route("/", get(page::report))
        .route("/healthz", get(health))
        .route("/metrics", get(prometheus))
        .route("/debug/pprof/profile", get(go::profile))
        .route("/debug/pprof/wall", get(go::wall))
        .route("/debug/pprof/heap", get(go::heap))
        .route("/debug/pprof/allocs", get(go::allocs))
        .route("/hhprof/start", action(hhprof::start))
        .route("/hhprof/status", get(hhprof::status))
        .route("/hhprof/stop", action(hhprof::stop))
        .route("/pprof/cmdline", get(async || HttpReply::text("php\n")))
        .route("/pprof/heap", get(jeprof::heap))
        .route("/pprof/symbol", get(jeprof::count).post(jeprof::symbols))
        .method_not_allowed_fallback(wrong_method)
        .fallback(get(not_found).fallback(wrong_method))
        .layer(from_fn_with_state(Arc::new(guard), guard::authorize))
        .with_state(state)
}

/// An endpoint that changes something, which neither a browser nor a HEAD request may do.
fn action<T: 'static>(handler: impl Handler<T, Arc<ServerState>>) -> MethodRouter<Arc<ServerState>> {
    get(handler.clone()).post(handler).route_layer(from_fn(guard::refuse_browsers)).head(wrong_method)
}

async fn health(State(state): State<Arc<ServerState>>) -> HttpResult {
    state.progress().map(|_| HttpReply::text("ok\n"))
}

async fn prometheus(State(state): State<Arc<ServerState>>, Extension(access): Extension<Access>) -> HttpReply {
    let mut counts = lock(&state.counts).clone();
    if access == Access::CountsOnly {
        counts.requests = counts.requests.without_names();
    }
    HttpReply::new("text/plain; version=0.0.4; charset=utf-8", metrics::render(&counts, state.heap.as_ref()))
}

async fn wrong_method(method: Method) -> HttpError {
    HttpError::new(StatusCode::METHOD_NOT_ALLOWED, format!("{method} isn't served here; use GET"))
}

async fn not_found() -> HttpError {
    HttpError::new(
        StatusCode::NOT_FOUND,
        "no such page; there are /, /metrics, /healthz, /debug/pprof/{profile,wall,heap,allocs}, \
         /hhprof/{start,status,stop} and /pprof/{heap,symbol,cmdline}",
    )
}
