//! An operator's routes about players.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::{FromRequestParts, Path, State};
use http::Uri;
use http::request::Parts;
use serde_json::{Map, Value, json};
use throng_core::EntityId;
use throng_core::storage::ITEM_KIND_BYTES_MAX;
use throng_store::{Deleter, Denial, Kind, Listing};

use super::access::Admin;
use super::failure::Refused;
use super::routes::{Body, query};
use super::{Auditor, Shared, accounts, names};
use crate::api::{Ban, Edit, Items, Kick, NewBan, Player, Players, Record};

const REASON_CHARACTERS_MAX: usize = 500;

/// The account in the path, and the address of the operator who named it.
pub(super) struct Case {
    pub account: EntityId,
    pub address: String,
}

impl FromRequestParts<Arc<Shared>> for Case {
    type Rejection = Refused;

    async fn from_request_parts(request: &mut Parts, lobby: &Arc<Shared>) -> Result<Self, Refused> {
        Admin::from_request_parts(request, lobby).await?;
        let id = Path::<u64>::from_request_parts(request, lobby).await;
        let Path(id) =
            id.map_err(|_| Refused::invalid("a player's id is a number: search for their name to find it"))?;
        let auditor = Auditor::from_request_parts(request, lobby).await;
        let address = auditor.map_err(|(status, cause)| Refused::new(status, cause))?.address();
        Ok(Self { account: EntityId(id), address })
    }
}

/// Find players
#[utoipa::path(get, path = "/api/admin/players", operation_id = "find_players", security(("admin" = [])),
    params(("search" = Option<String>, Query, description = "Part of a name, or an id")),
    responses((status = 200, description = "The best matches", body = Players)))]
pub(super) async fn find(State(lobby): State<Arc<Shared>>, _: Admin, uri: Uri) -> Result<Json<Players>, Refused> {
    let found = lobby.store.find_players(&names::key(&query(&uri, "search").unwrap_or_default())).await?;
    Ok(Json(Players { players: found.into_iter().map(listed).collect() }))
}

/// Read a player's record
#[utoipa::path(get, path = "/api/admin/players/{id}", operation_id = "read_player", security(("admin" = [])),
    params(("id" = u64, Path)), responses((status = 200, description = "As last saved", body = Record)))]
pub(super) async fn read(State(lobby): State<Arc<Shared>>, case: Case) -> Result<Json<Record>, Refused> {
    record(&lobby, case.account).await
}

/// Change a player's fields and items, whether or not they are playing
#[utoipa::path(patch, path = "/api/admin/players/{id}", operation_id = "edit_player", security(("admin" = [])),
    params(("id" = u64, Path)), request_body = Edit,
    responses((status = 200, description = "The record as it is now", body = Record)))]
pub(super) async fn edit(
    State(lobby): State<Arc<Shared>>,
    case: Case,
    Body(Edit { fields, take, give }): Body<Edit>,
) -> Result<Json<Record>, Refused> {
    if fields.is_empty() && take.is_empty() && give.is_empty() {
        return record(&lobby, case.account).await;
    }
    let fields =
        fields.into_iter().map(|(name, value)| checked_field(&lobby, &name, &value).map(|value| (name, value)));
    let [take, give] = [take, give].map(|items| items.into_iter().map(checked_items).collect::<Result<_, _>>());
    let edit = throng_store::Edit { fields: fields.collect::<Result<_, _>>()?, take: take?, give: give? };
    lobby.store.edit(case.account, &edit, &case.address).await??;
    record(&lobby, case.account).await
}

/// End a player's sessions and connection
#[utoipa::path(post, path = "/api/admin/players/{id}/kick", security(("admin" = [])), params(("id" = u64, Path)),
    request_body = Kick, responses((status = 200, description = "Their tokens are dead", body = Record)))]
pub(super) async fn kick(
    State(lobby): State<Arc<Shared>>,
    case: Case,
    Body(Kick { reason }): Body<Kick>,
) -> Result<Json<Record>, Refused> {
    lobby.store.kick(case.account, &checked_reason(&reason)?, &case.address).await??;
    record(&lobby, case.account).await
}

/// End a player's sessions and connection, and keep them out
#[utoipa::path(post, path = "/api/admin/players/{id}/ban", security(("admin" = [])), params(("id" = u64, Path)),
    request_body = NewBan, responses((status = 200, description = "They are banned", body = Record)))]
