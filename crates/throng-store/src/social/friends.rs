//! Friendships and mutes.

use super::{Changing, Objection, require};

/// Counting those who were asked and have not answered.
const FRIENDS_MAX: i64 = 200;
const REQUESTS_MAX: i64 = 200;
const MUTES_MAX: i64 = 500;

impl Changing<'_> {
    pub(super) async fn befriend(&mut self, other: i64, must_be_asked: bool) -> Result<(), Objection> {
        let asks = format!("friendships WHERE account = $1 AND other = {}", self.me);
        let is_asked = self.count(&asks, other).await? > 0;
        require(is_asked || !must_be_asked, "that player has not asked to be your friend")?;
        self.between("INSERT INTO friendships (account, other) VALUES ($1, $2) ON CONFLICT DO NOTHING", other).await?;
        let count = self.count("friendships WHERE account = $1", self.me).await?;
        require(count <= FRIENDS_MAX, format!("you can have {FRIENDS_MAX} friends, counting those you have asked"))?;
        // The muted take no room, since their requests are not shown and so are never declined.
        let unanswered = "friendships WHERE other = $1
                          AND account NOT IN (SELECT other FROM friendships WHERE account = $1)
                          AND account NOT IN (SELECT other FROM mutes WHERE account = $1)";
        let has_room = is_asked || self.count(unanswered, other).await? <= REQUESTS_MAX;
        self.touched.push(other);
        require(has_room, "that player has too many requests waiting")
    }

    pub(super) async fn remove_friend(&mut self, other: i64) -> Result<(), Objection> {
        let sql = "DELETE FROM friendships WHERE account = $1 AND other = $2 OR account = $2 AND other = $1";
        if self.between(sql, other).await? > 0 {
            self.touched.push(other);
        }
        Ok(())
    }

    pub(super) async fn mute(&mut self, other: i64) -> Result<(), Objection> {
        self.between("INSERT INTO mutes (account, other) VALUES ($1, $2) ON CONFLICT DO NOTHING", other).await?;
        let count = self.count("mutes WHERE account = $1", self.me).await?;
        require(count <= MUTES_MAX, format!("you can mute {MUTES_MAX} players"))
    }

    pub(super) async fn unmute(&mut self, other: i64) -> Result<(), Objection> {
        self.between("DELETE FROM mutes WHERE account = $1 AND other = $2", other).await?;
        Ok(())
    }
}
