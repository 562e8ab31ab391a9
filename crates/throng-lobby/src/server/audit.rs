//! The audit log: reading it, and adding to it from any admin route.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Json;
use axum::extract::{ConnectInfo, FromRequestParts, State};
use http::request::Parts;
use http::{StatusCode, Uri};
use throng_store::Store;

use super::Shared;
use super::access::Admin;
use super::failure::Refused;
use super::routes::query;
use crate::api::{AuditEntry, AuditLog};

/// An argument by which one of the node's admin routes adds to the audit log, under the address of whoever asked.
///
/// ```
/// use throng_lobby::server::Auditor;
///
/// async fn drain(auditor: Auditor) -> Result<(), (http::StatusCode, String)> {
///     auditor.record("drain", "node 3", "").await?;
///     Ok(())
/// }
/// ```
pub struct Auditor {
    store: Store,
    address: IpAddr,
}

impl Auditor {
    /// Returns once the entry is on disk. The error is an answer, for a route that does nothing unrecorded.
    pub async fn record(&self, action: &str, target: &str, detail: &str) -> Result<(), (StatusCode, String)> {
        self.store.audit(action, target, detail, &self.address()).await.map_err(|error| {
            tracing::error!(%error, action, target, detail, "cannot add to the audit log");
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the server's database is failing, so the audit log cannot be kept".into(),
            )
        })
    }

    pub(super) fn address(&self) -> String {
        self.address.to_string()
    }
}

impl<S: Sync> FromRequestParts<S> for Auditor {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let outside = (StatusCode::INTERNAL_SERVER_ERROR, "this route is not served by a lobby");
        let (store, ConnectInfo::<SocketAddr>(peer)) =
            request.extensions.get::<Store>().zip(request.extensions.get()).ok_or(outside)?;
        Ok(Self { store: store.clone(), address: peer.ip().to_canonical() })
    }
}

/// Read the audit log
#[utoipa::path(get, path = "/api/admin/audit", operation_id = "audit", security(("admin" = [])),
    params(("before" = Option<u64>, Query, description = "The id of the last entry of the page before")),
    responses((status = 200, description = "A page of it", body = AuditLog)))]
pub(super) async fn read(State(lobby): State<Arc<Shared>>, _: Admin, uri: Uri) -> Result<Json<AuditLog>, Refused> {
    let before = query(&uri, "before").map(|id| id.parse()).transpose();
    let before = before.map_err(|_| Refused::invalid("`before` must be an entry's id"))?;
    let entries = lobby.store.audit_log(before).await?.into_iter().map(|entry| {
        let throng_store::AuditEntry { id, at_ms, action, target, player, detail, address } = entry;
        AuditEntry { id, at: at_ms, action, target, player: player.map(|id| id.0), detail, address }
    });
    Ok(Json(AuditLog { entries: entries.collect() }))
}