pub(super) async fn ban(
    State(lobby): State<Arc<Shared>>,
    case: Case,
    Body(NewBan { reason, seconds }): Body<NewBan>,
) -> Result<Json<Record>, Refused> {
    if seconds == Some(0) {
        return Err(Refused::invalid("`seconds` must be at least 1: leave it out to ban for good"));
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let until_ms = seconds.map(|seconds| (now + Duration::from_secs(seconds.into())).as_millis() as i64);
    let ban = throng_store::Ban { reason: checked_reason(&reason)?, until_ms };
    lobby.store.ban(case.account, &ban, &case.address).await??;
    record(&lobby, case.account).await
}

/// Lift a player's ban
#[utoipa::path(delete, path = "/api/admin/players/{id}/ban", security(("admin" = [])), params(("id" = u64, Path)),
    responses((status = 200, description = "They can sign in again", body = Record)))]
pub(super) async fn lift_ban(State(lobby): State<Arc<Shared>>, case: Case) -> Result<Json<Record>, Refused> {
    lobby.store.lift_ban(case.account, &case.address).await??;
    record(&lobby, case.account).await
}

/// Export all that is stored about a player
#[utoipa::path(get, path = "/api/admin/players/{id}/export", operation_id = "export_player", security(("admin" = [])),
    params(("id" = u64, Path)), responses((status = 200, description = "Their rows, by table", body = Object)))]
pub(super) async fn export(State(lobby): State<Arc<Shared>>, case: Case) -> Result<Json<Map<String, Value>>, Refused> {
    Ok(Json(lobby.store.export(case.account, Some(&case.address)).await??))
}

/// Delete a player's account
#[utoipa::path(delete, path = "/api/admin/players/{id}", operation_id = "delete_player", security(("admin" = [])),
    params(("id" = u64, Path)), responses((status = 200, description = "It is gone", body = Object)))]
pub(super) async fn delete(State(lobby): State<Arc<Shared>>, case: Case) -> Result<Json<Value>, Refused> {
    lobby.store.delete_account(case.account, Deleter::Operator(&case.address)).await??;
    Ok(Json(json!({})))
}

fn listed(Listing { id, name, kind, is_online, ban }: Listing) -> Player {
    let ban = ban.map(|ban| Ban { reason: ban.reason, until: ban.until_ms });
    Player { id: id.0, name, is_online, is_guest: kind == Kind::Guest, ban }
}

pub(super) async fn record(lobby: &Shared, account: EntityId) -> Result<Json<Record>, Refused> {
    let player = listed(lobby.store.player(account).await?.ok_or(Denial::Unknown)?);
    let avatar = lobby.store.avatar(account).await?;
    let fields = accounts::saved_fields(lobby, &avatar)?;
    let zone = avatar.last.map(|(zone, _)| zone).filter(|zone| !zone.is_empty());
    let muted_until = lobby.store.contacts(&[account]).await?.remove(&account).and_then(|it| it.silenced_until);
    Ok(Json(Record { player, zone, fields, inventory: avatar.inventory.items, muted_until }))
}

/// A float is rounded to its field's step. Any other value must be one that the field holds as it is.
fn checked_field(lobby: &Shared, name: &str, value: &Value) -> Result<Value, Refused> {
    let Some(default) = lobby.config.default_fields.get(name) else {
        let known = Vec::from_iter(lobby.config.default_fields.keys().map(String::as_str)).join(", ");
        return Err(Refused::invalid(format!("there is no saved field {name:?}: they are {known}")));
    };
    match (lobby.config.nearest_value)(name, value) {
        Some(nearest) if nearest.is_f64() || nearest == *value => Ok(nearest),
        Some(nearest) => {
            Err(Refused::invalid(format!("{name} cannot be {value}: the nearest that it holds is {nearest}")))
        }
        None => Err(Refused::invalid(format!("{name} cannot be {value}: it holds values such as {default}"))),
    }
}

fn checked_items(Items { kind, count }: Items) -> Result<(String, u64), Refused> {
    if kind.is_empty() || kind.len() > ITEM_KIND_BYTES_MAX || kind.trim() != kind || count == 0 {
        let rule =
            format!("a kind has 1 to {ITEM_KIND_BYTES_MAX} bytes and no space around it, and a count is at least 1");
        return Err(Refused::invalid(format!("cannot move {count} of {kind:?}: {rule}")));
    }
    Ok((kind, count))
}

/// On one line, as a player is shown it.
pub(super) fn checked_reason(typed: &str) -> Result<String, Refused> {
    let words = typed.split(|it: char| it.is_whitespace() || it.is_control()).filter(|word| !word.is_empty());
    let reason = Vec::from_iter(words).join(" ");
    if reason.chars().count() > REASON_CHARACTERS_MAX {
        return Err(Refused::invalid(format!("a reason has at most {REASON_CHARACTERS_MAX} characters")));
    }
    Ok(reason)
}
