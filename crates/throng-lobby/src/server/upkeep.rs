//! What each lobby does unasked: it carries sign-outs and edits to its node, and deletes unused accounts.
//!
//! Sign-outs and edits go through the database and not from node to node, where they could be lost. So they reach a
//! node that was cut off, or that started a moment later.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use throng_core::admission::Order;
use throng_store::{Error, Kind};
use tokio::time::sleep;

use super::Shared;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
/// Also the time before the first, in which those who were playing before a crash come back.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

pub(super) async fn follow(lobby: Arc<Shared>) {
    let (mut serial, mut was_failing) = (0, false);
    loop {
        let outcome = catch_up(&lobby, &mut serial).await;
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::error!(%error, "cannot read kicks, bans and edits, which wait until the database answers");
        }
        was_failing = outcome.is_err();
        sleep(FOLLOW_INTERVAL).await;
    }
}

async fn catch_up(lobby: &Shared, newest: &mut u64) -> Result<(), Error> {
    for (serial, account) in lobby.store.sign_outs_after(*newest).await? {
        lobby.orders.send(Order::SignOut(account, serial)).ok();
        *newest = serial;
    }
    // These are repeated until they work, since an avatar may be between two nodes.
    for (account, claim) in lobby.store.stale_avatars().await? {
        lobby.orders.send(Order::Recall(account, claim)).ok();
    }
    Ok(())
}

pub(super) async fn expire_accounts(lobby: Arc<Shared>) {
    let accounts = &lobby.config.accounts;
    loop {
        sleep(EXPIRY_INTERVAL).await;
        for (kind, days) in [(Kind::Guest, accounts.guests_kept_days), (Kind::Bot, accounts.bots_kept_days)] {
            let since = SystemTime::now().checked_sub(Duration::from_secs(u64::from(days.get()) * 24 * 3600));
            match lobby.store.expire_accounts(kind, since.unwrap_or(SystemTime::UNIX_EPOCH)).await {
                Ok(0) => {}
                Ok(count) => tracing::info!(count, ?kind, "deleted unused accounts"),
                Err(error) => tracing::error!(%error, ?kind, "cannot delete unused accounts"),
            }
        }
    }
}
