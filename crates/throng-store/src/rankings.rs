//! Reads leaderboards. No read costs more for a longer board, a deeper page or a larger tie.

use throng_core::EntityId;

use crate::scores::{Board, KEY_MAX, prefixes_below};
use crate::sql::Param::Int;
use crate::sql::{Db, IDLE_MAX, Lock};
use crate::{Error, Store};

/// A player's place on a leaderboard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranked {
    /// One more than how many have a better score, so equal scores share a rank.
    pub rank: u64,
    /// Whose it is.
    pub account: EntityId,
    /// As players see it.
    pub name: String,
    /// The field's value.
    pub score: i64,
}

/// A part of a leaderboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// From the best, or else from after the row with this score and account.
    After(Option<(i64, EntityId)>),
    /// With a player in the middle. It is empty if they are not on the board.
    Around(EntityId),
    /// A player and their friends, ranked among themselves.
    Friends(EntityId),
}

/// Key, account and name.
type Row = (i64, i64, String);

struct Reading {
    db: Db,
    board: Board,
}

impl Reading {
    /// The rows for which `clause` holds, in which the board is `$1` and the numbers follow.
    async fn rows(&mut self, clause: &str, numbers: &[i64]) -> Result<Vec<Row>, Error> {
        let sql = format!(
            "SELECT sort_key, account, (SELECT name FROM accounts WHERE id = account) FROM scores WHERE {clause}"
        );
        self.db.rows(&sql, &Vec::from_iter([self.board.id].iter().chain(numbers).map(|&number| Int(number)))).await
    }

    async fn after(&mut self, (key, account): (i64, i64), limit: i64) -> Result<Vec<Row>, Error> {
        let after = "board = $1 AND (sort_key, account) > ($2, $3) ORDER BY sort_key, account LIMIT $4";
        self.rows(after, &[key, account, limit]).await
    }

    async fn around(&mut self, account: i64, limit: i64) -> Result<Vec<Row>, Error> {
        let Some((key, ..)) = self.rows("board = $1 AND account = $2", &[account]).await?.pop() else {
            return Ok(Vec::new());
        };
        let before = "board = $1 AND (sort_key, account) < ($2, $3) ORDER BY sort_key DESC, account DESC LIMIT $4";
        let mut rows = self.rows(before, &[key, account, (limit - 1) / 2]).await?;
        rows.reverse();
        rows.extend(self.after((key, account - 1), limit - rows.len() as i64).await?);
        Ok(rows)
    }

    async fn friends(&mut self, account: i64) -> Result<Vec<Row>, Error> {
        // With a plain `board =` or an order, SQLite walks the whole board's index.
        let circle = "board + 0 = $1 AND account IN (
                          SELECT $2 UNION ALL SELECT own.other FROM friendships AS own
                          JOIN friendships AS theirs ON theirs.account = own.other AND theirs.other = $2
                          WHERE own.account = $2)";
        let mut rows = self.rows(circle, &[account]).await?;
        rows.sort_unstable();
        Ok(rows)
    }

    /// How many have a lower key.
    async fn ahead_of(&mut self, key: i64) -> Result<u64, Error> {
        let (mut sums, mut params) = (Vec::new(), vec![Int(self.board.id)]);
        for prefixes in prefixes_below(key) {
            params.extend([Int(prefixes.start), Int(prefixes.end)]);
            let (from, to) = (params.len() - 1, params.len());
            sums.push(format!(
                "(SELECT COALESCE(SUM(total), 0) FROM score_counts WHERE board = $1 AND prefix >= ${from} AND prefix < ${to})"
            ));
        }
        let (count,): (i64,) = self.db.row(&format!("SELECT CAST({} AS BIGINT)", sums.join(" + ")), &params).await?;
        Ok(count as u64)
    }
}

impl Store {
    /// Up to `limit` rows of the leaderboard of a field, best first and then oldest account first, and how many the
    /// board or the circle of friends has. `None` if no such board is kept.
    pub async fn ranking(&self, field: &str, window: Window, limit: u32) -> Result<Option<(Vec<Ranked>, u64)>, Error> {
        let Some(&board) = self.boards().iter().find(|board| board.declared.field == field) else { return Ok(None) };
        // A checkpoint between the rows and the counts would give ranks that never held.
        let mut reading = Reading { db: self.readers.begin(Lock::Glance, IDLE_MAX).await?, board };
        let rows = match window {
            Window::After(None) => reading.after((-KEY_MAX, 0), limit.into()).await?,
            Window::After(Some((score, id))) => reading.after((board.flip(score), id.0 as i64), limit.into()).await?,
            Window::Around(account) => reading.around(account.0 as i64, limit.into()).await?,
            Window::Friends(account) => reading.friends(account.0 as i64).await?,
        };
        let is_circle = matches!(window, Window::Friends(_));
        let total = if is_circle { rows.len() as u64 } else { reading.ahead_of(KEY_MAX + 1).await? };
        let (mut ranked, mut ahead) = (Vec::new(), 0);
        for (index, tie) in rows.chunk_by(|one, next| one.0 == next.0).enumerate() {
            // The first tie may have begun before these rows. Every later one begins among them.
            if index < 2 && !is_circle {
                ahead = reading.ahead_of(tie[0].0).await?;
            }
            ranked.extend(tie.iter().map(|(key, account, name)| Ranked {
                rank: ahead + 1,
                account: EntityId(*account as u64),
                name: name.clone(),
                score: board.flip(*key),
            }));
            ahead += tie.len() as u64;
        }
        reading.db.commit().await?;
        ranked.truncate(limit as usize);
        Ok(Some((ranked, total)))
    }
}
