//! The routes that read leaderboards. None writes one: scores come only from the fields that the game saves.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use http::{StatusCode, Uri};
use throng_core::EntityId;
use throng_store::{Ranked, Store, Window};
use tokio::task::JoinSet;

use super::failure::Refused;
use super::hosts::Owner;
use super::routes::query;
use super::{Config, Shared, StartError};
use crate::api::{Leaderboard, Leaderboards, Ranking, RankingQuery, Score, View};

const ROWS: u32 = 20;
const ROWS_MAX: u32 = 250;
const FILL_RETRY: Duration = Duration::from_secs(10);

/// Has the store keep the game's boards, and enter whoever was saved before a board was declared.
pub(super) async fn start(config: &Config, store: &Store, tasks: &mut JoinSet<()>) -> Result<(), StartError> {
    let mut boards = Vec::new();
    for (index, &board) in config.social.leaderboards.iter().enumerate() {
        let wrong = |cause| StartError::Config(format!("the leaderboard {:?} {cause}", board.field));
        if config.social.leaderboards[..index].iter().any(|earlier| earlier.field == board.field) {
            return Err(wrong("is declared twice"));
        }
        let default = config.default_fields.get(board.field).ok_or_else(|| wrong("names no field that is `saved`"))?;
        boards.push((board, default.as_i64().ok_or_else(|| wrong("needs a field that is an integer"))?));
    }
    store.keep_leaderboards(&boards).await?;
    let store = store.clone();
    tasks.spawn(async move {
        while let Err(error) = store.fill_leaderboards().await {
            tracing::error!(%error, "cannot fill a new leaderboard");
            tokio::time::sleep(FILL_RETRY).await;
        }
    });
    Ok(())
}

/// List the leaderboards
#[utoipa::path(get, path = "/api/leaderboards", operation_id = "leaderboards",
    responses((status = 200, description = "In the game's order", body = Leaderboards)))]
pub(super) async fn list(State(lobby): State<Arc<Shared>>) -> Json<Leaderboards> {
    let boards = lobby.config.social.leaderboards.iter();
    let boards = boards.map(|board| Leaderboard { name: board.field.into(), is_lowest_first: board.is_lowest_first });
    Json(Leaderboards { leaderboards: boards.collect() })
}

/// Read a part of a leaderboard
#[utoipa::path(get, path = "/api/leaderboards/{name}", operation_id = "ranking",
    params(("name" = String, Path), RankingQuery), security(("player" = []), ("admin" = [])),
    responses((status = 200, description = "As last saved", body = Ranking)))]
pub(super) async fn read(
    State(lobby): State<Arc<Shared>>,
    Owner(player): Owner,
    Path(name): Path<String>,
    uri: Uri,
) -> Result<Json<Ranking>, Refused> {
    let (account, query) = (player.map(|player| player.account.id), read_query(&uri)?);
    account.map_or(Ok(()), |account| lobby.charge_lookup(account))?;
    let limit = query.limit.unwrap_or(ROWS);
    let window = match (query.view, query.after.as_deref(), account) {
        (View::Top, after, _) => Window::After(after.map(read_cursor).transpose()?),
        (_, Some(_), _) => return Err(Refused::invalid("`after` goes only with the view `top`")),
        (_, _, None) => return Err(Refused::invalid("this view needs a player's token")),
        (View::Around, _, Some(account)) => Window::Around(account),
        (View::Friends, _, Some(account)) => Window::Friends(account),
    };
    // A row beyond the limit shows that there is another page. Friends are all read, to find the player among them.
    let wanted = match query.view {
        View::Top => limit + 1,
        View::Around => limit,
        View::Friends => u32::MAX,
    };
    let unknown = || Refused::new(StatusCode::NOT_FOUND, format!("there is no leaderboard {name:?}"));
    let (mut rows, players) = lobby.store.ranking(&name, window, wanted).await?.ok_or_else(unknown)?;
    let mut me = rows.iter().find(|row| Some(row.account) == account).cloned();
    if let (None, View::Top, Some(account)) = (&me, query.view, account) {
        me = lobby.store.ranking(&name, Window::Around(account), 1).await?.and_then(|(mut rows, _)| rows.pop());
    }
    let has_more = rows.len() > limit as usize && query.view == View::Top;
    rows.truncate(limit as usize);
    let next = rows.last().filter(|_| has_more).map(|last| format!("{}_{}", last.score, last.account));
    Ok(Json(Ranking { rows: rows.into_iter().map(shown).collect(), players, me: me.map(shown), next }))
}

fn read_query(uri: &Uri) -> Result<RankingQuery, Refused> {
    let view = query(uri, "view").map(|view| serde_json::from_value(view.into())).transpose();
    let view = view.map_err(|error| Refused::invalid(format!("`view`: {error}")))?.unwrap_or_default();
    let limit = query(uri, "limit").map(|limit| {
        let limit = limit.parse().ok().filter(|limit| (1..=ROWS_MAX).contains(limit));
        limit.ok_or_else(|| Refused::invalid(format!("`limit` is from 1 to {ROWS_MAX}")))
    });
    Ok(RankingQuery { view, limit: limit.transpose()?, after: query(uri, "after") })
}

fn read_cursor(cursor: &str) -> Result<(i64, EntityId), Refused> {
    let read = cursor.split_once('_').and_then(|(score, id)| Some((score.parse().ok()?, EntityId(id.parse().ok()?))));
    read.ok_or_else(|| Refused::invalid("`after` must be the `next` of an earlier page"))
}

fn shown(Ranked { rank, account, name, score }: Ranked) -> Score {
    Score { rank, id: account.0, name, score }
}
