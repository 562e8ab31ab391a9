//! The calls for contacts and leaderboards.

use super::{Client, Error};
use crate::api::{Change, Contacts, Leaderboard, Leaderboards, Ranking, RankingQuery, Silence, View};

impl Client {
    /// The player's friends, party and mutes.
    pub async fn contacts(&self, token: &str) -> Result<Contacts, Error> {
        self.parse(&self.get("/api/social", Some(token)).await?)
    }

    /// Changes them, and returns them as they are afterwards.
    pub async fn change_contacts(&self, token: &str, change: &Change) -> Result<Contacts, Error> {
        self.post("/api/social", Some(token), change).await
    }

    /// Keeps a player from speaking, or with 0 seconds lets them again.
    pub async fn mute(&self, admin_token: &str, account: u64, silence: &Silence) -> Result<(), Error> {
        let path = format!("/api/admin/players/{account}/mute");
        self.post(&path, Some(admin_token), silence).await.map(|serde::de::IgnoredAny| ())
    }

    /// The game's leaderboards.
    pub async fn leaderboards(&self) -> Result<Vec<Leaderboard>, Error> {
        self.parse(&self.get("/api/leaderboards", None).await?).map(|Leaderboards { leaderboards }| leaderboards)
    }

    /// A part of one, with a player's token or the admin's.
    pub async fn ranking(&self, token: &str, board: &str, query: &RankingQuery) -> Result<Ranking, Error> {
        let view = match query.view {
            View::Top => "top",
            View::Around => "around",
            View::Friends => "friends",
        };
        let pairs = [
            ("view", Some(view.into())),
            ("limit", query.limit.map(|it| it.to_string())),
            ("after", query.after.clone()),
        ];
        let pairs = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        self.parse(&self.get(&format!("/api/leaderboards/{board}?{query}"), Some(token)).await?)
    }
}
